"""MFETCH's recovery-level term: a view's input against its recovery from another view, NCE(X^m, Y^v F_m)."""

import math
from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn

from manyview.core.contracts import Layout, Step
from manyview.core.optimizers import AdamW
from manyview.core.settings import Positive
from manyview.losses import recovery_nce
from manyview.terms._pairs import Pair, PairSettings, PairTerm

RIDGE = 0.01


class Settings(PairSettings):
    # The F step: one step of Adam, as published, or the batch's least-squares solution.
    solver: Literal["adam", "least_squares"] = "adam"
    rate: Positive = 1e-3


class Recovery(PairTerm):
    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        widths = [math.prod(shape) for shape in layout.inputs]
        widths = [sum(widths)] if settings.between == "fused" else widths
        widths = widths if settings.solver == "adam" else []
        self.decoders = nn.ParameterList(torch.randn(layout.width, width) / width**0.5 for width in widths)
        self.optimizer = AdamW(self.decoders, settings.rate)

    def _inputs(self, pair: Pair, step: Step) -> Tensor:
        views = step.batch.inputs if pair.view is None else [step.batch.inputs[pair.view]]
        return torch.cat([view[: len(pair.anchors)].flatten(1) for view in views], dim=1)

    def joint_parameters(self) -> Iterable[nn.Parameter]:
        return ()

    def prepare(self, step: Step) -> None:
        if self.settings.solver == "adam":
            self.optimizer.minimise(self(step))

    def compare(self, pair: Pair, step: Step) -> Tensor:
        inputs, codes = self._inputs(pair, step), pair.positives
        if self.settings.solver == "adam":
            decoder = self.decoders[pair.view or 0]
        else:
            decoder = _least_squares(codes.detach(), inputs)
        return recovery_nce(inputs, codes, decoder, self.settings.temperature)


def _least_squares(codes: Tensor, inputs: Tensor) -> Tensor:
    gram = codes.T @ codes
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-12)
    return torch.linalg.solve_ex(gram, codes.T @ inputs).result


TERM = Recovery
