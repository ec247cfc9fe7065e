"""What the components mean in terms of a view's columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from manyview.core.algebra import NEGLIGIBLE_VARIANCE
from manyview.data.tables.space.centred import centre
from manyview.data.tables.space.reduction import Reduction
from manyview.io.tables.table import Matrix


@dataclass
class Loadings:
    """How one view relates to the embedding.

    Attributes:
        slopes, intercept: The least-squares fit `values ~ embedding @ slopes.T + intercept`, in the view's own units.
        explained: The share of the normalised view's variance that each component adds to the earlier components'.
        correlations: Of each normalised column with each component, (columns, components).
        bounds: Each column's least and greatest value, (2, columns).
    """

    slopes: np.ndarray
    intercept: np.ndarray
    explained: np.ndarray
    correlations: np.ndarray
    bounds: np.ndarray

    @classmethod
    def fit(cls, values: Matrix, embedding: np.ndarray, reduction: Reduction) -> Self:
        """Relate a view's values to the embedding of the samples that have the view."""
        centred, middle = centre(values), embedding.mean(0, dtype=float)
        deviations = embedding - middle.astype(np.float32)
        gram, products = (deviations.T @ deviations).astype(float), centred.transposed_times(deviations)
        # A missing value adds nothing to a sum, so sums are scaled up to what a full column would give.
        to_full = len(embedding) / np.maximum(centred.counts, 1)
        slopes = products * to_full[:, None] @ np.linalg.pinv(gram, rcond=1e-7, hermitian=True) * centred.unit
        intercept = centred.mean - slopes @ middle
        if reduction.root:
            del centred  # so that only one copy of the view is held at a time
            centred = centre(values, reduction.reshape)
            products = centred.transposed_times(deviations)
        squares = centred.squares()
        weighted = products * reduction.column_weights(squares, len(embedding), centred.unit)[:, None]
        explained = np.square(weighted @ _orthonormalising(gram)).sum(0) / len(embedding)
        is_real = gram.diagonal() > NEGLIGIBLE_VARIANCE * gram.diagonal().max()
        correlations = products * is_real / np.sqrt(np.outer(squares, gram.diagonal()).clip(1e-60))
        return cls(slopes, intercept, explained, correlations.astype(np.float32), _bounds(values))

    @classmethod
    def restore(cls, saved: dict[str, Any], reduction: Reduction) -> Self:
        """Rebuild saved loadings. Format 1 kept no correlations and no bounds."""
        if "correlations" in saved:
            return cls(**saved)
        # Square roots were taken only of views that had no negative value.
        bounds = np.array([0 if reduction.root else -np.inf, np.inf])
        return cls(saved["slopes"], saved["intercept"], saved["explained"], np.zeros(0), bounds)

    def flip(self, signs: np.ndarray) -> None:
        """Follow a change in the components' signs."""
        self.slopes *= signs
        self.correlations *= signs

    def predict(self, embedding: np.ndarray) -> np.ndarray:
        """Return the view's values as the embedding predicts them, within each column's training range."""
        return (embedding @ self.slopes.T + self.intercept).clip(*self.bounds)


def _orthonormalising(gram: np.ndarray) -> np.ndarray:
    """Return the matrix that makes each component orthogonal to the earlier ones, and of unit length.

    Components are uncorrelated over all samples, but not over those that have one view. Without this step, their shares
    of that view's variance would overlap.
    """
    ridge = NEGLIGIBLE_VARIANCE * gram.diagonal().max() + 1e-30
    return np.linalg.inv(np.linalg.cholesky(gram + ridge * np.eye(len(gram)))).T


def _bounds(values: Matrix) -> np.ndarray:
    if sparse.issparse(values):
        values = sparse.csc_array(values)
        return np.nan_to_num(np.vstack([values.nanmin(0).toarray(), values.nanmax(0).toarray()]).astype(float))
    return np.nan_to_num(np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float))
