"""SwAV (Caron et al., 2020): each view predicts the prototypes that another view is assigned to."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.settings import Count, Positive
from manyview.losses import swav


class Settings(TermSettings):
    prototypes: Count = 256
    temperature: Positive = 0.1
    epsilon: Positive = 0.05


class SwAV(Term):
    replayable = True

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.prototypes = nn.Parameter(normalize(torch.randn(settings.prototypes, layout.width)))

    def forward(self, step: Step) -> Tensor:
        scores = normalize(step.high, dim=-1) @ normalize(self.prototypes).T
        return swav(scores, self.settings.temperature, self.settings.epsilon)


TERM = SwAV
