"""GraphCL's four augmentations, for a whole batch at once. None empties a graph or links two."""

from dataclasses import replace

import torch
from torch import Tensor

from manyview.core.graphs import GraphBatch
from manyview.core.randomness import drawn
from manyview.data.graphs.settings import Settings


def augment(graphs: GraphBatch, settings: Settings, generator: torch.Generator) -> GraphBatch:
    chosen = torch.randint(len(settings.augmentations), (len(graphs),), generator=generator).to(graphs.owners.device)
    for number, name in enumerate(settings.augmentations):
        shares = (chosen == number) * (settings.node_share if name == "nodes" else settings.share)
        graphs = _AUGMENTATIONS[name](graphs, shares, generator)
    return graphs


def drop_nodes(graphs: GraphBatch, shares: Tensor, generator: torch.Generator) -> GraphBatch:
    return graphs.keep_nodes(~_lowest(graphs, _uniforms(graphs, generator), shares))


def mask_attributes(graphs: GraphBatch, shares: Tensor, generator: torch.Generator) -> GraphBatch:
    return replace(graphs, nodes=graphs.nodes * ~_lowest(graphs, _uniforms(graphs, generator), shares)[:, None])


def move_edges(graphs: GraphBatch, shares: Tensor, generator: torch.Generator) -> GraphBatch:
    """Remove edges and add as many: a moved edge's ends go through a shuffle of its own graph's nodes."""
    moved = graphs.edge_uniforms(generator) < shares[graphs.owners[graphs.ends[0]]]
    shuffled = _order(graphs, _uniforms(graphs, generator))
    return replace(graphs, ends=torch.where(moved, shuffled[graphs.ends], graphs.ends))


def take_subgraph(graphs: GraphBatch, shares: Tensor, generator: torch.Generator) -> GraphBatch:
    """Keep the nodes nearest to a random one, along edges of random lengths."""
    is_root = _ranks(graphs, _uniforms(graphs, generator)) == 0
    distances, lengths = torch.where(is_root, 0, torch.inf), 0.1 + graphs.edge_uniforms(generator)
    sources, targets = graphs.ends
    while not (nearer := distances.scatter_reduce(0, targets, distances[sources] + lengths, "amin")).equal(distances):
        distances = nearer
    return graphs.keep_nodes(~_lowest(graphs, -distances, shares))


def _uniforms(graphs: GraphBatch, generator: torch.Generator) -> Tensor:
    return drawn(torch.rand, len(graphs.nodes), generator, graphs.nodes.device)


def _order(graphs: GraphBatch, scores: Tensor) -> Tensor:
    """The nodes by graph, and within a graph by score."""
    by_score = scores.argsort(stable=True)
    return by_score[graphs.owners[by_score].argsort(stable=True)]


def _ranks(graphs: GraphBatch, scores: Tensor) -> Tensor:
    places = torch.arange(len(scores), device=scores.device) - torch.searchsorted(graphs.owners, graphs.owners)
    return torch.empty_like(places).index_copy_(0, _order(graphs, scores), places)


def _lowest(graphs: GraphBatch, scores: Tensor, shares: Tensor) -> Tensor:
    """Whether a node is in its graph's share of lowest scores, rounded down."""
    counts = (shares * graphs.owners.bincount(minlength=len(graphs))).long()
    return _ranks(graphs, scores) < counts[graphs.owners]


_AUGMENTATIONS = {"nodes": drop_nodes, "edges": move_edges, "attributes": mask_attributes, "subgraph": take_subgraph}
