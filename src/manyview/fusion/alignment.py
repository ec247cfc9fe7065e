"""A space in which the views of one sample lie close together, by ridge canonical correlation analysis (CCA)."""

from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Self

import numpy as np
import scipy.linalg

from manyview.core.algebra import stable_signs
from manyview.core.neighbours import lengths_of

# The ridge is a multiple of a view's total variance, and is added to sums of squares, so it fades as pairs accumulate.
# The multiple grows with the coordinates for each pair, as chance correlations do.
RIDGE_PER_COORDINATE, MOST_RIDGE = 2.0, 0.5
CORRELATION_POWER = 1.5  # a component's size is its canonical correlation to this power
LEAST_CORRELATION = 1e-3  # below it, a component is only rounding error
CONFIRMED, LEAST_TRUST = 0.2, 0.05  # a component keeps its full size from this correlation on held-out pairs


def _empty() -> np.ndarray:
    return np.zeros(0, np.float32)


@dataclass
class Head:
    """One view's map into the aligned space: x @ linear + offset, plus relu(x @ hidden + bias) @ output if trained."""

    linear: np.ndarray
    offset: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    hidden: np.ndarray = field(default_factory=_empty)
    bias: np.ndarray = field(default_factory=_empty)
    output: np.ndarray = field(default_factory=_empty)

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        aligned = coordinates @ self.linear + self.offset
        return aligned + (coordinates @ self.hidden + self.bias).clip(0) @ self.output if self.hidden.size else aligned


@dataclass
class Whitened:
    """One view's coordinates, centred and decorrelated as far as the ridge allows.

    Attributes:
        rows: `(coordinates - mean) @ matrix`, and zero for a sample that lacks the view.
    """

    mean: np.ndarray
    matrix: np.ndarray
    rows: np.ndarray

    @classmethod
    def fit(cls, coordinates: np.ndarray, present: np.ndarray) -> Self:
        """Whiten the rows that are `present`, so that their sums of squares and products are at most the identity."""
        count = max(int(present.sum()), 1)
        mean = present.astype(np.float32) @ coordinates / count
        centred = (coordinates - mean) * present[:, None]
        gram = (centred.T @ centred).astype(float)
        ridge = min(MOST_RIDGE, RIDGE_PER_COORDINATE * len(gram) / count)
        # The least ridge outweighs the rounding of float32, which could otherwise make the matrix indefinite.
        gram[np.diag_indices_from(gram)] += gram.trace() * max(ridge / count, 1e-6) + 1e-30
        matrix = scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(gram))[0].astype(np.float32)
        return cls(mean, matrix, centred @ matrix)

    def folded(self, head: Head) -> Head:
        """Turn a head for the whitened rows into one for the coordinates."""
        linear = self.matrix @ head.linear
        folded = replace(head, linear=linear, offset=head.offset - self.mean @ linear)
        if head.hidden.size:
            folded.hidden = self.matrix @ head.hidden
            folded.bias = head.bias - self.mean @ folded.hidden
        return folded


def canonical_axes(views: list[np.ndarray], width: int) -> list[np.ndarray]:
    """Return, for each whitened view, the axes along which the sum of the correlations between views is largest.

    Each axis is scaled by a power of its correlation, so that those which are mostly noise count little in a cosine.
    If the views have fewer than `width` directions in common, the remaining axes are zero.
    """
    widths = [view.shape[1] for view in views]
    if len(views) == 2:  # the same solution from an eigenproblem of half the size
        order = np.argsort(widths, kind="stable")
        cross = views[order[0]].T @ views[order[1]]
        squares, vectors = _leading(cross @ cross.T, width)
        correlations = np.sqrt(squares.clip(0))
        both = vectors, cross.T @ vectors / correlations.clip(LEAST_CORRELATION)
        axes = np.vstack([both[number] for number in order])
    else:
        joined, owners = np.hstack(views), np.repeat(range(len(views)), widths)
        correlations, axes = _leading(joined.T @ joined * (owners[:, None] != owners), width)
    shares = correlations / max(correlations[0], LEAST_CORRELATION)
    sizes = np.where(correlations > LEAST_CORRELATION, shares.clip(0) ** CORRELATION_POWER, 0)
    axes = np.pad(axes * stable_signs(axes) * sizes * len(views[0]) ** 0.5, ((0, 0), (0, width - len(sizes))))
    return np.split(axes.astype(np.float32), np.cumsum(widths)[:-1])


def _leading(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return only the largest eigenvalues and their vectors, which takes half the time of finding them all."""
    last = len(symmetric) - 1
    values, vectors = scipy.linalg.eigh(symmetric, subset_by_index=(max(0, last + 1 - count), last), check_finite=False)
    return values[::-1], vectors[:, ::-1]


def with_followers(views: list[np.ndarray], heads: list[Head], present: np.ndarray, leads: np.ndarray) -> list[Head]:
    """Return a head for every whitened view, given those of the views that lead.

    Each other view gets its ridge regression onto the leading views' mean, so it has no say in the space.
    """
    given = dict(zip(np.flatnonzero(leads).tolist(), heads, strict=True))
    if leads.all():
        return heads
    total = np.sum([head(views[number]) * present[number, :, None] for number, head in given.items()], axis=0)
    mean = total / present[leads].sum(0, dtype=np.float32).clip(1)[:, None]
    return [given.get(number) or Head(view.T @ mean, mean.mean(0)) for number, view in enumerate(views)]


def unexplained(
    views: list[np.ndarray], axes: list[np.ndarray], present: np.ndarray, leads: np.ndarray
) -> list[np.ndarray]:
    """Return, for each whitened view, the part of the other leading views' variates that it fails to predict."""
    variates = [view @ own * lead for view, own, lead in zip(views, axes, leads, strict=True)]
    total = np.sum(variates, axis=0)
    targets = [(total - own) * has[:, None] for own, has in zip(variates, present, strict=True)]
    return [target - view @ (view.T @ target) for view, target in zip(views, targets, strict=True)]


def trust(views: list[np.ndarray]) -> np.ndarray:
    """Return a factor for each component: 1 if held-out samples confirm it, and little if it was found by chance.

    Args:
        views: Those samples in the aligned space, with NaN where one lacks a view.
    """
    from scipy.optimize import isotonic_regression

    products, squares = np.zeros((2, views[0].shape[1]))
    for first, second in permutations(views, 2):
        products += np.nansum(first * second, axis=0)
        squares += np.square(first[~np.isnan(second[:, 0]) & ~np.isnan(first[:, 0])]).sum(0)
    # Correlations fall along the components, so a falling fit pools the evidence of those that are weak alone.
    correlations = isotonic_regression(products / squares.clip(1e-30), increasing=False).x
    factors = (correlations / CONFIRMED).clip(LEAST_TRUST, 1)
    return (factors / factors[0]).astype(np.float32)


def reciprocal_rank(views: list[np.ndarray]) -> float:
    """Return the mean of 1 / rank with which one view of a sample finds another, over all ordered pairs of views."""
    units = [view / lengths_of(view)[:, None] for view in views]
    cosines = (queries @ references.T for queries, references in permutations(units, 2))
    return float(np.mean([1 / (each >= each.diagonal()[:, None]).sum(1) for each in cosines]))
