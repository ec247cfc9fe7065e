"""Neighbour graphs for the baselines that preserve locality."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph


def heat_graph(view: np.ndarray, neighbours: int) -> Any:
    """exp(-|x_i - x_j|^2 / t) where either is among the other's nearest, with t the mean over all pairs."""
    graph = sparse.csr_array(kneighbors_graph(view, min(neighbours, len(view) - 1), mode="distance"))
    graph.data = np.exp(-(graph.data**2) / (2 * view.var(0, ddof=1).sum()))
    return graph.maximum(graph.T)


def laplacian(weights: Any) -> Any:
    return sparse.diags_array(weights.sum(axis=1)) - weights
