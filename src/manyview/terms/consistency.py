"""GloCo: the generalised sliced Wasserstein distance between views, through a critic trained to raise it."""

from itertools import combinations, pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.optimizers import AdamW
from manyview.core.settings import Count, Positive, Whole
from manyview.losses import sliced_wasserstein


class Settings(TermSettings):
    slices: Count = 10
    hidden: tuple[Count, ...] = (128, 128)
    p: Positive = 2.0
    critic_steps: Whole = 1
    critic_rate: Positive = 1e-3


class Consistency(Term):
    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        layers: list[nn.Module] = []
        for widths in pairwise((layout.width, *settings.hidden, settings.slices)):
            layers += [nn.Linear(*widths), nn.SiLU()]
        self.critic = nn.Sequential(*layers[:-1])
        self.optimizer = AdamW(self.critic.parameters(), settings.critic_rate)

    def prepare(self, step: Step) -> None:
        for _ in range(self.settings.critic_steps):
            self.optimizer.minimise(-self(step))

    def forward(self, step: Step) -> Tensor:
        # Outputs on the unit sphere bound the critic, which could otherwise scale the distance at will.
        slices = normalize(self.critic(step.high), dim=-1)
        distances = [sliced_wasserstein(a, b, p=self.settings.p) for a, b in combinations(slices, 2)]
        return torch.stack(distances).sum()


TERM = Consistency
