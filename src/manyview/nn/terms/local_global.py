"""Deep InfoMax (Hjelm et al., 2019) and InfoGraph: each position of a map, or node, against the view's vector."""

import torch
from torch import Tensor, nn

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.errors import InputError
from manyview.core.layers import perceptron
from manyview.core.settings import Count
from manyview.losses import local_global_jsd


class Settings(TermSettings):
    hidden: tuple[Count, ...] = (256,)


class LocalGlobal(Term):
    needs, replayable = ("nodes",), True

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        if any(len(low) == 1 and view not in layout.ragged for view, low in enumerate(layout.low)):
            raise InputError("The local_global term needs feature maps or nodes. Use it on images or graphs.")
        self.networks = nn.ModuleList(perceptron((low[0], *settings.hidden, layout.width)) for low in layout.low)

    def forward(self, step: Step) -> Tensor:
        values = []
        for network, inputs, (low, high, nodes, _) in zip(self.networks, step.batch.inputs, step.features, strict=True):
            if nodes is None:
                parts = low.flatten(2).mT.flatten(0, 1)
                owners = torch.arange(len(low), device=low.device).repeat_interleave(len(parts) // len(low))
            else:
                parts, owners = nodes, inputs.owners
            values.append(local_global_jsd(step.through(network, parts), high, owners))
        return torch.stack(values).sum()


TERM = LocalGlobal
