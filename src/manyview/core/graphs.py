"""A batch of graphs as tensors, and the message-passing network that encoders and terms share."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from manyview.core.layers import perceptron
from manyview.core.randomness import drawn


def rows_at(rows: Tensor, index: Tensor) -> Tensor:
    """Its gradient is summed as `added` sums."""
    return rows[index] if rows.is_cuda else rows.index_select(0, index)


def added(rows: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """On a GPU, `index_add` sums in another order each time, so a seed would not repeat a run."""
    return rows.index_put((index,), values, accumulate=True) if rows.is_cuda else rows.index_add(0, index, values)


@dataclass(frozen=True)
class GraphBatch:
    """Graphs side by side, as one graph with no edge between them.

    Shapes:
        nodes: (nodes, node features)
        owners, each node's graph, in rising order: (nodes,)
        ends, each edge's source and target: (2, edges). A bond is two edges.
        edges: (edges, edge features)
        weights, which scale the edges' messages: (edges,)
    """

    count: int
    nodes: Tensor
    owners: Tensor
    ends: Tensor
    edges: Tensor
    weights: Tensor | None = None

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, graphs: slice) -> Self:
        start, stop, _ = graphs.indices(self.count)
        kept = self.keep_nodes((start <= self.owners) & (self.owners < stop))
        return replace(kept, count=stop - start, owners=kept.owners - start)

    def keep_nodes(self, keep: Tensor) -> Self:
        """Without the other nodes and their edges."""
        whole = keep[self.ends].all(0)
        ends = (keep.cumsum(0) - 1)[self.ends[:, whole]]
        weights = None if self.weights is None else self.weights[whole]
        return type(self)(self.count, self.nodes[keep], self.owners[keep], ends, self.edges[whole], weights)

    def sum(self, values: Tensor) -> Tensor:
        """Of the nodes' values (nodes, width), for each graph."""
        return added(values.new_zeros(self.count, values.shape[1]), self.owners, values)

    def edge_uniforms(self, generator: torch.Generator) -> Tensor:
        """A random number in [0, 1) for each edge, which is the same in both its directions."""
        draws = drawn(torch.rand, len(self.nodes), generator, self.ends.device)
        return draws[self.ends].sum(0) % 1


class MessagePassing(nn.Module):
    """GIN with edge features (Hu et al., 2020): h_i <- MLP(h_i + sum_j relu(h_j + e_ji)), then batch norm.

    On one-hot categories, the linear layers that take the features are sums of embeddings.
    """

    def __init__(self, node_features: int, edge_features: int, width: int, depth: int, expansion: int) -> None:
        super().__init__()
        self.nodes = nn.Linear(node_features, width)
        self.edges = nn.ModuleList(nn.Linear(edge_features, width, bias=False) for _ in range(depth))
        self.updates = nn.ModuleList(
            nn.Sequential(*perceptron((width, expansion * width, width)), nn.BatchNorm1d(width)) for _ in range(depth)
        )

    def forward(self, graphs: GraphBatch) -> list[Tensor]:
        """The nodes' states after each layer. The last has no ReLU."""
        (sources, targets), states = graphs.ends, [self.nodes(graphs.nodes)]
        for number, (edges, update) in enumerate(zip(self.edges, self.updates, strict=True), 1):
            messages = edges(graphs.edges).add_(rows_at(states[-1], sources)).relu_()
            if graphs.weights is not None:
                messages = messages * graphs.weights[:, None].to(messages.dtype)
            updated = update(added(states[-1], targets, messages))
            states.append(updated if number == len(self.updates) else updated.relu_())
        return states[1:]
