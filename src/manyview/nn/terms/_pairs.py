"""Terms that sum a loss over pairs of views."""

from collections.abc import Iterator
from itertools import count, product
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.errors import InputError
from manyview.core.settings import Positive


class PairSettings(TermSettings):
    temperature: Positive = 0.1
    # "views": summed over the ordered pairs of views, as published.
    # "rest": each view against the sum of the sample's other views, averaged.
    # "fused": the sum of a sample's views against its neighbour's.
    between: Literal["views", "fused", "rest"] = "views"


class Pair(NamedTuple):
    """Positive pairs, row by row. `view` is that of the anchors, or None if they are fused."""

    view: int | None
    anchors: Tensor
    positives: Tensor


class PairTerm(Term):
    def __init__(self, settings: PairSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.paired = layout.paired
        if settings.between == "fused" and not layout.paired:
            raise InputError(
                "between = 'fused' compares a sample with its neighbour, and these batches have none. "
                "Set between = 'views', or for tables set data.neighbours above 0."
            )

    def forward(self, step: Step) -> Tensor:
        values = torch.stack([self.compare(pair, step) for pair in self.pairs(step)])
        return values.mean() if self.settings.between == "rest" else values.sum()

    def compare(self, pair: Pair, step: Step) -> Tensor:
        raise NotImplementedError

    def pairs(self, step: Step) -> Iterator[Pair]:
        anchors, positives = step.high.chunk(2, dim=1) if self.paired else [step.high] * 2
        if self.settings.between == "fused":
            yield Pair(None, anchors.sum(0), positives.sum(0))
        elif self.settings.between == "rest":
            yield from map(Pair, count(), anchors, anchors.sum(0) - anchors)
        else:
            for (view, anchor), (other, positive) in product(enumerate(anchors), enumerate(positives)):
                if view != other:
                    yield Pair(view, anchor, positive)
