"""Clips as the encoders see them: one moment of each in training, and all of them after."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Encoder, Inputs, Job, Portable, Shape, Source, State, primed
from manyview.core.errors import InputError
from manyview.data._maps import EMBED_PIXELS, OVERVIEW_PIXELS, CentredMaps
from manyview.data.images.augment import Windows, jitter_colours
from manyview.data.images.colour import COLOUR_VIEWS
from manyview.data.images.lenses import as_floats
from manyview.data.video.reading import Clips
from manyview.data.video.settings import Settings
from manyview.views.video.sampling import Sampling

KEPT_BYTES = 2**28  # of clips in memory; the rest are read from the cache for each batch


@dataclass
class VideoInputs(Inputs):
    schema: Sampling
    shown: list[str]
    crop_size: int

    def __post_init__(self) -> None:
        self.names = primed(self.shown)

    @classmethod
    def fit(cls, samples: Clips, settings: Settings, job: Job) -> tuple[Self, Source]:
        shown = list(settings.views) * (2 if len(settings.views) == 1 else 1)
        views = cls(samples.schema, list(map(str, shown)), round(samples.schema.size * settings.crop))
        return views, views.source(samples, settings, job)

    def source(self, samples: Clips, settings: Settings | None, job: Job) -> Source:
        return Moments(self, samples, settings or Settings(), job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(Sampling(**description["schema"]), description["shown"], description["crop_size"])

    def state(self) -> State:
        return {"schema": asdict(self.schema), "shown": self.shown, "crop_size": self.crop_size}, {}

    @property
    def shapes(self) -> list[Shape]:
        return [
            (2 * self.schema.fields if name == "flow" else 3, self.crop_size, self.crop_size) for name in self.shown
        ]

    @property
    def contents(self) -> list[str]:
        return ["flow" if name == "flow" else "frame" for name in self.shown]


def cut_flow(flow: Tensor, windows: Windows, side: int) -> Tensor:
    """The flow of the cropped frames, in their pixels: zooming lengthens it, and mirroring reverses it across."""
    zoom = side / flow.shape[-1] / torch.stack([windows.half_width, windows.half_height], dim=1)
    return windows.cut(flow, side, side).mul_(zoom.repeat(1, flow.shape[1] // 2)[..., None, None])


def show(name: str, values: Tensor) -> Tensor:
    """Most motion is slight, and a logarithm keeps the rare fast one from drowning it."""
    return values.abs().add_(1).log_().copysign_(values) if name == "flow" else COLOUR_VIEWS["rgb"].convert(values)


class Moments(Source):
    def __init__(self, views: VideoInputs, clips: Clips, settings: Settings, job: Job) -> None:
        self.views, self.clips, self.settings, self.job = views, clips, settings, job
        self.kept: dict[int, np.ndarray] = {}
        self.side = round(views.schema.size * settings.crop)
        pixels = views.schema.moments * views.schema.size**2
        self.chunk_size, self.overview_size = max(1, EMBED_PIXELS // pixels), max(16, 2 * OVERVIEW_PIXELS // pixels)

    def __len__(self) -> int:
        return len(self.clips.entries)

    def _clip(self, number: int, keep: bool) -> np.ndarray:
        if number in self.kept:
            return self.kept[number]
        moments = self.clips.moments(number)
        if keep and (len(self.kept) + 1) * moments.nbytes <= KEPT_BYTES:
            self.kept[number] = np.array(moments)
        return moments

    def _tensor(self, moments: list[np.ndarray], name: str) -> Tensor:
        values = torch.from_numpy(np.concatenate([moment[name] for moment in moments]))
        return as_floats(values.to(self.job.device, non_blocking=True)).float()

    def load(self, index: Tensor, generator: torch.Generator) -> list[Tensor]:
        """Each view of one random moment of each clip."""
        drawn = torch.randint(self.views.schema.moments, index.shape, generator=generator).tolist()
        moments = [self._clip(clip, keep=True)[n : n + 1] for clip, n in zip(index.tolist(), drawn, strict=True)]
        return [self._tensor(moments, name) for name in self.views.shown]

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        inputs: list[Tensor] = []
        for name, values in zip(self.views.shown, self.load(index, generator), strict=True):
            if not inputs or not self.settings.shared_crop:
                windows = Windows.draw(values, self.settings, generator)
            if name == "flow":
                values = cut_flow(values, windows, self.side)
            else:
                values = jitter_colours(windows.cut(values, self.side, self.side), self.settings, generator)
            inputs.append(show(name, values))
        return Batch(inputs, index.to(self.job.device, non_blocking=True))

    def plain(self, index: Tensor) -> Batch:
        clips = [self._clip(clip, keep=False) for clip in index.tolist()]
        inputs = [show(name, self._tensor(clips, name)) for name in self.views.shown]
        return Batch(inputs, index.repeat_interleave(self.views.schema.moments).to(self.job.device))


def portable(readout: CentredMaps, encoders: Sequence[Encoder]) -> Portable:
    """Return the model for export, from frames to the embedding."""
    inputs: VideoInputs = readout.inputs
    name = next((name for name in inputs.shown if name != "flow"), None)
    if name is None:
        raise InputError("This run sees only optical flow, which comes from OpenCV and cannot be exported.")
    example = torch.zeros(
        2, inputs.schema.moments, inputs.schema.size + 1, inputs.schema.size + 2, 3, dtype=torch.uint8
    )
    usage = (
        f"`frames` is (clips, {inputs.schema.moments}, height, width, 3) uint8 RGB, at even steps through each clip. "
        f"The output is the view {name} alone: flow comes from OpenCV, which ONNX cannot hold."
    )
    lenses = {inputs.shown.index(name): lambda frames: show(name, as_floats(frames))}
    return Portable(readout.portable_module(encoders, lenses, by_area=True), {"frames": example}, usage, resizes=True)


INPUTS, READOUT = VideoInputs, CentredMaps
