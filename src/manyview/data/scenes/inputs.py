"""Scenes as an image run's encoders see them, with boxes that follow each crop."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.boxes import PLAIN
from manyview.core.contracts import Batch, Encoder, Inputs, Job, Portable, Shape, Source, State, primed
from manyview.core.errors import InputError
from manyview.data._maps import OVERVIEW_PIXELS, CentredMaps
from manyview.data.images.augment import Windows, jitter_colours
from manyview.data.images.inputs import ImageInputs
from manyview.data.images.lenses import Lens, as_floats
from manyview.data.images.storage import rows_of
from manyview.data.scenes import NOT_FITTED
from manyview.data.scenes.reading import Canvas, Scenes
from manyview.data.scenes.settings import Settings

LEAST_VISIBLE = 0.25  # of a box, for it to stay in a crop


@dataclass
class SceneInputs(Inputs):
    schema: Canvas
    lenses: list[Lens]
    crop_size: int  # that the encoders were built for

    def __post_init__(self) -> None:
        self.names = primed([lens.name for lens in self.lenses])

    @classmethod
    def fit(cls, samples: Scenes, settings: Settings, job: Job) -> tuple[Self, Source]:
        raise InputError(NOT_FITTED)

    @classmethod
    def adopt(cls, earlier: Inputs, samples: Scenes) -> Self:
        if not isinstance(earlier, ImageInputs | SceneInputs) or earlier.lenses[0].bands:
            raise InputError(
                "Detection starts from a run on ordinary pictures. Fit one on their folder, with --method coconet."
            )
        return cls(samples.canvas, earlier.lenses, earlier.crop_size)

    def source(self, samples: Scenes, settings: Settings | None, job: Job) -> Source:
        return SceneSource(self.lenses, samples, settings or Settings(), job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        lenses = [Lens(**lens) for lens in description["lenses"]]
        return cls(Canvas(**description["schema"]), lenses, description["crop_size"])

    def state(self) -> State:
        lenses = list(map(asdict, self.lenses))
        return {"schema": asdict(self.schema), "lenses": lenses, "crop_size": self.crop_size}, {}

    @property
    def contents(self) -> list[str]:
        return [lens.name for lens in self.lenses]

    @property
    def shapes(self) -> list[Shape]:
        return [(lens.channels, self.crop_size, self.crop_size) for lens in self.lenses]


def cut_boxes(corners: Tensor, window: Tensor, canvas: Tensor) -> tuple[Tensor, Tensor]:
    """Boxes (k, 4) in the crop of one `Windows` row, and which of them are still mostly visible."""
    points = ((corners.view(-1, 2, 2) / canvas * 2 - 1 - window[:2]) / window[2:] + 1) / 2 * canvas
    points = points.sort(dim=1).values  # mirroring swaps left and right
    clipped = points.clamp_min(0).minimum(canvas)
    areas = [(box[:, 1] - box[:, 0]).prod(1) for box in (clipped, points)]
    return clipped.flatten(1), areas[0] > LEAST_VISIBLE * areas[1]


class SceneSource(Source):
    def __init__(self, lenses: list[Lens], samples: Scenes, settings: Settings, job: Job) -> None:
        self.lenses, self.samples, self.settings, self.job = lenses, samples, settings, job
        self.scales, self.canvas = samples.scales, torch.tensor([samples.canvas.width, samples.canvas.height])
        self.chunk_size, self.overview_size = 4, max(16, OVERVIEW_PIXELS // int(self.canvas.prod()))
        self.classes = {name: number for number, name in enumerate(samples.class_names())}

    def __len__(self) -> int:
        return len(self.samples.ids)

    def _take(self, index: Tensor) -> Tensor:
        return as_floats(torch.from_numpy(rows_of(self.samples.pixels, index.numpy())).to(self.job.device))

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        images, targets = self._take(index), []
        windows = Windows.draw(images, self.settings, generator)
        images = jitter_colours(windows.cut(images, *images.shape[2:]), self.settings, generator)
        for number, window in zip(index.tolist(), torch.stack(windows, dim=1).cpu(), strict=True):
            boxes = self.samples.boxes[number]
            assert boxes is not None
            corners, kept = cut_boxes(torch.from_numpy(boxes.corners) * self.scales[number], window, self.canvas)
            kept &= torch.from_numpy(boxes.status == PLAIN)
            classes = torch.tensor([self.classes[name] for name in boxes.names], dtype=torch.long)
            targets.append((corners[kept].to(self.job.device), classes[kept].to(self.job.device)))
        return Batch([lens.show(images) for lens in self.lenses], index.to(self.job.device), targets)

    def plain(self, index: Tensor) -> Batch:
        images = self._take(index)
        return Batch([lens.show(images) for lens in self.lenses], index.to(self.job.device))

    def in_own_pixels(self, number: int, corners: np.ndarray) -> np.ndarray:
        return (corners / self.scales[number]).clip(0, np.tile(self.samples.sizes[number], 2))

    def box_sides(self) -> np.ndarray:
        return np.concatenate(
            [own.sides * scale for own, scale in zip(self.samples.boxes, self.scales, strict=True) if own]
        )


def portable(readout: CentredMaps, encoders: Sequence[Encoder]) -> Portable:
    """Raise InputError, which says why there is no model to export."""
    raise InputError("A detector cannot be exported. Export the run that it started from.")


INPUTS, READOUT = SceneInputs, CentredMaps
