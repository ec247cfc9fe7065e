"""Predicting one view's columns from any of the other views, by ridge regression with radial basis functions.

Fitting only gathers sums of squares and products. The regression is solved when it is known which views are given.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

LANDMARK_RIDGE = 1e-3  # keeps the features finite where landmarks nearly coincide
SKEWED, MOST_ZEROS = 0.5, 0.25
RIDGES = np.logspace(-2, 4, 25)


@dataclass
class RadialBasis:
    """Nyström features of a Gaussian kernel, which let a linear model follow clusters and curves."""

    landmarks: np.ndarray
    bandwidth: float
    whitening: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, count: int) -> Self:
        """Take the first `count` points, which must be in random order, as landmarks."""
        landmarks = points[:count].copy()
        self = cls(landmarks, 2 * float(points.var(0).sum()) + 1e-30, np.eye(len(landmarks), dtype=np.float32))
        values, vectors = np.linalg.eigh(self(landmarks).astype(float))
        self.whitening = (vectors / np.sqrt(values.clip(0) + LANDMARK_RIDGE) @ vectors.T).astype(np.float32)
        return self

    def __call__(self, points: np.ndarray) -> np.ndarray:
        squares = np.square(points).sum(1)[:, None] - 2 * points @ self.landmarks.T + np.square(self.landmarks).sum(1)
        return np.exp(-squares.clip(0) / self.bandwidth) @ self.whitening


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of the sums of squares and products of the features that are `used`."""

    used: np.ndarray
    energies: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, gram: np.ndarray, used: np.ndarray) -> Self:
        """Decompose the part of all the centred features' sums that a mask selects."""
        energies, axes = np.linalg.eigh(gram[np.ix_(used, used)].astype(float))
        return cls(used, energies.clip(0), axes)


@dataclass
class Target:
    """How one view's columns vary with the features, over the samples that have the view.

    Attributes:
        is_rooted: Which columns are regressed by their cube roots, for which the other attributes then hold. In skewed
            amounts, such as protein counts, errors of the size that suits the large values would swamp the small ones.
        count, mean: The number of those samples, and the columns' means.
        spread: Each column's standard deviation, or 1 if it is constant.
        products: The sums of products of the features with the standardised columns.
        gain: A factor for each rooted column, which removes the bias that is left if its residuals are not normal.
    """

    is_rooted: np.ndarray
    count: int
    mean: np.ndarray
    spread: np.ndarray
    products: np.ndarray
    gain: np.ndarray | float = 1.0

    @classmethod
    def fit(cls, features: np.ndarray, values: np.ndarray, gram: np.ndarray, used: np.ndarray) -> Self:
        """Gather the sums. A skewed column is rooted if that lowers its leave-one-out error in its own units.

        Args:
            features: Centred, for the samples that have the view.
            values: Their columns. A missing value counts as its column's mean.
            gram: The features' sums of squares and products.
            used: A mask of the features that come from other views.
        """
        values = values.astype(float)
        standard = _standardised(values)[2]
        is_skewed = ((standard * standard * standard).mean(0) > SKEWED) & ~(values < 0).any(0)
        # In a column with many zeros, such as a rare flag, a root would only bias the prediction.
        is_skewed &= (values == 0).sum(0) < MOST_ZEROS * np.isfinite(values).sum(0)
        is_rooted, gain = is_skewed.copy(), np.ones(len(is_skewed))
        if is_skewed.any():
            amounts, spectrum = values[:, is_skewed], Spectrum.of(gram, used)
            turned = features[:, used] @ spectrum.axes.astype(np.float32)
            plain, rooted = (
                cls._summed(features, amounts, np.full(amounts.shape[1], root))._left_out(amounts, turned, spectrum)
                for root in (False, True)
            )
            gain[is_skewed] = np.nansum(amounts, axis=0) / rooted.sum(0, where=np.isfinite(amounts)).clip(1e-30)
            # Squared errors would leave the choice to the few largest values.
            errors = [np.nansum(np.abs(amounts - own), axis=0) for own in (plain, rooted * gain[is_skewed])]
            is_rooted[is_skewed] = errors[1] < errors[0]
        return replace(cls._summed(features, values, is_rooted), gain=gain)

    @classmethod
    def _summed(cls, features: np.ndarray, values: np.ndarray, is_rooted: np.ndarray) -> Self:
        mean, spread, standard = _standardised(np.where(is_rooted, np.cbrt(values), values))
        return cls(is_rooted, len(values), mean, spread, features.T @ standard.astype(np.float32))

    def _left_out(self, values: np.ndarray, turned: np.ndarray, spectrum: Spectrum) -> np.ndarray:
        """Return each training sample's values as predicted without it, from its features along the spectrum's axes."""
        slopes, variances, inverses = self.regression(spectrum)
        known = np.nan_to_num(np.where(self.is_rooted, np.cbrt(values), values) - self.mean)
        leverages = np.square(turned) @ inverses + 1 / self.count
        residuals = (known - turned @ (spectrum.axes.T @ slopes)) / (1 - leverages).clip(1e-6)[:, None]
        return self.values(known - residuals, variances).clip(0, np.nanmax(values, axis=0))

    def values(self, deviations: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Return the columns' expected values in their own units, from the features times the slopes.

        If a root is normal with mean m and variance v, its cube has the mean m^3 + 3 m v.
        """
        means = deviations + self.mean
        return np.where(self.is_rooted, self.gain * means * (means * means + 3 * variances), means)

    def regression(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Regress on some features, with the ridge that generalised cross-validation prefers.

        Returns:
            The slopes, each column's residual variance on new samples, and the inverses of the energies plus the ridge.
        """
        energies, along = spectrum.energies, spectrum.axes.T @ self.products[spectrum.used]
        inverses = 1 / (energies + RIDGES[:, None])
        errors = self.count * self.products.any(0) - (inverses * (2 - energies * inverses)) @ np.square(along)
        freedom = self.count - 1 - inverses @ energies
        variances = errors * self.count / freedom.clip(1e-9)[:, None] ** 2
        # With hardly any freedom left, the criterion divides one rounding error by another.
        best = np.where(freedom >= min(2, freedom[-1]), variances.sum(1), np.inf).argmin()
        slopes = spectrum.axes @ (inverses[best][:, None] * along) * self.spread
        return slopes, variances[best].clip(0, 1) * self.spread**2, inverses[best]


def _standardised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns' means and spreads, and the standardised values, with zero for a missing one."""
    mean = np.nansum(values, axis=0) / np.isfinite(values).sum(0).clip(1)
    deviations = np.nan_to_num(values - mean)
    spread = np.where(deviations.any(0), np.sqrt(np.square(deviations).mean(0)), 1)
    return mean, spread, deviations / spread
