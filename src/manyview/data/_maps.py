"""The embedding that images and clips share: each view's pooled map, side by side and centred."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from manyview.core.contracts import Encoder, Job, Source, Views
from manyview.data._resizing import central_square

# Batches are sized in pixels, so that memory does not depend on the images' size.
EMBED_PIXELS = 128 * 32 * 32
OVERVIEW_PIXELS = 1024 * 32 * 32
PLAIN_GRID = 16  # the baseline sees pictures averaged down to this many cells a side


class MapViews(Views):
    centres: dict[str, np.ndarray]  # the mean embedding at each layer

    def shown_by(self, view: int) -> str:
        """What a view shows without augmentation. A second one that shows the same to an encoder would add nothing."""
        return self.names[view].rstrip("'")

    def finish(self, source: Source, encoders: Sequence[Encoder]) -> None:
        """Centre the embedding: features after a ReLU share a large mean, which blunts cosine similarity."""
        totals, rows = dict[str, Tensor](), 0
        for _, inputs in self._batches(source, source.overview_index(), encoders):
            parts = [encoder.embed_layers(view) for encoder, view in inputs.values()]
            for layer in parts[0]:
                totals[layer] = totals.get(layer, 0) + torch.cat([part[layer] for part in parts], dim=1).sum(0)
            rows += len(parts[0][layer])
        self.centres = {layer: (total / rows).cpu().numpy() for layer, total in totals.items()}

    def unlearned(self, inputs: list[Any]) -> dict[str, Tensor]:
        firsts = {self.shown_by(view): view for view in reversed(range(len(inputs)))}
        return {
            self.names[view]: adaptive_avg_pool2d(inputs[view], PLAIN_GRID).flatten(1)
            for view in sorted(firsts.values())
        }

    def embedding_width(self, encoders: Sequence[Encoder]) -> int:
        return len(self.centres[encoders[0].layer])

    def embed(self, samples: Any, encoders: Sequence[Encoder]) -> np.ndarray:
        return self._embed(samples, encoders)[0]

    def embed_views(self, samples: Any, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        embedding, widths = self._embed(samples, encoders)
        return dict(zip(widths, np.split(embedding, list(accumulate(widths.values()))[:-1], axis=1), strict=True))

    def _embed(self, samples: Any, encoders: Sequence[Encoder]) -> tuple[np.ndarray, dict[str, int]]:
        """The views' embeddings side by side, and their widths."""
        source = self.source(samples, None, Job(0, encoders[0].device))
        centre = torch.from_numpy(self.centres[encoders[0].layer])
        embedding = torch.empty(len(source), len(centre))
        for rows, inputs in self._batches(source, torch.arange(len(source)), encoders):
            parts = {name: encoder.embed(view) for name, (encoder, view) in inputs.items()}
            embedding[rows] = (
                torch.cat(list(parts.values()), dim=1).view(len(rows), -1, len(centre)).mean(1).cpu() - centre
            )
        return embedding.numpy(), {name: part.shape[1] for name, part in parts.items()}

    def portable_module(
        self, encoders: Sequence[Encoder], lenses: dict[int, Callable[[Tensor], Tensor]], **resizing: Any
    ) -> nn.Module:
        """The embedding of these views, each a function of the result of `central_square`, which takes `resizing`."""
        views, centre = self.distinct(encoders), torch.from_numpy(self.centres[encoders[0].layer])
        widths = [
            encoders[view].embed(torch.zeros(1, self.shapes[view][0], *[self.schema.size] * 2)).shape[1]
            for view in views
        ]
        parts = [part for view, part in zip(views, centre.split(widths), strict=True) if view in lenses]
        resize = partial(central_square, size=self.schema.size, **resizing)
        return _Portable(resize, [encoders[view] for view in lenses], list(lenses.values()), torch.cat(parts))

    def distinct(self, encoders: Sequence[Encoder]) -> list[int]:
        firsts: dict[tuple[str, Encoder], int] = {}
        for view, encoder in enumerate(encoders):
            firsts.setdefault((self.shown_by(view), encoder), view)
        return list(firsts.values())

    def _batches(
        self, source: Source, index: Tensor, encoders: Sequence[Encoder]
    ) -> Iterator[tuple[Tensor, dict[str, tuple[Encoder, Tensor]]]]:
        for rows in source.chunks(index):
            inputs = source.plain(rows).inputs
            yield rows, {self.names[view]: (encoders[view], inputs[view]) for view in self.distinct(encoders)}


class _Portable(nn.Module):
    centre: Tensor

    def __init__(self, resize: Callable, encoders: list[Encoder], lenses: list[Callable], centre: Tensor) -> None:
        super().__init__()
        self.resize, self.encoders, self.lenses = resize, nn.ModuleList(encoders), lenses
        self.register_buffer("centre", centre)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """From channels-last pixels, with any axis after the first averaged over."""
        pixels, encoders = self.resize(inputs[0].flatten(0, -4).permute(0, 3, 1, 2)), cast(list[Encoder], self.encoders)
        joined = torch.cat(
            [encoder.embed(lens(pixels)) for encoder, lens in zip(encoders, self.lenses, strict=True)], 1
        )
        return joined.reshape(inputs[0].shape[0], -1, joined.shape[1]).mean(1) - self.centre
