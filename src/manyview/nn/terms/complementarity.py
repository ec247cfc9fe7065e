"""LoCo's complementarity term: each view against a factor made from all the views, sum_m NCE(h^m, CF)."""

import math
from typing import Literal

import torch
from torch import Tensor

from manyview.core.contracts import Layout, Step, Term
from manyview.core.layers import perceptron
from manyview.core.settings import Count
from manyview.losses import info_nce
from manyview.nn.terms._bank import BankSettings, MemoryBank


class Settings(BankSettings):
    hidden: tuple[Count, ...] = (512,)
    low: Literal["map", "mean", "none"] = "mean"  # what the factor sees of the low-level features


class Complementarity(Term):
    replayable = True

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        low_width = sum(math.prod(self._reduce(torch.zeros(1, *shape)).shape) for shape in layout.low)
        # The paper tiles the h^m over the map. Every position then holds the same vector, so the
        # first layer needs only one copy of it.
        joined_width = low_width + layout.width * len(layout.low)
        self.network = perceptron((joined_width, *settings.hidden, layout.width))
        self.bank = MemoryBank(settings, layout)

    def _reduce(self, low: Tensor) -> Tensor:
        if self.settings.low == "mean" and low.ndim > 2:
            return low.flatten(2).mean(2)
        return low.flatten(1)[:, :0] if self.settings.low == "none" else low.flatten(1)

    def forward(self, step: Step) -> Tensor:
        views = step.high
        lows = [self._reduce(features.low) for features in step.features]
        # Unit vectors are scaled to unit variance, or the maps beside them would drown them.
        factor = step.through(self.network, torch.cat([*lows, *views * views.shape[-1] ** 0.5], dim=1))
        negatives, own = self.bank.exchange(factor, step)
        return len(views) * info_nce(views, factor, self.settings.temperature, negatives, own)


TERM = Complementarity
