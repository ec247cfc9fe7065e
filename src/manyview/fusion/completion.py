"""Filling in the views that a sample lacks, by ridge regression on those that it has."""

from dataclasses import dataclass
from typing import Self

import numpy as np

LEADING = 48  # coordinates of each view that take part
RIDGE = 3.0  # noise over signal, supposing that other views explain a quarter of a view


@dataclass
class Completion:
    """The joint mean and covariance of the views' leading coordinates."""

    owners: np.ndarray  # the view of each coordinate
    mean: np.ndarray
    covariance: np.ndarray
    shared: np.ndarray  # (views, views): how many samples had both

    @classmethod
    def fit(cls, coordinates: list[np.ndarray], present: np.ndarray, used: np.ndarray | None = None) -> Self:
        """`present` is (views, samples). A view that is not `used` takes no part in filling in the others."""
        present = present if used is None else present & used[:, None]
        parts = [view[:, :LEADING] for view in coordinates]
        owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        shared = present.astype(float) @ present.T
        seen = present[owners].T
        mean = (np.hstack(parts) * seen).sum(0) / np.maximum(seen.sum(0), 1)
        deviations = (np.hstack(parts) - mean) * seen
        covariance = deviations.T @ deviations / np.maximum(shared, 1)[np.ix_(owners, owners)]
        if not present.all():  # each block then comes from other samples, and the whole may be indefinite
            values, vectors = np.linalg.eigh(covariance)
            covariance = (vectors * values.clip(0)) @ vectors.T
        return cls(owners, mean, covariance, shared)

    def fill(self, coordinates: list[np.ndarray], present: np.ndarray) -> None:
        """Overwrite the rows of absent views, which must be zero, with their expected values."""
        incomplete = np.flatnonzero(~present.all(0))
        if not incomplete.size:
            return
        joined = np.hstack([view[incomplete, :LEADING] for view in coordinates]) - self.mean
        patterns, groups = np.unique(present[:, incomplete], axis=1, return_inverse=True)
        for number, has in enumerate(patterns.T):
            givers, takers = (views & (self.shared.diagonal() > 0) for views in (has, ~has))
            if not takers.any():
                continue
            rows, known, sought = np.flatnonzero(groups.ravel() == number), givers[self.owners], takers[self.owners]
            gram = self.covariance[np.ix_(known, known)]
            evidence = np.median(self.shared[np.ix_(givers, takers)]).clip(1) if givers.any() else 1
            gram[np.diag_indices_from(gram)] += RIDGE * gram.trace() / evidence + 1e-12
            slopes = np.linalg.solve(gram, self.covariance[np.ix_(known, sought)])
            expected = joined[np.ix_(rows, known)] @ slopes + self.mean[sought]
            for view in np.flatnonzero(takers):
                coordinates[view][incomplete[rows], :LEADING] = expected[:, self.owners[sought] == view]
