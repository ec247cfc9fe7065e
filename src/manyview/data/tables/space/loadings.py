"""What the components mean in a view's own columns and units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.data.tables.inputs.table import Matrix
from manyview.data.tables.space.centred import centre


@dataclass
class Loadings:
    """The least-squares fit `values ~ embedding @ slopes.T + intercept`.

    `explained` is the share of the view's variance that each component explains alone, and `spread`
    the view's total standard deviation.
    """

    slopes: np.ndarray
    intercept: np.ndarray
    explained: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, values: Matrix, embedding: np.ndarray) -> Self:
        centred, middle = centre(values), embedding.mean(0, dtype=float)
        deviations = embedding - middle.astype(np.float32)
        # A gap adds nothing to a sum, so sums are scaled up to what a full column would give.
        to_full = len(embedding) / np.maximum(centred.counts, 1)
        products = centred.transposed_times(deviations) * to_full[:, None]
        total = centred.squares() @ to_full
        gram = (deviations.T @ deviations).astype(float)
        slopes = products @ np.linalg.pinv(gram, rcond=1e-7, hermitian=True) * centred.unit
        energies = np.maximum(gram.diagonal(), 1e-7 * gram.diagonal().max() + 1e-30)
        explained = (products**2).sum(0) / energies / total
        spread = np.array([np.sqrt(total / len(embedding)) * centred.unit])
        return cls(slopes, centred.mean - slopes @ middle, explained, spread)

    def flip(self, signs: np.ndarray) -> None:
        self.slopes *= signs

    def predict(self, embedding: np.ndarray) -> np.ndarray:
        return embedding @ self.slopes.T + self.intercept
