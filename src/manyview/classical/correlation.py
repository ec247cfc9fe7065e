"""The CCA family: generalised eigenproblems over blocks of covariance between and within views."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from manyview.classical.graphs import heat_graph, laplacian

Views = list[np.ndarray]


def top_eigenvectors(matrix: np.ndarray, count: int, metric: np.ndarray | None = None) -> np.ndarray:
    """By falling eigenvalue, with zero columns after them if there are fewer than `count`."""
    size = len(matrix)
    vectors = scipy.linalg.eigh(matrix, metric, subset_by_index=(max(0, size - count), size - 1))[1]
    return np.pad(vectors[:, ::-1], [(0, 0), (0, count - vectors.shape[1])])


def _by_view(stacked: np.ndarray, views: Views) -> Views:
    return np.split(stacked, np.cumsum([view.shape[1] for view in views])[:-1])


def _solve(views: Views, between: Callable[[int, int], Any], within: list[Any], count: int, ridge: float) -> Views:
    """Maximise sum_{m != v} P_m' X_m' B_mv X_v P_v, subject to sum_m P_m' C_m P_m = I.

    C_m = (1 - ridge) X_m' W_m X_m / (n - 1) + ridge I, with its first part scaled to the view's variance.
    """
    blocks = [[np.zeros((row.shape[1], column.shape[1])) for column in views] for row in views]
    for first, second in combinations(range(len(views)), 2):
        blocks[first][second] = views[first].T @ (between(first, second) @ views[second])
        blocks[second][first] = blocks[first][second].T
    metrics = []
    for view, weights in zip(views, within, strict=True):
        scatter = view.T @ (weights @ view)
        scatter *= view.var(0, ddof=1).sum() / max(scatter.trace(), 1e-30)
        metrics.append((1 - ridge) * scatter + max(ridge, 1e-9) * np.eye(len(scatter)))
    return _by_view(top_eigenvectors(np.block(blocks), count, scipy.linalg.block_diag(*metrics)), views)


def pca(views: Views, count: int) -> Views:
    joined = np.hstack(views)
    if joined.shape[1] <= len(joined):
        return _by_view(top_eigenvectors(joined.T @ joined, count), views)
    axes = joined.T @ top_eigenvectors(joined @ joined.T, count)
    lengths = np.linalg.norm(axes, axis=0)
    return _by_view(axes * (lengths > 1e-4 * lengths[0]) / lengths.clip(1e-30), views)


def mcca(views: Views, count: int, ridge: float) -> Views:
    identity = sparse.eye_array(len(views[0]))
    return _solve(views, lambda first, second: identity, [identity] * len(views), count, ridge)


def lpcca(views: Views, count: int, ridge: float, neighbours: int) -> Views:
    """Cxy = X' Lap(Sx * Sy) Y and Cxx = X' Lap(Sx * Sx) X, with * elementwise."""
    graphs = [heat_graph(view, neighbours) for view in views]
    within = [laplacian(graph * graph) for graph in graphs]
    return _solve(views, lambda first, second: laplacian(graphs[first] * graphs[second]), within, count, ridge)


def alpcca(views: Views, count: int, ridge: float, neighbours: int) -> Views:
    """Cxy = X' (I + Sx + Sy) Y and Cxx = X' X."""
    graphs, identity = [heat_graph(view, neighbours) for view in views], sparse.eye_array(len(views[0]))
    within = [identity] * len(views)
    return _solve(views, lambda first, second: identity + graphs[first] + graphs[second], within, count, ridge)


def gdmcca(views: Views, count: int, ridge: float, neighbours: int, gamma: float) -> Views:
    """S = top eigenvectors of sum_m (K_m + eps I)^-1 K_m - gamma L, and P_m = X_m' (K_m + eps I)^-1 S.

    K_m = X_m X_m', eps = ridge (n - 1), and L is the Laplacian of the joined views' graph.
    """
    shift = max(ridge, 1e-9) * (len(views[0]) - 1)
    # X' (X X' + eps I)^-1 = (X' X + eps I)^-1 X', which is the smaller system here.
    inverses = [np.linalg.solve(view.T @ view + shift * np.eye(view.shape[1]), view.T) for view in views]
    smoothness = laplacian(heat_graph(np.hstack(views), neighbours)).toarray()
    agreement = sum(view @ inverse for view, inverse in zip(views, inverses, strict=True))
    # The constant vector is smooth and says nothing, so it is sent to the far end of the spectrum.
    sources = top_eigenvectors(agreement - gamma * smoothness - 1e3 / len(smoothness), count)
    return [inverse @ sources for inverse in inverses]
