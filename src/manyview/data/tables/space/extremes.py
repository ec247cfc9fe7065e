"""Robust fitting: finding missing-value codes and outliers in a view, before they can distort its principal axes.

A code such as 99999 or -999 says nothing about its sample, so it becomes a missing value. Any other extreme value may
be real, as a rare cell type's marker is, so it is only capped, and stays at the far end of its column.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from manyview.data.tables.space.centred import row_blocks, sampled_rows
from manyview.io.tables import vocabulary
from manyview.io.tables.table import Matrix

FEWEST_SAMPLES = 10  # with fewer, nothing can be called extreme
SAMPLED_CELLS = 2**21
TAIL = 0.05  # a column's span runs from this quantile to the opposite one, which is 3.3 standard deviations if normal
CODE_SPANS = 2.0  # how far beyond its columns' spans a code typically lies, at least
# A real tail thins out. It ends where this share of the values further out are also this many times as far out.
FLAT_SHARE, FLAT_FACTOR = 0.6, 5.0
OUTLYING_SHARE = 0.25  # a row is an outlier if more than this share of its cells lie beyond the fences
NINES = np.array(vocabulary.NINES)
# Surveys also use these, which are common enough as real values to need more evidence.
SURVEY_CODES = np.array([-7.0, -8, -9, -77, -88, 77, 88, 97, 98, 99, 777, 888, 998, 7777, 8888, 9998, -1000])
CUSTOMARY = np.r_[NINES, SURVEY_CODES]


class Cells(NamedTuple):
    """Some cells of a matrix, as three arrays of one length."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def where(self, chosen: np.ndarray) -> "Cells":
        """Return the cells that a mask selects."""
        return Cells(*(part[chosen] for part in self))


class Screened(NamedTuple):
    """A view after screening, with the cells that were changed and the rows that held little but codes."""

    values: Matrix
    coded: Cells
    capped: Cells
    absent: np.ndarray


@dataclass
class Screen:
    """The limits that a view's training samples set. Each row is screened alone, so its batch changes nothing.

    Attributes:
        low, high: Each column's fences, one span beyond its 5% and 95% quantiles, where outlying rows are capped.
        lowest, highest: Each column's outer limits. Any value beyond them is isolated, and is capped too.
        codes: The values that mean "missing" wherever they lie beyond a fence.
        most_far: How many of a row's cells may lie beyond the fences before the whole row counts as an outlier.
        drops_isolated: Whether values beyond the outer limits are missing too. They are if the training samples had
            them all over the table, as errors are, and not in a few columns, as markers are.
    """

    low: np.ndarray
    high: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    codes: np.ndarray
    most_far: float
    drops_isolated: bool

    @classmethod
    def fit(cls, values: Matrix) -> Self:
        """Find the codes and limits of a matrix of samples by features."""
        sample = sampled_rows(values, int(np.clip(SAMPLED_CELLS // values.shape[1], 128, 2048)))
        low, high, span = _fences(sample, CUSTOMARY)
        far = cells_beyond(values, low, high)
        codes = _codes(far, _spans_out(far, low, high, span), values.shape[1])
        if not np.isin(codes, CUSTOMARY).all():  # such a code may have stretched the spans
            low, high, span = _fences(sample, np.r_[CUSTOMARY, codes])
            far = cells_beyond(values, low, high)
        far = far.where(~_is_code(far.values, codes))
        usual = np.quantile(np.bincount(far.rows, minlength=values.shape[0]), 1 - TAIL, method="lower")
        most_far = float(max(2, OUTLYING_SHARE * values.shape[1], 4 * usual))
        tail = far.where(~_in_outlying_row(far, most_far))
        end = _end_of_tail(spans_out := _spans_out(tail, low, high, span))
        is_scattered = len(np.unique(tail.columns[spans_out > FLAT_FACTOR * end])) > max(10, values.shape[1] / 4)
        limit = end if is_scattered else FLAT_FACTOR * end
        lowest, highest = low - (limit - 1) * span, high + (limit - 1) * span
        # In a column of positive values, -99 is a code however wide the column's span.
        low = np.where((low >= -span) & np.isfinite(span), np.maximum(low, NINES[0] / 2), low)
        least, most = min(low.min(), far.values.min(initial=np.inf)), max(high.max(), far.values.max(initial=-np.inf))
        # New samples may bring the customary codes, even if these had none.
        codes = np.union1d(codes, NINES[(least > NINES) | (most < NINES)])
        self = cls(low, high, lowest, highest, codes, most_far, is_scattered)
        self._add_negative_code(sample)
        return self

    def _add_negative_code(self, sample: Matrix) -> None:
        """Take -1, or its like, for a code if it is the only negative value, and is spread thinly over the columns."""
        stored = sample.data if sparse.issparse(sample) else sample
        negative = stored[stored < 0]
        if len(negative) > TAIL * np.prod(sample.shape) or len(code := np.setdiff1d(negative, self.codes)) != 1:
            return
        counts = np.asarray((sample == code[0]).sum(0)).ravel()
        is_scattered = np.count_nonzero(counts) >= 3 and counts[counts > 0].mean() <= 2 * TAIL * sample.shape[0]
        # Among a few small whole numbers, as in copy-number calls, -1 is a value like the others.
        others = stored[(stored > 0) & ~_is_code(stored, self.codes)]
        if is_scattered and code[0] % 1 == 0 and ((others % 1 != 0) | (others >= 10)).any():
            self.codes, self.low = np.union1d(self.codes, code), np.maximum(self.low, code[0] / 2)

    def without_codes(self, block: np.ndarray) -> np.ndarray:
        """Return a dense block with NaN for every value that equals a code, in whichever column."""
        return np.where(_is_code(block, self.codes), np.nan, block)

    def apply(self, values: Matrix) -> Screened:
        """Replace codes with NaN and cap outliers. The matrix is copied only if a cell changes."""
        far = cells_beyond(values, self.low, self.high)
        is_code = _is_code(far.values, self.codes)
        is_isolated = (far.values < self.lowest[far.columns]) | (far.values > self.highest[far.columns])
        is_code |= is_isolated & self.drops_isolated
        coded, far = far.where(is_code), far.where(~is_code)
        capped = far.where(is_isolated[~is_code] | _in_outlying_row(far, self.most_far))
        if len(coded.rows) or len(capped.rows):
            values = values.astype(np.result_type(values.dtype, np.float32))
            values[coded.rows, coded.columns] = np.nan
            values[capped.rows, capped.columns] = self._capped(capped, _in_outlying_row(capped, self.most_far))
        absent = np.flatnonzero(np.bincount(coded.rows) > values.shape[1] / 2)
        return Screened(values, coded, capped, absent)

    def tail_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, about where the view's tails end, to which isolated values are capped."""
        with np.errstate(invalid="ignore"):  # a column without limits has none here either
            low, high = (
                fence + np.nan_to_num(limit - fence) / FLAT_FACTOR
                for fence, limit in ((self.low, self.lowest), (self.high, self.highest))
            )
        return low, high

    def _capped(self, cells: Cells, is_outlying: np.ndarray) -> np.ndarray:
        bounds = zip((self.low, self.high), self.tail_ends(), strict=True)
        return cells.values.clip(
            *(np.where(is_outlying, fence[cells.columns], end[cells.columns]) for fence, end in bounds)
        )


def cells_beyond(values: Matrix, low: np.ndarray, high: np.ndarray) -> Cells:
    """Return the finite cells that lie outside their columns' bounds. A sparse matrix's zeros are never among them."""
    if sparse.issparse(values):
        suspects = np.flatnonzero((values.data < low.max()) | (values.data > high.min()))
        columns, stored = values.indices[suspects], values.data[suspects]
        outside = (stored < low[columns]) | (stored > high[columns])
        rows = values.indptr.searchsorted(suspects[outside], "right") - 1
        cells = Cells(rows, columns[outside], stored[outside].astype(float))
    else:
        rows, columns = np.concatenate([np.zeros((2, 0), np.intp), *_dense_cells_beyond(values, low, high)], axis=1)
        cells = Cells(rows, columns, values[rows, columns].astype(float))
    return cells.where(np.isfinite(cells.values))


def _dense_cells_beyond(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> Iterable[np.ndarray]:
    # A DataFrame's values lie column by column, and are scanned several times faster that way.
    by_column = values.flags.f_contiguous and not values.flags.c_contiguous
    lines = values.T if by_column else values
    with np.errstate(over="ignore"):
        low, high = (bound.astype(np.result_type(values.dtype, np.float32)) for bound in (low, high))
    for part in row_blocks(lines):
        block, (below, above) = lines[part], ((low[part, None], high[part, None]) if by_column else (low, high))
        outside = block < below
        outside |= block > above
        if outside.any():
            line, place = np.divmod(np.flatnonzero(outside), block.shape[1])
            yield np.stack([place, line + part.start] if by_column else [line + part.start, place])


def _is_code(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Compare in single precision, so that a code is the same in files of either."""
    found = np.abs(values, dtype=np.result_type(values, np.float32)) >= 0.99 * np.abs(codes).min(initial=np.inf)
    with np.errstate(over="ignore"):
        found[found] = np.isin(values[found].astype(np.float32), codes.astype(np.float32)) & np.isfinite(values[found])
    return found


def _fences(sample: Matrix, ignored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's low and high fence, and its span."""
    first, last = np.zeros((2, sample.shape[1]))
    filled: np.ndarray | slice = slice(None)
    if sparse.issparse(sample):  # both quantiles of the other columns are zero
        filled = np.flatnonzero(np.bincount(sample.indices, minlength=sample.shape[1]) >= TAIL * sample.shape[0] / 2)
    ordered = sample[:, filled].toarray() if sparse.issparse(sample) else sample
    ordered = ordered.T.astype(np.result_type(sample.dtype, np.float32), order="C")
    ordered[_is_code(ordered, ignored) | np.isinf(ordered)] = np.nan
    ordered.sort()
    counts = ordered.shape[1] - np.isnan(ordered).sum(1)
    trimmed, lines = np.ceil(TAIL * counts).astype(int) * (counts >= FEWEST_SAMPLES), np.arange(len(ordered))
    first[filled], last[filled] = (np.nan_to_num(ordered[lines, place]) for place in (trimmed, counts - 1 - trimmed))
    # A value does harm by its size beside the whole view, so no span counts as less than the view's typical one.
    span, stored = last - first, sample.data if sparse.issparse(sample) else sample
    if np.count_nonzero(span) > len(span) / 2:
        typical = np.median(span[span > 0])
    else:
        sizes = np.abs(stored[(stored != 0) & np.isfinite(stored) & ~_is_code(stored, ignored)], dtype=float)
        typical = _typical_size(sizes) if len(sizes) else 1.0
    span = np.maximum(span, typical)
    # Too little is known of a column that is nearly all missing to call any of its values extreme.
    span[np.arange(len(span))[filled][counts < FEWEST_SAMPLES]] = np.inf
    return first - span, last + span, span


def _typical_size(sizes: np.ndarray) -> float:
    """Return the scale of a sparse view's values that are not zero.

    A few wrong cells may be most of them, so that of counts is their smallest, which is common. Continuous values come
    arbitrarily close to zero, where their smallest would make all the others look extreme.
    """
    smallest = np.quantile(sizes, 0.01, method="lower")
    return smallest if np.mean(sizes == smallest) >= TAIL else np.median(sizes)


def _spans_out(far: Cells, low: np.ndarray, high: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Return how many spans each cell lies beyond its column's nearer quantile."""
    return 1 + np.maximum(low[far.columns] - far.values, far.values - high[far.columns]) / span[far.columns]


def _codes(far: Cells, spans_out: np.ndarray, width: int) -> np.ndarray:
    """Return the values that are codes: customary or repeated ones, far out, that are no part of a heavy tail."""
    distinct, counts = np.unique(far.values, return_counts=True)
    is_nines = _is_code(distinct, NINES)
    is_customary = _is_code(distinct, CUSTOMARY)
    is_repeated = (counts >= 5) & (is_customary | ((distinct % 1 == 0) & ((distinct >= 99) | (distinct <= -9))))
    # Its neighbours are the other far values from half of it to twice it.
    first = distinct.searchsorted(np.minimum(distinct / 2, distinct * 2))
    last = distinct.searchsorted(np.maximum(distinct / 2, distinct * 2), "right")
    totals, neighbours = np.r_[0, counts.cumsum()], last - first - 1
    is_spike = (counts >= 10) & (counts * neighbours >= 8 * (totals[last] - totals[first] - counts))
    codes = []
    for place in np.flatnonzero((is_nines & is_spike) | ((is_nines | is_repeated) & (neighbours <= 3))):
        own = far.values == distinct[place]
        is_widespread = is_customary[place] or len(np.unique(far.columns[own])) >= min(3, width)
        if is_widespread and np.median(spans_out[own]) >= CODE_SPANS:
            codes.append(distinct[place])
    return np.array(codes)


def _in_outlying_row(far: Cells, most_far: float) -> np.ndarray:
    return np.bincount(far.rows)[far.rows] > most_far


def _end_of_tail(spans_out: np.ndarray) -> float:
    """Return how many spans out the tail ends. That of counts is heavy, but keeps thinning out, so it is kept whole."""
    starts = np.sort(np.r_[CODE_SPANS, spans_out[spans_out > CODE_SPANS]])
    further, much_further = (len(starts) - starts.searchsorted(starts * factor, "right") for factor in (1, FLAT_FACTOR))
    return float(starts[np.argmax(much_further >= FLAT_SHARE * further)])
