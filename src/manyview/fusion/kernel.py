"""The views' features as one embedding: kernel PCA, through random Fourier features so that no sample is kept."""

from dataclasses import dataclass
from typing import Self

import numpy as np

FREQUENCIES = 2048
BANDWIDTH = 1.0  # of the Gaussian kernel, in units of the typical distance from the mean
KERNEL_WEIGHT = 2.0
COUNTS_SHARE = 0.5  # the variance of a view of counts, beside 1 for the dense views together
FLOAT = np.float32


@dataclass
class KernelFusion:
    """A Gaussian kernel on the dense views, plus a linear one on those and on the counts."""

    mean: np.ndarray
    scale: np.ndarray
    frequencies: np.ndarray
    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, dense: list[np.ndarray], counts: list[np.ndarray], width: int, seed: int) -> Self:
        from sklearn.utils.extmath import randomized_range_finder

        generator = np.random.default_rng(seed)
        shares = [1 / len(dense) for _ in dense] + [COUNTS_SHARE] * len(counts)
        views = zip([*dense, *counts], shares, strict=True)
        scales = [np.full(view.shape[1], (share / (view.var(0).sum() + 1e-6)) ** 0.5) for view, share in views]
        frequencies = generator.standard_normal((sum(view.shape[1] for view in dense), FREQUENCIES), FLOAT) / BANDWIDTH
        joined = np.hstack([*dense, *counts])
        self = cls(joined.mean(0), np.concatenate(scales).astype(FLOAT), frequencies, np.zeros(0), np.zeros(0))
        features = self._features(joined)
        self.centre = features.mean(0)
        features -= self.centre
        width = min(width, *features.shape)
        span = randomized_range_finder(
            features.T,
            size=min(width + 64, len(features)),
            n_iter=2,
            power_iteration_normalizer="LU",
            random_state=seed,
        )
        reduced = features @ span
        leading = np.linalg.eigh((reduced.T @ reduced).astype(float))[1][:, -width:]
        # A random turn evens out the columns' spreads, so that a user's StandardScaler does not blow up the weak axes.
        self.axes = span @ (leading @ np.linalg.qr(generator.standard_normal((width, width))).Q).astype(FLOAT)
        return self

    def _features(self, joined: np.ndarray) -> np.ndarray:
        scaled = (joined - self.mean) * self.scale
        angles, weight = (
            scaled[:, : len(self.frequencies)] @ self.frequencies,
            FLOAT(KERNEL_WEIGHT / self.frequencies.shape[1] ** 0.5),
        )
        return np.hstack([scaled, weight * np.cos(angles), weight * np.sin(angles)])

    def __call__(self, dense: list[np.ndarray], counts: list[np.ndarray]) -> np.ndarray:
        return (self._features(np.hstack([*dense, *counts])) - self.centre) @ self.axes
