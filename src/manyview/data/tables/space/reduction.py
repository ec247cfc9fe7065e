"""One view's way from its own units to its leading principal coordinates."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from manyview.core.errors import InputError
from manyview.core.memory import require_memory
from manyview.core.products import product
from manyview.data.tables.samples import Tables
from manyview.data.tables.settings import Scaling
from manyview.data.tables.space.centred import Centred, centre, row_blocks
from manyview.io.tables.table import Content, Matrix, Table

BAG_DENSITY = 0.25  # non-negative views with fewer non-zero cells are weighted like word counts
BAG_COLUMNS = 200  # ... unless narrow: in a panel of mutations, a row's total is itself a signal
SKEWED = 0.3  # non-negative views whose typical column is more skewed are taken by their square roots
COLUMN_CAP = 8.0  # no column may spread more than this many times the typical one
MOST_BASIS_CELLS = 10**8
PROBE_CELLS = 2**19


def _empty() -> np.ndarray:
    return np.zeros(0)


@dataclass
class Reduction:
    """coordinates = (reshape(values) - mean) @ basis / unit, with a gap counted as its column's mean."""

    root: bool = False
    unit: float = 1.0
    centred: bool = True  # if not, the mean only fills gaps
    evened: bool = False  # whether columns that spread far more than the others are scaled down
    rarity: np.ndarray = field(default_factory=_empty)  # tf-idf weights, for a bag of counts
    least_spreads: np.ndarray = field(default_factory=_empty)  # for each column, if each is standardised
    mean: np.ndarray = field(default_factory=_empty)
    basis: np.ndarray = field(default_factory=_empty)

    @classmethod
    def fit(cls, table: Table, scaling: Scaling, rank: int | None, seed: int) -> Self:
        """Without a `rank`, nothing is cut: a view keeps its columns, or its rows' span if that is smaller."""
        if table.content == Content.FEATURES and scaling == "auto":
            scaling = "plain"  # a pretrained model has scaled them already, and indicators need no scaling
        values, self = table.values, cls(evened=scaling == "auto")
        if rank is None and values.shape[1] * min(values.shape) > MOST_BASIS_CELLS:
            raise InputError(f"{table.origin}: is too large to keep all its axes. Set data.rank, to 256 for example.")
        # A centred copy, and the axes twice over while they are found.
        cells = values.size + 2 * values.shape[1] * min(rank or math.inf, *values.shape)
        require_memory(4 * cells, f"{table.origin}: finding its principal axes", "Fit on fewer rows or columns.")
        if scaling == "auto":
            values = self._choose_reshaping(values, table.content)
        centred = centre(values, self.reshape)
        if not np.isfinite(centred.mean).all():
            raise infinite_value(table)
        squares = centred.squares()
        if not squares.max() > 1e-12 * values.shape[0]:
            raise InputError(f"{table.origin}: no column varies between its {values.shape[0]} samples. Leave it out.")
        self.mean, self.unit = centred.mean, centred.unit
        weights = self.column_weights(squares, values.shape[0], self.unit)
        if scaling == "none":
            _undo_centring(centred)
            self.centred, weights = False, np.full_like(weights, self.unit)
        centred.reweight(weights)
        if rank is None and values.shape[1] <= values.shape[0]:
            self.basis = np.diag(weights.astype(np.float32))
        else:
            # In rows, as it is saved: another layout would round products differently.
            self.basis = np.ascontiguousarray(centred.principal_axes(rank or values.shape[0], seed))
            self.basis *= weights[:, None].astype(np.float32)
        return self

    def _choose_reshaping(self, values: Matrix, content: Content) -> Matrix:
        if content in (Content.MIXED_UNITS, Content.STANDARDISED):
            # Standardised by its own spread, the indicator of a rare level would have a huge value.
            self.least_spreads = np.where((np.isin(values, (0, 1)) | np.isnan(values)).all(0), 0.5, 0)
            return values
        if sparse.issparse(values):
            stored, density = values.data, values.count_nonzero() / np.prod(values.shape, dtype=float)
        else:
            stored = values[:: max(1, values.size // PROBE_CELLS // 8)]
            density = np.count_nonzero(np.nan_to_num(stored)) / max(1, np.isfinite(stored).sum())
        if (stored < 0).any():
            return values
        if content != Content.COUNTS and (density >= BAG_DENSITY or values.shape[1] < BAG_COLUMNS):
            self.root = _typical_skew(values) > SKEWED
            return values
        values = sparse.csr_array(values)
        holders = np.bincount(values.indices[values.data > 0], minlength=values.shape[1])
        self.root, self.rarity = True, np.log1p(values.shape[0] / np.maximum(holders, 1)) * (holders > 0)
        return values

    def column_weights(self, squares: np.ndarray, samples: int, unit: float) -> np.ndarray:
        """Return the weights that give the view a total variance of one, from the sums of squares in `unit`."""
        weights = (squares > 0).astype(float)
        if len(self.rarity):
            weights *= self.rarity
        elif len(self.least_spreads):
            weights /= np.sqrt(np.maximum(squares, samples * (self.least_spreads / unit) ** 2)).clip(1e-30)
        elif self.evened:
            limit = COLUMN_CAP**2 * np.median(squares[squares > 0])
            weights *= np.sqrt(limit / np.maximum(squares, limit))
        return weights / np.sqrt(squares @ weights**2 / samples)

    def describe(self) -> str:
        """Return a few words on how the view is normalised."""
        if len(self.rarity) or len(self.least_spreads):
            return "tf-idf" if len(self.rarity) else "each column standardised"
        return "square roots" if self.root else "scaled as a whole" if self.centred else "none"

    def reshape(self, values: Matrix) -> Matrix:
        """Square roots for counts, and for a bag also rows of unit weighted length."""
        if not self.root:
            return values
        if sparse.issparse(values):
            values = sparse.csr_array((_signed_root(values.data), values.indices, values.indptr), values.shape)
            cells = values.data
        else:
            values = cells = _signed_root(values)
        if not len(self.rarity):
            return values
        cells[np.isnan(cells)] = 0  # in a bag, a count that is not given is none
        lengths = np.sqrt((values * values) @ self.rarity**2)
        lengths[lengths == 0] = 1
        cells /= np.repeat(lengths, np.diff(values.indptr)) if sparse.issparse(values) else lengths[:, None]
        return values

    def project(self, table: Table, matrix: np.ndarray) -> np.ndarray:
        """The table's rows times `matrix`, which is `basis` or a product that starts with it."""
        values = table.values
        exact = values.dtype.itemsize > 4 and not sparse.issparse(values)
        matrix = matrix.astype(np.float64 if exact else np.float32, copy=False)
        offset = (self.centred * self.mean @ matrix).astype(matrix.dtype)
        result = np.empty((values.shape[0], matrix.shape[1]), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            for rows in (
                [slice(None)] if sparse.issparse(values) else row_blocks(values, 4096 if not self.root else 256)
            ):
                block = self.reshape(values[rows] if result[rows].size < result.size else values)
                part = product(block, matrix)
                # A gap shows in the product, which is far cheaper to search than the block.
                if (gappy := np.flatnonzero(~np.isfinite(part[:, 0]))).size:
                    part[gappy] = product(self._fill(block[gappy]), matrix)
                    if not np.isfinite(part[gappy]).all():
                        raise infinite_value(table)
                part -= offset
                np.multiply(part, 1 / self.unit, out=result[rows], casting="same_kind")
        return result

    def _fill(self, block: Matrix) -> Matrix:
        if not sparse.issparse(block):
            return np.where(np.isnan(block), self.mean, block)
        block.data = np.where(np.isnan(block.data), self.mean[block.indices], block.data)
        return block


def coordinates_of(
    samples: Tables, names: list[str], reductions: list[Reduction], index: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Some samples' coordinates in each view, zero where they lack it, and (views, samples) which they have."""
    coordinates = [np.zeros((len(index), reduction.basis.shape[1]), np.float32) for reduction in reductions]
    present = np.zeros((len(names), len(index)), bool)
    for number, (name, reduction) in enumerate(zip(names, reductions, strict=True)):
        if name in samples.tables:
            table, rows = samples.tables[name], samples.rows[name][index]
            present[number] = rows >= 0
            rows = rows[rows >= 0]
            if 2 * len(rows) > table.shape[0]:  # cheaper than copying the rows out
                found = reduction.project(table, reduction.basis)[rows]
            else:
                found = reduction.project(table.take_rows(rows), reduction.basis)
            coordinates[number][present[number]] = found
    return coordinates, present


def _signed_root(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.result_type(values, np.float32), copy=False)
    if np.fmin.reduce(values, axis=None, initial=0) < 0:
        return np.copysign(np.sqrt(np.abs(values)), values)
    return np.sqrt(values)


def _typical_skew(values: Matrix) -> float:
    rows = max(1, values.shape[0] // 2048)
    columns = max(1, values.shape[0] // rows * values.shape[1] // PROBE_CELLS)
    probe = values[::rows][:, ::columns]
    deviations = centre(probe.toarray() if sparse.issparse(probe) else probe).matrix.astype(float)
    variances, third = (deviations**2).mean(0), (deviations**2 * deviations).mean(0)
    varies = variances > 0
    return float(np.median(third[varies] / variances[varies] ** 1.5)) if varies.any() else 0.0


def _undo_centring(centred: Centred) -> None:
    if sparse.issparse(centred.matrix):
        centred.offset[:] = 0
    else:
        centred.matrix += (centred.mean / centred.unit).astype(np.float32)


def infinite_value(table: Table) -> InputError:
    values = table.values
    if sparse.issparse(values):
        cells = values.tocoo()
        worst = np.nanargmax(np.abs(cells.data))
        row, column = cells.row[worst], cells.col[worst]
    else:
        row, column = np.unravel_index(np.nanargmax(np.abs(values)), values.shape)
    return InputError(
        f"{table.place(int(row), int(column))}: {values[row, column]} is infinite or too large. "
        "Replace it with a number, or leave the cell empty."
    )
