"""MFETCH's recovery-level term: a view's input against its recovery from another view, NCE(X^m, Y^v F_m)."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

import torch
from torch import Tensor, nn

from manyview.core.contracts import Layout, Step
from manyview.core.errors import InputError
from manyview.core.optimizers import AdamW
from manyview.core.settings import Positive
from manyview.losses import recovery_nce
from manyview.nn.terms._pairs import Pair, PairSettings, PairTerm

RIDGE = 0.01


class Settings(PairSettings):
    # The F step: one step of Adam, as published, or the batch's least-squares solution.
    solver: Literal["adam", "least_squares"] = "adam"
    rate: Positive = 1e-3


class Recovery(PairTerm):
    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        # A graph has no fixed size, so it helps to recover the other views and is not recovered itself.
        self.recovered = [view for view in range(len(layout.inputs)) if view not in layout.ragged]
        if not self.recovered:
            raise InputError("The recovery term needs a view that is not a graph. Set its weight to 0.")
        widths = [math.prod(layout.inputs[view]) for view in self.recovered]
        widths = [sum(widths)] if settings.between == "fused" else widths
        widths = widths if settings.solver == "adam" else []
        self.decoders = nn.ParameterList(torch.randn(layout.width, width) / width**0.5 for width in widths)
        self.optimizer = AdamW(self.decoders, settings.rate)

    def _inputs(self, pair: Pair, step: Step) -> Tensor:
        views = self.recovered if pair.view is None else [pair.view]
        return torch.cat([step.batch.inputs[view][: len(pair.anchors)].flatten(1) for view in views], dim=1)

    def pairs(self, step: Step) -> Iterator[Pair]:
        return (pair for pair in super().pairs(step) if pair.view in (None, *self.recovered))

    def joint_parameters(self) -> Iterable[nn.Parameter]:
        return ()

    def prepare(self, step: Step) -> None:
        if self.settings.solver == "adam":
            self.optimizer.minimise(self(step))

    def compare(self, pair: Pair, step: Step) -> Tensor:
        inputs, codes = self._inputs(pair, step), pair.positives
        if self.settings.solver == "adam":
            decoder = self.decoders[0 if pair.view is None else self.recovered.index(pair.view)]
        else:
            decoder = _least_squares(codes.detach(), inputs)
        return recovery_nce(inputs, codes, decoder, self.settings.temperature)


def _least_squares(codes: Tensor, inputs: Tensor) -> Tensor:
    gram = codes.T @ codes
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-12)
    return torch.linalg.solve_ex(gram, codes.T @ inputs).result


TERM = Recovery
