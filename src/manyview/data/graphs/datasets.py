"""PyTorch Geometric's graphs, by their attributes, so that the library itself is never imported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from manyview.core.errors import InputError
from manyview.data.graphs.packed import PackedGraphs
from manyview.io.tables.table import as_labels

MOST_DEGREE = 63
MOST_NODES = 1_000_000
OGB_ATOM_COLUMNS = 9


def has_smiles(graphs: Sequence[Any]) -> bool:
    """Whether the graphs say no more than their SMILES do, as MoleculeNet's."""
    features = getattr(graphs[0], "x", None)
    plain = features is None or (not features.is_floating_point() and features.shape[1:] == (OGB_ATOM_COLUMNS,))
    return plain and all(isinstance(getattr(graph, "smiles", None), str) for graph in graphs)


def labels_of(graphs: Sequence[Any]) -> np.ndarray | None:
    """`y`, if it is one row for each graph and not one for each node."""
    rows = {n: np.asarray(graph.y).squeeze() for n, graph in enumerate(graphs) if getattr(graph, "y", None) is not None}
    if len(shapes := {row.shape for row in rows.values()}) != 1 or len(shape := shapes.pop()) > 1:
        return None
    labels = np.full((len(graphs), *shape), None, object)
    labels[list(rows)] = as_labels(np.ravel(list(rows.values()))).reshape(len(rows), *shape)
    return labels


def pack(graphs: Sequence[Any]) -> tuple[PackedGraphs, dict[int, str]]:
    """The graphs that can be used, and the cause for each that cannot."""
    parts, failures = [], {}
    for number, graph in enumerate(graphs):
        try:
            parts.append(_tensors(graph))
        except ValueError as error:
            failures[number] = str(error)
    if not parts:
        raise InputError(f"None of the graphs can be used. The first has {failures[0]}.")
    nodes, edges, ends = zip(*parts, strict=True)
    node_counts, edge_counts = (torch.tensor(list(map(len, part))) for part in (nodes, edges))
    packed = PackedGraphs(
        node_counts, _join(nodes, "x"), edge_counts, _join(edges, "edge_attr"), torch.cat(ends), False
    )
    return packed, failures


def _tensors(graph: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Without features, a node has its degree and an edge a constant."""
    if not (count := graph.num_nodes):
        raise ValueError("no nodes")
    if count > MOST_NODES:
        raise ValueError(f"more than {MOST_NODES:,} nodes")
    ends = torch.zeros(0, 2, dtype=torch.long) if graph.edge_index is None else graph.edge_index.T.cpu().long()
    if len(ends) and not (ends.min() >= 0 and ends.max() < count):
        raise ValueError("an edge to a node that it lacks")
    nodes = ends[:, 1].bincount(minlength=count).clamp_max(MOST_DEGREE) if graph.x is None else graph.x
    edges = torch.zeros(len(ends), dtype=torch.long) if graph.edge_attr is None else graph.edge_attr
    nodes, edges = (part.detach().cpu().to_dense().unsqueeze(-1).flatten(1) for part in (nodes, edges))
    if (len(nodes), len(edges)) != (count, len(ends)):
        raise ValueError("features that are not one row for each node and edge")
    if not (nodes.isfinite().all() and edges.isfinite().all()):
        raise ValueError("features that are not finite")
    return nodes, edges, ends


def _join(parts: Sequence[Tensor], name: str) -> Tensor:
    filled = [part for part in parts if len(part)] or [parts[0]]
    if len(widths := sorted({part.shape[1] for part in filled})) > 1:
        raise InputError(
            f"The graphs' {name} has {widths[0]} columns in some and {widths[1]} in others. Make them equal."
        )
    joined = torch.cat(filled)
    return joined.float() if joined.is_floating_point() else joined.long()
