"""Images as the encoders see them: views of crops in training, and of whole images after."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Encoder, Inputs, Job, Portable, Shape, Source, State, primed
from manyview.core.errors import note
from manyview.core.memory import free_memory
from manyview.data._maps import EMBED_PIXELS, OVERVIEW_PIXELS, CentredMaps
from manyview.data._readout import distinct_views
from manyview.data.images.lenses import Lens, as_floats, choose_lenses
from manyview.data.images.reading import Images, Schema
from manyview.data.images.settings import Settings
from manyview.data.images.storage import blocks, read_ahead, rows_of

GPU_SHARE = 0.25  # of its free memory, that a set may take to stay there


@dataclass
class ImageInputs(Inputs):
    schema: Schema
    lenses: list[Lens]
    crop_size: int
    exposure: int = 1  # brightens 16-bit sets that use only their lower bits
    levels: list[int] = field(default_factory=list)  # each channel's largest possible value, if they hold integers

    def __post_init__(self) -> None:
        self.names = primed([lens.name for lens in self.lenses])

    @classmethod
    def fit(cls, samples: Images, settings: Settings, job: Job) -> tuple[Self, Source]:
        lenses = choose_lenses(samples, settings)
        deep_colour = samples.pixels.dtype == np.uint16 and not lenses[0].bands
        exposure = 2 ** (16 - max(1, samples.brightest()).bit_length()) if deep_colour else 1
        views = cls(
            samples.schema, lenses, round(samples.schema.size * settings.crop), exposure, levels=samples.levels()
        )
        return views, Crops(views, samples.pixels, settings, job)

    def source(self, samples: Images, settings: Settings | None, job: Job) -> Source:
        if not self.lenses[0].bands and (samples.pixels.dtype == np.uint16 or self.exposure > 1):
            brightest = samples.brightest() / np.iinfo(samples.pixels.dtype).max * self.exposure
            if not 1 / 8 <= brightest <= 2:
                note(
                    f"These images reach {brightest:.3g} times the white of those that the model was fitted on, so "
                    "they may have another bit depth. If so, rescale them to match."
                )
        return Crops(self, samples.pixels, settings or Settings(), job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        lenses = [Lens(**lens) for lens in description["lenses"]]
        schema, levels = Schema(**description["schema"]), description.get("levels", [])
        return cls(schema, lenses, description["crop_size"], description["exposure"], levels)

    def state(self) -> State:
        lenses = list(map(asdict, self.lenses))
        description = {"schema": asdict(self.schema), "lenses": lenses, "levels": self.levels}
        return {**description, "crop_size": self.crop_size, "exposure": self.exposure}, {}

    @property
    def shapes(self) -> list[Shape]:
        return [(lens.channels, self.crop_size, self.crop_size) for lens in self.lenses]

    @property
    def contents(self) -> list[str]:
        return [lens.name for lens in self.lenses]

    def expose(self, pixels: Tensor) -> Tensor:
        return as_floats(pixels) if self.exposure == 1 else as_floats(pixels) * self.exposure


class Crops(Source):
    def __init__(self, views: ImageInputs, pixels: np.ndarray, settings: Settings, job: Job) -> None:
        self.views, self.settings, self.job = views, settings, job
        self.pixels, self.dtype = pixels, getattr(torch, pixels.dtype.name)
        self.replayable = job.device.type == "cuda" and pixels.nbytes <= GPU_SHARE * free_memory(job.device)
        self.draws_on, self.on_device = job.device, torch.empty(0)
        size = views.schema.size
        self.side = round(size * settings.crop)
        at_once = EMBED_PIXELS if job.device.type == "cpu" else OVERVIEW_PIXELS  # a GPU idles on less
        self.chunk_size, self.overview_size = max(8, at_once // size**2), max(64, OVERVIEW_PIXELS // size**2)

    def __len__(self) -> int:
        return len(self.pixels)

    def expect(self, index: Tensor) -> None:
        if not self.replayable:
            read_ahead(self.pixels, index.tolist())

    def _upload(self) -> None:
        """As bytes, because a GPU cannot index uint16."""
        self.on_device = torch.empty(self.pixels.view(np.uint8).shape, dtype=torch.uint8, device=self.job.device)
        start = 0
        for part in blocks(self.pixels):
            self.on_device[start : (start := start + len(part))] = torch.from_numpy(part.view(np.uint8))

    def _take(self, index: Tensor) -> Tensor:
        if len(self.on_device):
            taken = self.on_device.index_select(0, index.to(self.job.device, non_blocking=True)).view(self.dtype)
        else:
            taken = torch.from_numpy(rows_of(self.pixels, index.numpy())).to(self.job.device, non_blocking=True)
        return self.views.expose(taken)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        if self.replayable and not len(self.on_device):
            self._upload()
        images, inputs, seen = self._take(index), [], set[str]()
        for lens in self.views.lenses:
            if not seen or lens.name in seen or not self.settings.shared_crop:
                crops = lens.augment(images, self.side, self.settings, generator)
            inputs.append(lens.show(crops))
            seen.add(lens.name)
        return Batch(inputs, index.to(self.job.device, non_blocking=True))

    def plain(self, index: Tensor) -> Batch:
        images = self._take(index)
        return Batch([lens.show(images) for lens in self.views.lenses], index.to(self.job.device))


def portable(readout: CentredMaps, encoders: Sequence[Encoder]) -> Portable:
    """Return the model for export, from raw pixels to the embedding."""
    inputs: ImageInputs = readout.inputs
    size, channels, has_bands = inputs.schema.size, inputs.schema.channels, bool(inputs.lenses[0].bands)
    dtype = torch.float32 if has_bands or inputs.exposure > 1 else torch.uint8
    values = "uint8" if dtype == torch.uint8 else "float32, with integer pixels divided by their type's largest value"
    usage = f"`images` is (n, height, width, {channels}), upright, as {values}."
    lenses = {
        view: lambda pixels, v=view: inputs.lenses[v].show(inputs.expose(pixels))
        for view in distinct_views(inputs, encoders)
    }
    example = torch.zeros(2, size + 1, size + 2, channels, dtype=dtype)
    levels = inputs.levels if dtype == torch.float32 else ()
    module = readout.portable_module(encoders, dict(lenses), levels=levels, whole=inputs.schema.whole)
    return Portable(module, {"images": example}, usage, resizes=True)


INPUTS, READOUT = ImageInputs, CentredMaps
