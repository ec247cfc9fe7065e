"""Deep InfoMax (Hjelm et al., 2019): each position of a view's map against the view's own vector."""

import torch
from torch import Tensor, nn

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.layers import perceptron
from manyview.core.settings import Count
from manyview.losses import local_global_jsd


class Settings(TermSettings):
    hidden: tuple[Count, ...] = (256,)


class LocalGlobal(Term):
    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        layout.require_maps("local_global")
        self.networks = nn.ModuleList(perceptron((low[0], *settings.hidden, layout.width)) for low in layout.low)

    def forward(self, step: Step) -> Tensor:
        values = []
        for network, (low, high) in zip(self.networks, step.features, strict=True):
            positions = low.float().flatten(2).mT
            owners = torch.arange(len(low), device=low.device).repeat_interleave(positions.shape[1])
            values.append(local_global_jsd(network(positions.flatten(0, 1)), high, owners))
        return torch.stack(values).sum()


TERM = LocalGlobal
