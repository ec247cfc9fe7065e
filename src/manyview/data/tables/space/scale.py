"""Noticing that new samples are on another scale than the training samples, as raw counts are beside logarithms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from manyview.data.tables.inputs.table import Matrix
from manyview.data.tables.space.centred import sampled_rows

FITTED_ROWS, CHECKED_ROWS, COLUMNS = 512, 48, 2048  # how many are looked at
ENOUGH = 10  # rows or columns, below which a difference may be chance
FACTOR = 3.0  # by which a typical new row must be larger or smaller than nearly all training rows
FACTOR_IF_RETYPED = 1.5  # than the median training row, where whole numbers have become fractions or the reverse
ROW_QUANTILE = 0.98  # of a row's non-zero magnitudes, which is called its size

Cleaner = Callable[[np.ndarray], np.ndarray]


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
    def fit(cls, given: Matrix, screened: Matrix, clean: Cleaner, is_relative: bool) -> Self:
        """Summarise a view. New samples may resemble it either as it was given or with its outliers capped."""
        probe = clean(_probe(given, FITTED_ROWS))
        tidy = probe if screened is given else _probe(screened, FITTED_ROWS)
        sizes = _row_sizes(probe if screened is given else np.vstack([probe, tidy]), is_relative)
        sizes = np.quantile(sizes, [0, 0.01, 0.5, 0.99, 1]) if len(sizes) >= ENOUGH else np.zeros(0)
        return cls(sizes, np.fmin.reduce(probe), np.fmax.reduce(probe), _is_whole(tidy), is_relative)

    def mismatch(self, values: Matrix, clean: Cleaner) -> str | None:
        """Return a phrase with both ranges if these values are on another scale. `clean` removes the codes."""
        probe = clean(_probe(values, CHECKED_ROWS))
        if not len(self.sizes) or max(probe.shape) < ENOUGH or not len(sizes := _row_sizes(probe, self.is_relative)):
            return None
        is_retyped = _is_whole(probe) != self.is_whole
        factor = FACTOR_IF_RETYPED if is_retyped else FACTOR
        least, most = self.sizes[[0, 4] if len(sizes) < ENOUGH else [2, 2] if is_retyped else [1, 3]]
        is_resized = not least / factor <= np.median(sizes) <= most * factor
        is_centred = np.nanmin(self.least) >= 0 and (probe < 0).sum() > np.isfinite(probe).sum() / 4
        if not (is_resized or is_centred or self._is_shifted(probe)):
            return None
        return (
            f"run from {np.nanmin(probe):.4g} to {np.nanmax(probe):.4g}, "
            f"and it was fitted on values from {np.nanmin(self.least):.4g} to {np.nanmax(self.most):.4g}"
        )

    def _is_shifted(self, probe: np.ndarray) -> bool:
        """Whether, in most columns, most values lie well outside the column's whole training range."""
        margin = (self.most - self.least) / 2
        outside = (probe < self.least - margin) | (probe > self.most + margin)
        shifted = outside.sum(0) > np.isfinite(probe).sum(0) / 2
        return not self.is_relative and shifted[margin > 0].sum() > (margin > 0).sum() / 2


def _probe(values: Matrix, rows: int) -> np.ndarray:
    """Return a dense sample of the rows, in evenly spaced columns."""
    step = -(-values.shape[1] // COLUMNS)
    if sparse.issparse(values):
        probe = sampled_rows(values, rows)[:, ::step].toarray().astype(float)
    else:
        probe = sampled_rows(values[:, ::step], rows).astype(float)
    return np.where(np.isinf(probe), np.nan, probe)


def _is_whole(probe: np.ndarray) -> bool:
    """Whether nearly all the non-zero values are whole numbers."""
    values = probe[np.isfinite(probe) & (probe != 0)]
    return bool(np.count_nonzero(values != np.rint(values)) <= 0.1 * len(values))


def _row_sizes(probe: np.ndarray, is_relative: bool) -> np.ndarray:
    """Return the size of each row that has a non-zero value."""
    ordered = np.sort(np.where(probe == 0, np.nan, np.abs(probe)))
    counts = np.isfinite(ordered).sum(1)
    rows = np.flatnonzero(counts)
    top, middle = (ordered[rows, np.rint(share * (counts[rows] - 1)).astype(int)] for share in (ROW_QUANTILE, 0.5))
    return top / middle if is_relative else top
