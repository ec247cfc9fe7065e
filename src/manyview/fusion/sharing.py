"""How far each component is shared between views, beyond what views of unrelated samples would seem to share."""

from itertools import combinations

import numpy as np

from manyview.core.algebra import leading_eigenvectors

SAMPLES = 2048
LEADING = 32  # principal coordinates of each view, at most
SAMPLES_PER_COORDINATE = 5  # with fewer, chance correlations come near 1
PERMUTATIONS = 3


def sharing(coordinates: list[np.ndarray], present: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Return, for each component, the share of its variance that two views have in common, at most 1.

    Canonical correlation analysis finds the directions that a pair of views has in common. Each counts by how far its
    squared correlation exceeds the largest one found once one view's samples are permuted. A component gets the score
    of the pair that shares most of it.

    Args:
        coordinates: Each view's principal coordinates, (samples, axes).
        present: Which samples have each view, (views, samples).
        embedding: The same samples' embedding, (samples, components).
    """
    generator, best = np.random.default_rng(0), np.zeros(embedding.shape[1])
    for pair in combinations(range(len(coordinates)), 2):
        rows = np.flatnonzero(present[list(pair)].all(0))[:SAMPLES]
        if not (width := min(LEADING, len(rows) // SAMPLES_PER_COORDINATE)):
            continue
        first, second = (_whitened(coordinates[view][rows, :width]) for view in pair)
        if not (first.size and second.size):
            continue
        left, correlations, right = np.linalg.svd(first.T @ second, full_matrices=False)
        chance = max(np.linalg.norm(first.T @ generator.permutation(second), 2) for _ in range(PERMUTATIONS))
        beyond_chance = ((correlations**2 - chance**2) / max(1 - chance**2, 1e-3)).clip(0, 1)
        common = (first @ left + second @ right.T) / np.sqrt(2 + 2 * correlations)
        deviations = embedding[rows] - embedding[rows].mean(0)
        shares = np.square(common.T @ deviations) / np.square(deviations).sum(0).clip(1e-30)
        best = np.maximum(best, beyond_chance @ shares)
    return best.clip(0, 1)


def _whitened(coordinates: np.ndarray) -> np.ndarray:
    """Return centred, orthonormal columns with the same span."""
    centred = coordinates - coordinates.mean(0, dtype=float)
    energies, axes = leading_eigenvectors(centred.T @ centred, centred.shape[1])
    return centred @ (axes / np.sqrt(energies))
