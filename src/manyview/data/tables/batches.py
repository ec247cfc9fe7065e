"""Training batches of rows, each with a neighbour and some noise where the recipe asks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Job, Source
from manyview.data.tables.reading import Tables
from manyview.data.tables.space.neighbours import Neighbours


@dataclass
class Rows(Source):
    """`reference` holds the samples whose coordinates are `cached`: all of them, unless there are very many."""

    samples: Tables
    coordinates_of: Callable[[np.ndarray], list[np.ndarray]]
    reference: Tensor
    cached: list[Tensor]
    mixing: list[Tensor]
    noise: dict[int, Tensor]  # its scale, for the views that get any
    neighbours: Neighbours | None
    job: Job

    def __post_init__(self) -> None:
        self.paired = self.neighbours is not None
        self.position = torch.full((len(self),), -1).index_copy_(0, self.reference, torch.arange(len(self.reference)))

    def __len__(self) -> int:
        return len(self.samples.ids)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        views = self._coordinates(index)
        if self.neighbours:
            drawn = self.neighbours.draw(torch.cat(views, dim=1), self.position[index], generator)
            views = [torch.cat([view, cached[drawn]]) for view, cached in zip(views, self.cached, strict=True)]
            index = torch.cat([index, self.reference[drawn]])
        inputs = self._mixed(views)
        for view, scale in self.noise.items():
            inputs[view].addcmul_(torch.randn(inputs[view].shape, generator=generator), scale)
        return self._on_device(inputs, index)

    def plain(self, index: Tensor) -> Batch:
        return self._on_device(self._mixed(self._coordinates(index)), index)

    def overview_index(self) -> Tensor:
        return self.reference

    def _coordinates(self, index: Tensor) -> list[Tensor]:
        if (places := self.position[index]).min() >= 0:
            return [view[places] for view in self.cached]
        return list(map(torch.from_numpy, self.coordinates_of(index.numpy())))

    def _mixed(self, views: list[Tensor]) -> list[Tensor]:
        return [view @ mixing for view, mixing in zip(views, self.mixing, strict=True)]

    def _on_device(self, inputs: list[Tensor], index: Tensor) -> Batch:
        return Batch(
            [view.to(self.job.device, non_blocking=True) for view in inputs],
            index.to(self.job.device, non_blocking=True),
        )
