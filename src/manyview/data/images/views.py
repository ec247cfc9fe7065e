"""Images as the encoders see them: views of crops in training, and of whole images after."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Encoder, Job, Shape, Source, Views
from manyview.core.errors import note
from manyview.data.images.lenses import Lens, as_floats, choose_lenses
from manyview.data.images.reading import Images, Schema
from manyview.data.images.settings import Settings

# Batches are sized in pixels, so that memory does not depend on the images' size.
EMBED_PIXELS = 128 * 32 * 32
OVERVIEW_PIXELS = 1024 * 32 * 32


@dataclass
class ImageViews(Views):
    schema: Schema
    lenses: list[Lens]
    crop_size: int
    exposure: int = 1  # brightens 16-bit sets that use only their lower bits
    centres: dict[str, np.ndarray] = field(default_factory=dict)  # the mean embedding at each layer

    def __post_init__(self) -> None:
        names = [lens.name for lens in self.lenses]
        self.names = [name + "'" * names[:number].count(name) for number, name in enumerate(names)]

    @classmethod
    def fit(cls, samples: Images, settings: Settings, job: Job) -> tuple[Self, Source]:
        _, channels, size, _ = samples.pixels.shape
        lenses = choose_lenses(samples, settings)
        deep_colour = samples.pixels.dtype == np.uint16 and not lenses[0].bands
        exposure = 2 ** (16 - max(1, int(samples.pixels.max())).bit_length()) if deep_colour else 1
        views = cls(Schema(size, channels, samples.folders), lenses, round(size * settings.crop), exposure)
        pixels = torch.from_numpy(samples.pixels)
        on_disk = isinstance(samples.pixels, np.memmap)
        return views, Crops(views, pixels if on_disk else pixels.to(job.device), settings, job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        lenses = [Lens(**lens) for lens in description["lenses"]]
        return cls(Schema(**description["schema"]), lenses, description["crop_size"], description["exposure"], arrays)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        lenses = list(map(asdict, self.lenses))
        description = {"schema": asdict(self.schema), "lenses": lenses}
        return {**description, "crop_size": self.crop_size, "exposure": self.exposure}, self.centres

    def finish(self, source: "Crops", encoders: Sequence[Encoder]) -> None:
        """Centre the embedding: features after a ReLU share a large mean, which blunts cosine similarity."""
        pixels, totals = source.take(source.overview_index()), dict[str, Tensor]()
        for inputs in self._batches(pixels, encoders):
            parts = [encoder.embed_layers(view) for encoder, view in inputs.values()]
            for layer in parts[0]:
                totals[layer] = totals.get(layer, 0) + torch.cat([part[layer] for part in parts], dim=1).sum(0)
        self.centres = {layer: (total / len(pixels)).cpu().numpy() for layer, total in totals.items()}

    @property
    def shapes(self) -> list[Shape]:
        return [(lens.channels, self.crop_size, self.crop_size) for lens in self.lenses]

    def expose(self, pixels: Tensor) -> Tensor:
        return as_floats(pixels) if self.exposure == 1 else as_floats(pixels) * self.exposure

    def embedding_width(self, encoders: Sequence[Encoder]) -> int:
        return len(self.centres[encoders[0].layer])

    def embed(self, samples: Images, encoders: Sequence[Encoder]) -> np.ndarray:
        return self._embed(samples, encoders)[0]

    def embed_views(self, samples: Images, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        embedding, widths = self._embed(samples, encoders)
        return dict(zip(widths, np.split(embedding, list(accumulate(widths.values()))[:-1], axis=1), strict=True))

    def _embed(self, samples: Images, encoders: Sequence[Encoder]) -> tuple[np.ndarray, dict[str, int]]:
        """The views' embeddings side by side, and their widths."""
        self._note_exposure(samples.pixels)
        centre = torch.from_numpy(self.centres[encoders[0].layer])
        embedding, done = torch.empty(len(samples.ids), len(centre)), 0
        for inputs in self._batches(torch.from_numpy(samples.pixels), encoders):
            parts = {name: encoder.embed(view) for name, (encoder, view) in inputs.items()}
            joined = torch.cat(list(parts.values()), dim=1)
            embedding[done : (done := done + len(joined))] = joined.cpu() - centre
        return embedding.numpy(), {name: part.shape[1] for name, part in parts.items()}

    def _note_exposure(self, pixels: np.ndarray) -> None:
        if not self.lenses[0].bands and (pixels.dtype == np.uint16 or self.exposure > 1):
            brightest = pixels.max() / np.iinfo(pixels.dtype).max * self.exposure
            if not 1 / 8 <= brightest <= 2:
                note(
                    f"These images reach {brightest:.3g} times the white of those that the model was fitted on, so "
                    "they may have another bit depth. If so, rescale them to match."
                )

    def _batches(self, pixels: Tensor, encoders: Sequence[Encoder]) -> Iterator[dict[str, tuple[Encoder, Tensor]]]:
        """Whole images by view. A view that a shared encoder has already seen would add nothing."""
        device = next(encoders[0].parameters()).device
        distinct: dict[tuple[str, Encoder], tuple[str, Lens]] = {}
        for name, lens, encoder in zip(self.names, self.lenses, encoders, strict=True):
            distinct.setdefault((lens.name, encoder), (name, lens))
        for part in pixels.split(max(8, EMBED_PIXELS // self.schema.size**2)):
            images = self.expose(part.to(device))
            yield {name: (encoder, lens.show(images)) for (_, encoder), (name, lens) in distinct.items()}


@dataclass
class Crops(Source):
    views: ImageViews
    pixels: Tensor
    settings: Settings
    job: Job

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, index: Tensor) -> Tensor:
        # As bytes, because not every device can index uint16.
        taken = self.pixels.view(torch.uint8).index_select(0, index.to(self.pixels.device, non_blocking=True))
        return taken.view(self.pixels.dtype).to(self.job.device, non_blocking=True)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        images, inputs, seen = self.views.expose(self.take(index)), [], set[str]()
        for lens in self.views.lenses:
            if not seen or lens.name in seen or not self.settings.shared_crop:
                crops = lens.augment(images, self.views.crop_size, self.settings, generator)
            inputs.append(lens.show(crops))
            seen.add(lens.name)
        return Batch(inputs, index.to(self.job.device, non_blocking=True))

    def overview_index(self) -> Tensor:
        order = np.random.default_rng(self.job.seed).permutation(len(self))
        return torch.from_numpy(order[: max(64, OVERVIEW_PIXELS // self.views.schema.size**2)])

    def overview(self) -> Batch:
        index = self.overview_index()
        images = self.views.expose(self.take(index))
        return Batch([lens.show(images) for lens in self.views.lenses], index.to(self.job.device))
