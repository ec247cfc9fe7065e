"""A classifier on the views' features, for fine-tuning and for the paper's supervised reference."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, cross_entropy, normalize

from manyview.core.contracts import UNLABELLED, Features, Layout, Step, Term, TermSettings
from manyview.core.errors import InputError
from manyview.core.settings import Fraction

GRID = 2


class Settings(TermSettings):
    # "high": linear on the views' vectors. "linear": on their low-level features, standardised.
    # "bilinear": on the outer product of each last map (Lin et al., 2015).
    head: Literal["high", "linear", "bilinear"] = "high"
    smoothing: Fraction = 0.0
    classes: tuple[str, ...] = ()  # by number; fine-tuning fills them in


class Supervised(Term):
    replayable = True
    classes: Tensor

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        count = len(settings.classes) or (0 if layout.classes is None else int(layout.classes.max()) + 1)
        if count < 2:
            raise InputError("The supervised term needs two or more classes. Give class folders or --label-column.")
        if settings.head == "bilinear":
            layout.require_maps("bilinear head of the supervised")
        self.register_buffer("classes", layout.classes, persistent=False)
        width = self._joined(
            [Features(torch.zeros(1, *low), torch.zeros(1, layout.width)) for low in layout.low]
        ).shape[1]
        self.standardise = nn.BatchNorm1d(width, affine=False) if settings.head == "linear" else nn.Identity()
        self.classifier = nn.Linear(width, count)
        self.gain = width**-0.5 * 8 if settings.head == "linear" else 1

    def _joined(self, features: Sequence[Features]) -> Tensor:
        return torch.cat([self._described(view.low.float(), view.high) for view in features], dim=1)

    def _described(self, low: Tensor, high: Tensor) -> Tensor:
        if self.settings.head == "high":
            return high * high.shape[1] ** 0.5
        if self.settings.head == "bilinear":
            return bilinear(low)
        return adaptive_avg_pool2d(low, GRID).flatten(1) if low.ndim > 2 else torch.cat([low, high], dim=1)

    def logits(self, features: Sequence[Features]) -> Tensor:
        return self.classifier(self.gain * self.standardise(self._joined(features)))

    def forward(self, step: Step) -> Tensor:
        classes = self.classes[step.batch.index]
        options = {"ignore_index": UNLABELLED, "label_smoothing": self.settings.smoothing}
        total = cross_entropy(self.logits(step.features), classes, reduction="sum", **options)
        return total / (classes != UNLABELLED).sum().clamp_min(1)


def bilinear(maps: Tensor) -> Tensor:
    """The mean over positions of the channels' outer product, through a signed square root, at unit length."""
    products = (maps.flatten(2) @ maps.flatten(2).mT).flatten(1) / maps[0, 0].numel()
    return normalize(products * (products.abs() + 1e-6).rsqrt())


TERM = Supervised
