"""A whole set of graphs in a few tensors, from which a batch is gathered without a loop."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from manyview.core.graphs import GraphBatch
from manyview.core.hardware import constant

MOST_CATEGORIES = 512


@dataclass
class Coding:
    """Stored features as an encoder takes them: categories one-hot, or numbers standardised."""

    sizes: list[int] = field(default_factory=list)
    mean: list[float] = field(default_factory=list)
    spread: list[float] = field(default_factory=list)

    @classmethod
    def fit(cls, values: Tensor) -> Self:
        """Small whole numbers from 0 are categories, as in OGB."""
        if not len(values):
            return cls(sizes=[1] * values.shape[1])
        if not values.is_floating_point() and values.min() >= 0 and values.max() < MOST_CATEGORIES:
            return cls(sizes=(values.amax(0).long() + 1).tolist())
        if ((values == 0) | (values == 1)).all():  # one-hot already, and scaling would blow up rare ones
            return cls(mean=[0.0] * values.shape[1], spread=[1.0] * values.shape[1])
        spread, mean = torch.std_mean(values.float(), dim=0, correction=0)
        return cls(mean=mean.tolist(), spread=torch.where(spread > 0, spread, 1).tolist())

    @property
    def columns(self) -> int:
        return len(self.sizes) or len(self.mean)

    @property
    def width(self) -> int:
        return sum(self.sizes) or len(self.mean)

    def __call__(self, values: Tensor) -> Tensor:
        if not self.sizes:
            mean, spread = (constant(numbers, torch.float32, values.device) for numbers in (self.mean, self.spread))
            return (values.float() - mean) / spread
        sizes = constant(self.sizes, torch.long, values.device)
        known = (values >= 0) & (values < sizes)  # a category that training never saw sets nothing
        places = values.long() * known + (sizes.cumsum(0) - sizes)
        return torch.zeros(len(values), self.width, device=values.device).scatter_(1, places, known.float())


@dataclass
class PackedGraphs:
    """One graph after another. `ends` is (edges, 2), and counts from each graph's first node."""

    node_counts: Tensor
    nodes: Tensor
    edge_counts: Tensor
    edges: Tensor
    ends: Tensor
    both_ways: bool  # whether each stored edge also stands for its reverse

    def __len__(self) -> int:
        return len(self.node_counts)

    @cached_property
    def _firsts(self) -> tuple[Tensor, Tensor]:
        return _starts(self.node_counts), _starts(self.edge_counts)

    def select(self, index: Tensor) -> Self:
        node_counts, edge_counts = self.node_counts[index], self.edge_counts[index]
        nodes, edges = _runs(self._firsts[0][index], node_counts), _runs(self._firsts[1][index], edge_counts)
        return type(self)(
            node_counts, self.nodes[nodes], edge_counts, self.edges[edges], self.ends[edges], self.both_ways
        )

    def take(self, index: Tensor, node_coding: Coding, edge_coding: Coding, device: torch.device) -> GraphBatch:
        part = self.select(index)
        ends, edges = part.ends.T + _starts(part.node_counts).repeat_interleave(part.edge_counts), part.edges
        if self.both_ways:
            ends, edges = torch.cat([ends, ends.flip(0)], dim=1), edges.repeat(2, 1)
        tensors = (part.nodes, torch.repeat_interleave(part.node_counts), ends.contiguous(), edges)
        nodes, owners, ends, edges = (tensor.to(device, non_blocking=True) for tensor in tensors)
        return GraphBatch(len(index), node_coding(nodes), owners, ends, edge_coding(edges))


def _starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def _runs(firsts: Tensor, counts: Tensor) -> Tensor:
    """The numbers from each first, as many as its count."""
    return torch.arange(int(counts.sum())) + (firsts - _starts(counts)).repeat_interleave(counts)
