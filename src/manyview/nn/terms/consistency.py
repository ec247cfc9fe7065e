"""GloCo: a distance between the views' distributions, by default through a critic trained to raise it."""

from collections.abc import Iterable
from itertools import combinations, pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.optimizers import AdamW
from manyview.core.randomness import drawn
from manyview.core.settings import Count, NonNegative, Positive, Whole
from manyview.losses import gaussian_kl, gradient_penalty, sliced_wasserstein


class Settings(TermSettings):
    # "sliced" uses random directions, and "kl" a Gaussian for each component; neither has a critic.
    discrepancy: Literal["generalised_sliced", "sliced", "dual", "kl"] = "generalised_sliced"
    slices: Count = 10
    hidden: tuple[Count, ...] = (128, 128)
    p: Positive = 2.0
    critic_steps: Whole = 1
    critic_rate: Positive = 1e-3
    penalty: NonNegative = 10.0  # on the dual critic's gradient


class Consistency(Term):
    replayable = True

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.pairs = list(combinations(range(len(layout.inputs)), 2))
        # The dual distance needs a function of its own for each pair of views.
        outputs = {"generalised_sliced": settings.slices, "dual": len(self.pairs)}.get(settings.discrepancy)
        layers: list[nn.Module] = []
        for before, after in pairwise((layout.width, *settings.hidden, outputs) if outputs else ()):
            layers += [nn.Linear(before, after), nn.SiLU()]
        self.critic = nn.Sequential(*layers[:-1])
        self.optimizer = AdamW(self.critic.parameters(), settings.critic_rate)

    def joint_parameters(self) -> Iterable[nn.Parameter]:
        return ()

    def prepare(self, step: Step) -> None:
        for _ in range(self.settings.critic_steps if len(self.critic) else 0):
            penalty = self._penalty(step) if self.settings.discrepancy == "dual" else 0
            self.optimizer.minimise(penalty - self(step))

    def _penalty(self, step: Step) -> Tensor:
        views = step.high
        blend = drawn(torch.rand, (views.shape[1], 1), step.generator, views.device)
        penalties = [
            gradient_penalty(lambda rows, n=number: self.critic(rows)[:, n], views[first], views[second], blend)  # type: ignore[misc]
            for number, (first, second) in enumerate(self.pairs)
        ]
        return self.settings.penalty * torch.stack(penalties).sum()

    def forward(self, step: Step) -> Tensor:
        views, kind = self.critic(step.high), self.settings.discrepancy
        if kind == "dual":
            means = views.mean(1)
            distances = [means[first, n] - means[second, n] for n, (first, second) in enumerate(self.pairs)]
        elif kind == "kl":
            distances = [gaussian_kl(first, second) for first, second in combinations(views, 2)]
        else:
            # Outputs on the unit sphere bound the critic, which could otherwise scale the distance at will.
            slices = views @ self._directions(step) if kind == "sliced" else normalize(views, dim=-1)
            distances = [sliced_wasserstein(a, b, p=self.settings.p) for a, b in combinations(slices, 2)]
        return torch.stack(distances).sum()

    def _directions(self, step: Step) -> Tensor:
        high = step.features[0].high
        return normalize(drawn(torch.randn, (high.shape[1], self.settings.slices), step.generator, high.device), dim=0)


TERM = Consistency
