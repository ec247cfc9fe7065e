"""The views' features as one embedding: kernel PCA, through random Fourier features so that no sample is kept."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.core.algebra import leading_eigenvectors

FREQUENCIES = 2048
BANDWIDTH = 1.0  # of the Gaussian kernel, in units of the typical distance from the mean
KERNEL_WEIGHT = 2.0
EXACT_SAMPLES = 2000  # up to this many, exact PCA is also the faster
FLOAT = np.float32


@dataclass
class KernelFusion:
    """A Gaussian kernel on the dense views, plus a linear one on those and on the rest."""

    mean: np.ndarray
    scale: np.ndarray
    frequencies: np.ndarray
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(
        cls, dense: list[np.ndarray], linear: list[np.ndarray], linear_shares: list[float], width: int, seed: int
    ) -> Self:
        """Find the principal axes of the kernel's features.

        Args:
            dense: The views that enter both kernels. Together they get a variance of 1.
            linear: The views that enter the linear kernel alone.
            linear_shares: The variance that each of those gets.
            width: The number of components, if there are as many samples.
            seed: For the frequencies and the last rotation.
        """
        generator = np.random.default_rng(seed)
        shares = [1 / len(dense) for _ in dense] + linear_shares
        views = zip([*dense, *linear], shares, strict=True)
        scales = [np.full(view.shape[1], (share / (view.var(0).sum() + 1e-6)) ** 0.5) for view, share in views]
        frequencies = generator.standard_normal((sum(view.shape[1] for view in dense), FREQUENCIES), FLOAT) / BANDWIDTH
        joined = np.hstack([*dense, *linear])
        self = cls(joined.mean(0), np.concatenate(scales).astype(FLOAT), frequencies, np.zeros(0), np.zeros(0))
        features = self._features(joined)
        self.centre = features.mean(0)
        features -= self.centre
        width = min(width, *features.shape)
        axes = _principal_axes(features, width, seed)
        # A random turn evens out the columns' spreads, so that a user's StandardScaler does not blow up the weak axes.
        self.axes = axes @ np.linalg.qr(generator.standard_normal((width, width))).Q[: axes.shape[1]].astype(FLOAT)
        return self

    def _features(self, joined: np.ndarray) -> np.ndarray:
        scaled = (joined - self.mean) * self.scale
        angles, weight = (
            scaled[:, : len(self.frequencies)] @ self.frequencies,
            FLOAT(KERNEL_WEIGHT / self.frequencies.shape[1] ** 0.5),
        )
        return np.hstack([scaled, weight * np.cos(angles), weight * np.sin(angles)])

    def __call__(self, dense: list[np.ndarray], linear: list[np.ndarray]) -> np.ndarray:
        return (self._features(np.hstack([*dense, *linear])) - self.centre) @ self.axes


def _principal_axes(centred: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return up to `count` as columns. There are fewer if the rows spread along fewer directions."""
    if len(centred) <= EXACT_SAMPLES:
        energies, mixes = leading_eigenvectors(centred @ centred.T, count)
        return centred.T @ (mixes / np.sqrt(energies))
    from sklearn.utils.extmath import randomized_range_finder

    size = min(count + 64, len(centred))
    span = randomized_range_finder(centred.T, size=size, n_iter=2, power_iteration_normalizer="LU", random_state=seed)
    reduced = centred @ span
    return span @ np.linalg.eigh((reduced.T @ reduced).astype(float))[1][:, -count:].astype(FLOAT)
