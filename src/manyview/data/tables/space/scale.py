"""Noticing that new samples are on another scale than the training samples, as raw counts are beside logarithms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from manyview.core.errors import examples
from manyview.data.tables.space.centred import sampled_rows
from manyview.data.tables.space.extremes import Screen
from manyview.io.tables.table import Matrix

FITTED_ROWS, CHECKED_ROWS, COLUMNS = 512, 48, 2048  # how many are looked at
ENOUGH = 10  # rows or columns, below which a difference may be chance
FACTOR = 3.0  # by which a typical new row must be larger or smaller than nearly all training rows
FACTOR_IF_RETYPED = 1.5  # than the median training row, where whole numbers have become fractions or the reverse
FACTOR_OF_LOGARITHMS = 2.0
NARROW = 100  # columns, among which a single one in other units is refused
ROW_QUANTILE = (
    0.98  # of a row's non-zero magnitudes, which is called its size; never the largest, which may be an error
)


@dataclass
class Scale:
    """A summary of a view's training values. It allows for another cohort, batch or depth of sequencing.

    Attributes:
        sizes: The least, the 1%, 50% and 99% quantiles, and the greatest of the rows' sizes.
        least, most: The range of each of up to 2,048 columns.
        is_whole: Whether the values are whole numbers.
        is_relative: Whether rows are normalised later, so that only their largest values beside their median matter.
    """

    sizes: np.ndarray
    least: np.ndarray
    most: np.ndarray
    is_whole: bool
    is_relative: bool

    @classmethod
    def fit(cls, given: Matrix, screened: Matrix, screen: Screen | None, is_relative: bool) -> Self:
        """Summarise a view. New samples may resemble it either as it was given or with its outliers capped."""
        probe = _probe(given, FITTED_ROWS, screen)
        tidy = probe if screened is given else _probe(screened, FITTED_ROWS, None)
        own = _row_sizes(tidy, is_relative)
        both = own if screened is given else np.r_[own, _row_sizes(probe, is_relative)]
        sizes = np.insert(np.quantile(both, [0, 0.01, 0.99, 1]), 2, np.median(own)) if len(own) >= ENOUGH else own[:0]
        return cls(sizes, np.fmin.reduce(probe), np.fmax.reduce(probe), _is_whole(tidy), is_relative)

    def mismatch(self, values: Matrix, screen: Screen | None, names: Sequence[object]) -> str | None:
        """Return a sentence with both ranges if these values, whose columns have these names, are on another scale."""
        probe = _probe(values, CHECKED_ROWS, screen)
        if not len(self.sizes) or max(probe.shape) < ENOUGH or np.isnan(probe).all():
            return None
        is_centred = np.nanmin(self.least) >= 0 and (probe < 0).sum() > np.isfinite(probe).sum() / 4
        if is_centred or self._is_resized(probe) or self._is_shifted(probe) or _is_outlying(values, screen):
            return "Its values " + self._ranges(probe, slice(None))
        # Among hundreds of genes, a few may well be switched on in a new cohort.
        if len(rescaled := self._rescaled_columns(probe)) > 0.05 * probe.shape[1] * (probe.shape[1] > NARROW):
            named = examples(names[column * _column_step(values)] for column in rescaled)
            return f"The values of its column(s) {named} " + self._ranges(probe, rescaled)
        return None

    def _ranges(self, probe: np.ndarray, columns: np.ndarray | slice) -> str:
        return (
            f"run from {np.nanmin(probe[:, columns]):.4g} to {np.nanmax(probe[:, columns]):.4g}, and it was fitted on "
            f"values from {np.nanmin(self.least[columns]):.4g} to {np.nanmax(self.most[columns]):.4g}."
        )

    def _is_resized(self, probe: np.ndarray) -> bool:
        """Whether the typical row's size is far from the training rows'."""
        if not len(sizes := _row_sizes(probe, self.is_relative)):
            return False
        is_retyped = _is_whole(probe) != self.is_whole
        # Depth and batch hardly change the size of logarithms, but another base does.
        are_logarithms = not self.is_whole and np.nanmin(self.least) >= 0 and self.sizes[3] < min(30, 2 * self.sizes[1])
        factor = FACTOR_IF_RETYPED if is_retyped else FACTOR_OF_LOGARITHMS if are_logarithms else FACTOR
        least, most = self.sizes[[0, 4] if len(sizes) < ENOUGH else [2, 2] if is_retyped else [1, 3]]
        return not least / factor <= np.median(sizes) <= most * factor

    def _is_shifted(self, probe: np.ndarray) -> bool:
        """Whether, in most columns, most values lie well outside the column's whole training range."""
        shifted, varies = self._mostly_outside(probe, 0.5), self.most > self.least
        return not self.is_relative and shifted[varies].sum() > varies.sum() / 2

    def _rescaled_columns(self, probe: np.ndarray) -> np.ndarray:
        """Return the columns that seem to be in other units: far outside their range, or outside it and narrow."""
        own, fitted = np.fmax.reduce(probe) - np.fmin.reduce(probe), self.most - self.least
        has_shrunk = self._mostly_outside(probe, 0) & (own < fitted / 100)
        is_known = (np.isfinite(probe).sum(0) >= ENOUGH) & (own > 0) & (fitted > 0) & (not self.is_relative)
        return np.flatnonzero(is_known & (has_shrunk | self._mostly_outside(probe, 10)))

    def _mostly_outside(self, probe: np.ndarray, margin: float) -> np.ndarray:
        """Return which columns have most values outside their training range, widened by so many times itself."""
        room = margin * (self.most - self.least)
        return ((probe < self.least - room) | (probe > self.most + room)).sum(0) > np.isfinite(probe).sum(0) / 2


def _is_outlying(values: Matrix, screen: Screen | None) -> bool:
    """Whether most of many rows would be capped as outliers, which says more of their scale than of the samples."""
    if screen is None or values.shape[0] < ENOUGH:
        return False
    sample = sampled_rows(values, ENOUGH)
    return bool((np.bincount(screen.apply(sample).capped.rows) > screen.most_far).sum() > 0.8 * ENOUGH)


def _column_step(values: Matrix) -> int:
    return -(-values.shape[1] // COLUMNS)


def _probe(values: Matrix, rows: int, screen: Screen | None) -> np.ndarray:
    """Return a dense sample of the rows, in evenly spaced columns, with NaN for the screen's codes."""
    step = _column_step(values)
    if sparse.issparse(values):
        probe = sampled_rows(values, rows)[:, ::step].toarray().astype(float)
    else:
        probe = sampled_rows(values[:, ::step], rows).astype(float)
    return np.where(np.isinf(probe), np.nan, screen.without_codes(probe) if screen else probe)


def _is_whole(probe: np.ndarray) -> bool:
    """Whether nearly all the non-zero values are whole numbers."""
    values = probe[np.isfinite(probe) & (probe != 0)]
    return bool(np.count_nonzero(values != np.rint(values)) <= 0.1 * len(values))


def _row_sizes(probe: np.ndarray, is_relative: bool) -> np.ndarray:
    """Return the size of each row that has a non-zero value."""
    ordered = np.sort(np.where(probe == 0, np.nan, np.abs(probe)))
    counts = np.isfinite(ordered).sum(1)
    rows = np.flatnonzero(counts)
    last = counts[rows] - 1
    top = ordered[rows, np.minimum(np.rint(ROW_QUANTILE * last).astype(int), last - (last >= 4))]
    middle = ordered[rows, last // 2]
    return top / middle if is_relative else top
