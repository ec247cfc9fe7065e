"""Images as the encoders see them: colour views of crops in training, and of whole images after."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Encoder, Job, Shape, Source, Views
from manyview.core.errors import InputError, note
from manyview.data.images.augment import augment
from manyview.data.images.colour import COLOUR_VIEWS
from manyview.data.images.reading import Images
from manyview.data.images.settings import Settings

# Batches are sized in pixels, so that memory does not depend on the images' size.
EMBED_PIXELS = 128 * 32 * 32
OVERVIEW_PIXELS = 1024 * 32 * 32


def _unit_range(pixels: Tensor) -> Tensor:
    return pixels.float().div_(torch.iinfo(pixels.dtype).max)


@dataclass
class ImageViews(Views):
    names: list[str]
    size: int
    crop_size: int
    centre: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))

    def __post_init__(self) -> None:
        self.schema, self.width = self.size, len(self.centre)

    @classmethod
    def fit(cls, samples: Images, settings: Settings, job: Job) -> tuple[Self, Source]:
        names = list(settings.views)
        if all((image == image[0]).all() for image in samples.pixels):
            names = [name for name in names if not COLOUR_VIEWS[name].needs_colour]
            if len(names) < 2:
                raise InputError("The images are grey, so only one view shows anything. Use the views rgb,l.")
            if len(names) < len(settings.views):
                note(f"The images are grey, so only the views {' and '.join(names)} are used.")
        size = samples.pixels.shape[-1]
        views = cls(names, size, round(size * settings.crop))
        return views, Crops(views, torch.from_numpy(samples.pixels).to(job.device), settings, job.seed)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(**description, centre=arrays["centre"])

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"names": self.names, "size": self.size, "crop_size": self.crop_size}, {"centre": self.centre}

    def finish(self, source: "Crops", encoders: Sequence[Encoder]) -> None:
        """Centre the embedding: features after a ReLU share a large mean, which blunts cosine similarity."""
        index = source.overview_index()
        self.centre = self.embed(Images(index.tolist(), source.take(index).cpu().numpy()), encoders).mean(0)
        self.width = len(self.centre)

    @property
    def shapes(self) -> list[Shape]:
        return [(COLOUR_VIEWS[name].channels, self.crop_size, self.crop_size) for name in self.names]

    def whole(self, pixels: Tensor) -> list[Tensor]:
        images = _unit_range(pixels)
        return [COLOUR_VIEWS[name].convert(images) for name in self.names]

    def embed(self, samples: Images, encoders: Sequence[Encoder]) -> np.ndarray:
        return self._embed(samples, encoders)[0]

    def embed_views(self, samples: Images, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        embedding, widths = self._embed(samples, encoders)
        return dict(zip(self.names, np.split(embedding, list(accumulate(widths))[:-1], axis=1), strict=True))

    def _embed(self, samples: Images, encoders: Sequence[Encoder]) -> tuple[np.ndarray, list[int]]:
        """The views' embeddings side by side, and their widths."""
        device = next(encoders[0].parameters()).device
        pixels, size = torch.from_numpy(samples.pixels), max(8, EMBED_PIXELS // self.size**2)
        for start in range(0, len(pixels), size):
            inputs = self.whole(pixels[start : start + size].to(device))
            parts = [encoder.embed(view) for encoder, view in zip(encoders, inputs, strict=True)]
            widths = [part.shape[1] for part in parts]
            if start == 0:
                embedding = torch.empty(len(pixels), sum(widths))
            embedding[start : start + size] = torch.cat(parts, dim=1)
        return embedding.sub_(torch.from_numpy(self.centre)).numpy(), widths


@dataclass
class Crops(Source):
    views: ImageViews
    pixels: Tensor
    settings: Settings
    seed: int

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, index: Tensor) -> Tensor:
        # As bytes, because not every device can index uint16.
        return self.pixels.view(torch.uint8).index_select(0, index).view(self.pixels.dtype)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        index = index.to(self.pixels.device, non_blocking=True)
        images, inputs = _unit_range(self.take(index)), []
        for number, name in enumerate(self.views.names):
            if number == 0 or not self.settings.shared_crop:
                crops = augment(images, self.views.crop_size, self.settings, generator)
            inputs.append(COLOUR_VIEWS[name].convert(crops))
        return Batch(inputs, index)

    def overview_index(self) -> Tensor:
        order = np.random.default_rng(self.seed).permutation(len(self))
        return torch.from_numpy(order[: max(64, OVERVIEW_PIXELS // self.views.size**2)]).to(self.pixels.device)

    def overview(self) -> Batch:
        index = self.overview_index()
        return Batch(self.views.whole(self.take(index)), index)
