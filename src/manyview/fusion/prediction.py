"""Predicting one view's columns from any of the other views, by ridge regression with radial basis functions.

Fitting only gathers sums of squares and products. The regression is solved when it is known which views are given.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

LANDMARKS = 64
LANDMARK_RIDGE = 1e-3  # keeps the features finite where landmarks nearly coincide
SKEWED, MOST_ZEROS = 0.5, 0.25
RIDGES = np.logspace(-2, 4, 25)


@dataclass
class Kernel:
    """Nyström features of a Gaussian kernel, which let a linear model follow clusters and curves."""

    landmarks: np.ndarray
    bandwidth: float
    whitening: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        """Take the first of the points, which must be in random order, as landmarks."""
        landmarks = points[:LANDMARKS].copy()
        self = cls(landmarks, 2 * float(points.var(0).sum()) + 1e-30, np.eye(len(landmarks), dtype=np.float32))
        values, vectors = np.linalg.eigh(self(landmarks).astype(float))
        self.whitening = (vectors / np.sqrt(values.clip(0) + LANDMARK_RIDGE) @ vectors.T).astype(np.float32)
        return self

    def __call__(self, points: np.ndarray) -> np.ndarray:
        squares = np.square(points).sum(1)[:, None] - 2 * points @ self.landmarks.T + np.square(self.landmarks).sum(1)
        return np.exp(-squares.clip(0) / self.bandwidth) @ self.whitening


@dataclass
class Target:
    """How one view's columns vary with the features, over the samples that have the view.

    Attributes:
        is_rooted: Which columns are regressed by their cube roots, for which the other attributes then hold. In skewed
            amounts, such as protein counts, errors of the size that suits the large values would swamp the small ones.
        count, mean: The number of those samples, and the columns' means.
        spread: Each column's standard deviation, or 1 if it is constant.
        products: The sums of products of the features with the standardised columns.
    """

    is_rooted: np.ndarray
    count: int
    mean: np.ndarray
    spread: np.ndarray
    products: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, values: np.ndarray) -> Self:
        """Gather the sums. A missing value counts as its column's mean."""
        values = values.astype(float)
        mean, spread, standard = _standardised(values)
        is_rooted = ((standard * standard * standard).mean(0) > SKEWED) & ~(values < 0).any(0)
        # In a column with many zeros, such as a rare flag, a root would only bias the prediction.
        is_rooted &= (values == 0).sum(0) < MOST_ZEROS * np.isfinite(values).sum(0)
        mean[is_rooted], spread[is_rooted], standard[:, is_rooted] = _standardised(np.cbrt(values[:, is_rooted]))
        return cls(is_rooted, len(values), mean, spread, features.T @ standard.astype(np.float32))

    def values(self, deviations: np.ndarray) -> np.ndarray:
        """Return the columns in their own units, from the features times the `slopes`."""
        return (deviations + self.mean) ** np.where(self.is_rooted, 3, 1)

    def slopes(self, gram: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Return the regression on the `used` features, with the ridge that generalised cross-validation prefers.

        Args:
            gram: The centred features' sums of squares and products, over the same samples.
            used: A mask of the features.
        """
        energies, axes = np.linalg.eigh(gram[np.ix_(used, used)].astype(float))
        energies, along = energies.clip(0), axes.T @ self.products[used]
        inverses = 1 / (energies + RIDGES[:, None])
        total = self.count * max(1, self.products.any(0).sum())
        errors = total - (inverses * (2 - energies * inverses)) @ np.square(along).sum(1)
        freedom = self.count - 1 - inverses @ energies
        # With hardly any freedom left, the criterion divides one rounding error by another.
        best = np.where(freedom >= min(2, freedom[-1]), errors / freedom.clip(1e-9) ** 2, np.inf).argmin()
        return axes @ (inverses[best][:, None] * along) * self.spread


def _standardised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns' means and spreads, and the standardised values, with zero for a missing one."""
    mean = np.nansum(values, axis=0) / np.isfinite(values).sum(0).clip(1)
    deviations = np.nan_to_num(values - mean)
    spread = np.where(deviations.any(0), np.sqrt(np.square(deviations).mean(0)), 1)
    return mean, spread, deviations / spread
