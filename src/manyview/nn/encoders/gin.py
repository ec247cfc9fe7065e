"""A graph isomorphism network for graphs, and a perceptron for the views that are rows, such as fingerprints."""

from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.functional import normalize

from manyview.core.contracts import Encoder, EncoderSettings, Features, Shape
from manyview.core.errors import InputError
from manyview.core.graphs import GraphBatch, MessagePassing
from manyview.core.layers import perceptron
from manyview.core.settings import Count, Whole


class Settings(EncoderSettings):
    n_components: Whole = 0  # above 0, the views are fused to this width; else they lie side by side
    width: Count = 300
    depth: Count = 5
    expansion: Count = 2  # of a layer's inner perceptron
    # "sum" adds the last layer's node states. "scaled" adds every layer's, over the root of their count, standardised.
    readout: Literal["sum", "scaled"] = "sum"
    head: Annotated[tuple[Count, ...], Meta(min_length=1)] = (300, 300)


class GIN(Encoder):
    layer = "low"

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.extractor = MessagePassing(shape[0], shape[1], settings.width, settings.depth, settings.expansion)
        width = settings.width * (settings.depth if settings.readout == "scaled" else 1)
        self.standardise = nn.BatchNorm1d(width, 1e-3, affine=False) if settings.readout == "scaled" else None
        self.head = perceptron((width, *settings.head))

    def forward(self, graphs: GraphBatch) -> Features:
        states = self.extractor(graphs)
        nodes = (torch.cat(states, dim=1) if self.standardise else states[-1]).float()
        low = graphs.sum(nodes)
        if self.standardise:
            low = self.standardise(low * graphs.sum(nodes.new_ones(len(nodes), 1)).rsqrt())
        return Features(low, normalize(self.head(low).float()), nodes)

    def embed(self, graphs: GraphBatch) -> Tensor:
        return self(graphs).low


class Row(Encoder):
    """The row itself is the low-level feature, so the embedding loses none of it."""

    layer = "low"

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.head = perceptron((shape[0], *settings.head))

    def forward(self, rows: Tensor) -> Features:
        return Features(rows, normalize(self.head(rows).float()))

    def embed(self, rows: Tensor) -> Tensor:
        return rows


def build(settings: Settings, shape: Shape) -> Encoder:
    if len(shape) > 2:
        raise InputError("The gin encoder takes graphs. Choose another encoder.kind.")
    return (GIN if len(shape) == 2 else Row)(settings, shape)


ENCODER = build
