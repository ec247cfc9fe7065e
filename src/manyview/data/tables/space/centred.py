"""A centred float32 copy of a matrix, in which sparse data stays sparse, and its principal axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
from scipy import sparse

from manyview.core.algebra import leading_eigenvectors
from manyview.core.products import product
from manyview.io.tables.table import Matrix

BLOCK_CELLS = 2**18
EXACT_UP_TO = 1200  # rows or columns; past both, the axes come from subspace iteration
ITERATIONS = 4


def row_blocks(values: Matrix, fewest_rows: int = 1) -> Iterator[slice]:
    """Slices of rows that fit in the cache."""
    size = max(fewest_rows, BLOCK_CELLS // values.shape[1])
    return (slice(start, start + size) for start in range(0, values.shape[0], size))


def sampled_rows(values: Matrix, count: int) -> Matrix:
    """Return up to `count` rows, chosen at random but always the same."""
    if values.shape[0] <= count:
        return values
    return values[np.sort(np.random.default_rng(0).choice(values.shape[0], count, replace=False))]


@dataclass
class Centred:
    """Stands for `matrix - offset`, which is (values - mean) / unit with gaps at zero."""

    matrix: Matrix
    offset: np.ndarray  # zero for dense data, from which it is already subtracted
    mean: np.ndarray
    unit: float
    counts: np.ndarray  # of each column's cells that are not gaps

    def squares(self) -> np.ndarray:
        """Each column's sum of squares."""
        if not sparse.issparse(self.matrix):
            blocks = (self.matrix[rows] for rows in row_blocks(self.matrix))
            return sum((np.einsum("ij,ij->j", block, block) for block in blocks), np.zeros(len(self.mean)))
        columns, width = self.matrix.indices, len(self.mean)
        stored = np.bincount(columns, (self.matrix.data - self.offset[columns]) ** 2, width)
        return stored + (self.matrix.shape[0] - np.bincount(columns, minlength=width)) * self.offset**2

    def reweight(self, weights: np.ndarray) -> None:
        weights = weights.astype(np.float32)
        self.offset *= weights
        if sparse.issparse(self.matrix):
            self.matrix.data *= weights[self.matrix.indices]
        else:
            self.matrix *= weights

    def times(self, right: np.ndarray) -> np.ndarray:
        return product(self.matrix, right) - self.offset @ right

    def transposed_times(self, right: np.ndarray) -> np.ndarray:
        result = product(self.matrix.T, right)
        if self.offset.any():
            torch.from_numpy(result).addr_(torch.from_numpy(self.offset), torch.from_numpy(right.sum(0)), alpha=-1)
        return result

    def principal_axes(self, rank: int, seed: int = 0) -> np.ndarray:
        """Up to `rank` orthonormal columns, by falling variance. It works on the shorter side only."""
        wide = self.matrix.shape[1] > self.matrix.shape[0]
        side = min(self.matrix.shape)
        if side <= max(EXACT_UP_TO, 4 * rank):
            energies, vectors = leading_eigenvectors(self._gram(wide), rank)
        else:
            forth, back = (self.transposed_times, self.times) if wide else (self.times, self.transposed_times)
            span = np.random.default_rng(seed).standard_normal((side, rank + 16), np.float32)
            for _ in range(ITERATIONS):
                span = scipy.linalg.qr(back(forth(span)), mode="economic", check_finite=False)[0]
            image = forth(span)
            energies, vectors = leading_eigenvectors(image.T @ image, rank)
            vectors = span @ vectors
        return self.transposed_times(vectors / np.sqrt(energies)) if wide else vectors

    def _gram(self, wide: bool) -> np.ndarray:
        gram = self.matrix @ self.matrix.T if wide else self.matrix.T @ self.matrix
        if not sparse.issparse(gram):
            return gram
        if not wide:
            return gram.toarray() - self.matrix.shape[0] * np.outer(self.offset, self.offset)
        overlap = self.matrix @ self.offset
        return gram.toarray() - overlap - overlap[:, None] + self.offset @ self.offset


def centre(values: Matrix, reshape: Callable[[Matrix], Matrix] = lambda block: block) -> Centred:
    """Centre `reshape(values)`, where `reshape` treats each row alone. Infinite values give NaN means."""
    with np.errstate(invalid="ignore"):
        return _centre_sparse(reshape(values)) if sparse.issparse(values) else _centre_dense(values, reshape)


def _centre_dense(values: np.ndarray, reshape: Callable[[Matrix], Matrix]) -> Centred:
    # A rough centre and unit come first, so that float32 loses nothing to a large offset or odd units.
    sample = np.asarray(reshape(values[:: max(1, len(values) // 64)]), np.result_type(values, np.float32))
    origin = np.nan_to_num(np.fmax.reduce(sample))
    unit = float(np.nan_to_num(np.fmax.reduce(origin - sample, axis=None))) or 1.0
    matrix = np.empty(values.shape, np.float32)
    totals, counts = np.zeros(values.shape[1]), np.full(values.shape[1], len(values))
    for rows in row_blocks(values):
        block = np.multiply(reshape(values[rows]) - origin, 1 / unit, out=matrix[rows], casting="same_kind")
        sums = np.ones(len(block), np.float32) @ block
        if np.isnan(sums).any():
            sums = np.nansum(block, axis=0)
            counts -= np.isnan(block).sum(0)
        totals += sums
    shift = (totals / np.maximum(counts, 1)).astype(np.float32)
    matrix -= shift
    if (counts < len(values)).any():
        np.nan_to_num(matrix, copy=False)
    return Centred(matrix, np.zeros_like(shift), origin + shift.astype(float) * unit, unit, counts)


def _centre_sparse(values: Matrix) -> Centred:
    matrix = sparse.csr_array(values, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    gaps, width = np.isnan(matrix.data), matrix.shape[1]
    counts = matrix.shape[0] - np.bincount(matrix.indices[gaps], minlength=width)
    mean = np.bincount(matrix.indices, np.where(gaps, 0, matrix.data), width) / np.maximum(counts, 1)
    matrix.data[gaps] = mean[matrix.indices[gaps]]
    unit = float(np.abs(matrix.data).max(initial=0)) or 1.0
    return Centred((matrix / unit).astype(np.float32), (mean / unit).astype(np.float32), mean, unit, counts)
