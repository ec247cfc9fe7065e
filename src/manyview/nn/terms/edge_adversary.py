"""AD-GCL (Suresh et al., 2021): a second network learns which edges of the last view to drop, to raise the loss."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from manyview.core.contracts import Batch, Layout, Step, Term, TermSettings
from manyview.core.errors import InputError
from manyview.core.graphs import MessagePassing, rows_at
from manyview.core.layers import perceptron
from manyview.core.settings import Count, Positive


class Settings(TermSettings):
    temperature: Positive = 1.0  # of the relaxed coin that keeps an edge
    width: Count = 300
    depth: Count = 5


class _Reversed(torch.autograd.Function):
    """The identity with its gradient negated, so that one step lowers a loss on one side and raises it on the other."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return -gradient


class EdgeAdversary(Term):
    """Its value is minus the share of edges dropped, so its weight is the regulariser that holds the adversary back."""

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        if len(layout.inputs) - 1 not in layout.ragged:
            raise InputError("The edge_adversary term needs a graph as the last view. Set data.views.")
        self.network = MessagePassing(
            layout.inputs[-1][0], layout.inputs[-1][1], settings.width, settings.depth, expansion=2
        )
        self.scorer = perceptron((settings.width, 64, 1), normalised=False)

    def augment(self, batch: Batch, generator: torch.Generator) -> Batch:
        graphs = batch.inputs[-1]
        states = self.network(graphs)[-1]
        sources, targets = (rows_at(states, ends) for ends in graphs.ends)
        logits = self.scorer(sources + targets)[:, 0].float() + graphs.edge_uniforms(generator).logit(1e-4)
        weights = _Reversed.apply((logits / self.settings.temperature).sigmoid())
        return replace(batch, inputs=[*batch.inputs[:-1], replace(graphs, weights=weights)])

    def forward(self, step: Step) -> Tensor:
        graphs = step.batch.inputs[-1]
        owners = graphs.owners[graphs.ends[0]]
        counts = owners.bincount(minlength=len(graphs))
        return -((1 - graphs.weights) / counts[owners]).sum() / (counts > 0).sum().clamp_min(1)


TERM = EdgeAdversary
