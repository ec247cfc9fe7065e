"""The readout of encoders that are run batch by batch: those of images, clips, graphs and any new kind of data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Encoder, Inputs, Job, Readout, Source, State

Parts = dict[str, np.ndarray]  # some samples' features, by view


def distinct_views(inputs: Inputs, encoders: Sequence[Encoder]) -> list[int]:
    """Return the views' numbers, without those that would only show the same content to the same encoder again."""
    pairs = list(zip(inputs.contents, encoders, strict=True))
    return [view for view, pair in enumerate(pairs) if pair not in pairs[:view]]


def encoded(inputs: Inputs, source: Source, index: Tensor, encoders: Sequence[Encoder]) -> Iterator[Parts]:
    """Yield the features of these samples, batch by batch. Those of a clip are the mean over its moments."""
    for rows in source.chunks(index):
        batch = source.plain(rows).inputs
        yield {
            inputs.names[view]: encoders[view].embed(batch[view]).unflatten(0, (len(rows), -1)).mean(1).cpu().numpy()
            for view in distinct_views(inputs, encoders)
        }


def gathered(batches: Iterator[Parts]) -> Parts:
    """Return each view's batches as one matrix."""
    parts = list(batches)
    return {name: np.vstack([own[name] for own in parts]) for name in parts[0]}


@dataclass
class SideBySide(Readout):
    """The views' features, concatenated. A subclass that joins them otherwise overrides `fuse`."""

    inputs: Any
    columns: int = 0

    @classmethod
    def fit(cls, inputs: Inputs, source: Source, encoders: Sequence[Encoder], earlier: Any = None) -> Self:
        parts = next(encoded(inputs, source, torch.arange(1), encoders))
        return cls(inputs, sum(part.shape[1] for part in parts.values()))

    def width(self, encoders: Sequence[Encoder]) -> int:
        return self.columns

    def fuse(self, parts: Parts, encoders: Sequence[Encoder]) -> np.ndarray:
        """Return the embedding of one batch."""
        return np.hstack(list(parts.values()))

    def embed(self, samples: Any, encoders: Sequence[Encoder]) -> np.ndarray:
        embedding, start = np.empty((len(samples.ids), self.width(encoders)), np.float32), 0
        for parts in self._batches(samples, encoders):
            rows = self.fuse(parts, encoders)
            embedding[start : (start := start + len(rows))] = rows
        return embedding

    def embed_views(self, samples: Any, encoders: Sequence[Encoder]) -> Parts:
        return gathered(self._batches(samples, encoders))

    def _batches(self, samples: Any, encoders: Sequence[Encoder]) -> Iterator[Parts]:
        source = self.inputs.source(samples, None, Job(0, encoders[0].device))
        return encoded(self.inputs, source, torch.arange(len(source)), encoders)

    def state(self) -> State:
        return {"width": self.columns}, {}

    @classmethod
    def restore(cls, inputs: Inputs, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(inputs, description["width"])
