"""What each view shows of an image: a colour conversion of RGB, or some of its bands."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from manyview.core.errors import InputError, note, unknown
from manyview.core.hardware import constant
from manyview.data.images.augment import crop, jitter_bands, jitter_colours
from manyview.data.images.colour import COLOUR_VIEWS
from manyview.data.images.reading import Images
from manyview.data.images.settings import Augmentation, Settings
from manyview.data.images.storage import rows_of

DEFAULT_COLOURS = ("rgb", "l", "ab")
DEFAULT_GROUPS = 3
STATISTICS_SAMPLE = 512


def as_floats(pixels: Tensor) -> Tensor:
    return pixels if pixels.is_floating_point() else pixels.float().div_(torch.iinfo(pixels.dtype).max)


@dataclass
class Lens:
    """A colour view by its name, unless it has `bands`, which are standardised by `mean` and `spread`."""

    name: str
    bands: list[int] = field(default_factory=list)
    mean: list[float] = field(default_factory=list)
    spread: list[float] = field(default_factory=list)

    @property
    def channels(self) -> int:
        return len(self.bands) or COLOUR_VIEWS[self.name].channels

    def show(self, images: Tensor) -> Tensor:
        if not self.bands:
            return COLOUR_VIEWS[self.name].convert(images)
        mean, spread = (
            constant(values, torch.float32, images.device)[:, None, None] for values in (self.mean, self.spread)
        )
        return (torch.stack([images[:, band] for band in self.bands], dim=1) - mean) / spread

    def augment(self, images: Tensor, side: int, settings: Augmentation, generator: torch.Generator) -> Tensor:
        """An augmentation of the whole image, for `show`."""
        crops = crop(images, side, settings, generator)
        return (jitter_bands if self.bands else jitter_colours)(crops, settings, generator)


def choose_lenses(samples: Images, settings: Settings) -> list[Lens]:
    """Two or more. A single view is used twice, with two augmentations."""
    if groups := _band_groups(samples, settings):
        names = list(settings.views or groups)
        _check_known(names, list(groups))
        step = max(1, len(samples.pixels) // STATISTICS_SAMPLE)
        spread, mean = torch.std_mean(
            as_floats(torch.from_numpy(rows_of(samples.pixels, np.arange(0, len(samples.ids), step)))), dim=(0, 2, 3)
        )
        spread = torch.where(spread > 0, spread, 1)
        lenses = [
            Lens(name, groups[name], mean[groups[name]].tolist(), spread[groups[name]].tolist()) for name in names
        ]
    else:
        lenses = [Lens(name) for name in _colour_names(samples, settings)]
    return lenses * 2 if len(lenses) == 1 else lenses


def _check_known(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown("view", name, known)


def _band_groups(samples: Images, settings: Settings) -> dict[str, list[int]]:
    count = samples.pixels.shape[1]
    for name, bands in settings.bands.items():
        if not bands or max(bands) >= count:
            raise InputError(f"View {name!r} needs bands numbered from 0 to {count - 1}; got {list(bands)}.")
    if settings.bands:
        return {name: list(bands) for name, bands in settings.bands.items()}
    if samples.folders:
        return {name: [3 * number + channel for channel in range(3)] for number, name in enumerate(samples.folders)}
    if not samples.is_bands:
        return {}
    parts = np.array_split(np.arange(count), min(count, DEFAULT_GROUPS))
    groups = {f"bands{part[0]}-{part[-1]}": part.tolist() for part in parts}
    note(f"The images have {count} bands, grouped as {', '.join(groups)}. Set data.bands to group them otherwise.")
    return groups


def _colour_names(samples: Images, settings: Settings) -> list[str]:
    names = [name.lower() for name in settings.views or DEFAULT_COLOURS]
    _check_known(names, list(COLOUR_VIEWS))
    useful = [name for name in names if not COLOUR_VIEWS[name].needs_colour]
    if useful == names or not all((block == block[:, :1]).all() for block in samples.arrays()):
        return names
    if not useful:
        raise InputError("The images are grey, so a view of their colour shows nothing. Use the views rgb,l.")
    note(f"The images are grey, so the views of colour are left out, which leaves {' and '.join(useful)}.")
    return useful
