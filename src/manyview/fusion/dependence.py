"""Tests of dependence, between two views and among one view's columns. None of them uses labels."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manyview.core.neighbours import lengths_of

FEWEST_SAMPLES = 20  # with fewer, nothing is tested
TESTED_AXES = 32  # later axes hold mostly noise, which would cost the test its power
TESTED_ROWS, TESTED_COLUMNS, PERMUTATIONS = 512, 256, 16


def typical(variances: np.ndarray) -> float:
    """Return the variance of the directions that hold most of it."""
    return float(variances @ variances / max(variances.sum(), 1e-30))


class Dependence(NamedTuple):
    """Two symmetric matrices with a row for each view. They are NaN where too few samples have both views.

    Attributes:
        similarity: The centred kernel alignment (CKA) of the two views: 0 by chance, and 1 for a copy.
        evidence: How many standard deviations the alignment of their leading axes lies above chance.
    """

    similarity: np.ndarray
    evidence: np.ndarray


def between_views(views: list[np.ndarray], present: np.ndarray) -> Dependence:
    """Compare every pair of views on the samples that have both.

    Args:
        views: Each view's principal coordinates, (samples, axes).
        present: Which samples have each view, (views, samples).

    Returns:
        The similarity of each pair, and the evidence that it is more than chance.
    """
    similarity, evidence = np.full((2, len(views), len(views)), np.nan)
    kernels: dict[tuple[int, bytes], tuple[_Kernel, _Kernel]] = {}
    for pair in combinations(range(len(views)), 2):
        if (rows := present[list(pair)].all(0)).sum() < FEWEST_SAMPLES:
            continue
        for view in pair:
            if (view, rows.tobytes()) not in kernels:
                kernels[view, rows.tobytes()] = _Kernel(views[view][rows]), _Kernel(views[view][rows, :TESTED_AXES])
        (first, first_leading), (second, second_leading) = (kernels[view, rows.tobytes()] for view in pair)
        similarity[pair] = similarity[pair[::-1]] = first.alignment(second)
        evidence[pair] = evidence[pair[::-1]] = first_leading.evidence(second_leading)
    return Dependence(similarity, evidence)


class _Kernel:
    """The centred linear kernel of some rows. It is kept as its factor, so no samples-by-samples matrix is built."""

    def __init__(self, coordinates: np.ndarray) -> None:
        rows = coordinates - coordinates.mean(0)
        # The spectrum is flattened and long rows are shortened, or one strong direction or outlier would decide.
        rows /= np.sqrt(rows.var(0) + typical(rows.var(0))).clip(1e-15)
        lengths = lengths_of(rows)
        rows /= np.maximum(lengths, lengths.mean())[:, None]
        self.factor = rows - rows.mean(0)
        self.diagonal = np.square(self.factor).sum(1, dtype=float)
        self.size = max(self._product(self), 1e-30) ** 0.5

    def _product(self, other: "_Kernel") -> float:
        """Return a multiple of the unbiased Hilbert-Schmidt independence criterion, which leaves out the diagonals."""
        count, mine, theirs = len(self.diagonal), self.diagonal, other.diagonal
        whole = np.square(self.factor.T @ other.factor).sum(dtype=float)
        return whole - count / (count - 2) * mine @ theirs + mine.sum() * theirs.sum() / (count - 1) / (count - 2)

    def alignment(self, other: "_Kernel") -> float:
        return self._product(other) / (self.size * other.size)

    def evidence(self, other: "_Kernel") -> float:
        """Return the alignment as a standard normal score.

        By chance it is distributed about as a chi-squared variable, which is far from normal for narrow views. So its
        degrees of freedom are matched to the kernels' third moments, and the Wilson-Hilferty cube root is taken.
        """
        count, skew = len(self.diagonal), 1.0
        for factor in (self.factor, other.factor):
            gram = (factor.T @ factor).astype(float)
            skew *= np.sum(gram @ gram * gram) / max(np.sum(gram * gram), 1e-30) ** 1.5
        spread = max(skew, 1e-6) * 2**0.5 / 3
        standardised = self.alignment(other) * (count * (count - 3) / 2) ** 0.5
        return float((np.cbrt(1 + 3 * spread * standardised) - 1) / spread + spread)


def among_columns(values: np.ndarray | sparse.csr_array) -> float:
    """Measure how far a view's columns are correlated, beyond the same columns permuted one by one.

    Only positive correlations count, because the indicators of one category are always correlated negatively.
    Magnitudes are tested too, because the columns of principal components are uncorrelated but seldom independent.

    Args:
        values: Samples by columns, with NaN for a missing value.

    Returns:
        The excess, in standard deviations of the permuted tables.
    """
    generator = np.random.default_rng(0)
    values = values[np.sort(generator.permutation(values.shape[0])[:TESTED_ROWS])]
    sizes = (values != 0).sum(0) if sparse.issparse(values) else np.nan_to_num(values).std(0, dtype=float)
    values = values[:, np.argsort(-sizes, kind="stable")[:TESTED_COLUMNS]]
    table = np.ma.masked_invalid((values.toarray() if sparse.issparse(values) else values).T.astype(float))
    return max(_excess_correlation(own, generator) for own in (table, abs(table)))


def _excess_correlation(table: np.ma.MaskedArray, generator: np.random.Generator) -> float:
    columns = (table - table.mean(1, keepdims=True)).filled(0)
    columns = (columns / lengths_of(columns)[:, None]).astype(np.float32)

    def correlation(columns: np.ndarray) -> float:
        return float(np.square(np.triu(columns @ columns.T, 1).clip(0)).sum())

    chance = [correlation(generator.permuted(columns, axis=1)) for _ in range(PERMUTATIONS)]
    # A single pair of columns varies by about 1 / samples, which a few permutations may underestimate.
    return float((correlation(columns) - np.mean(chance)) / max(np.std(chance), 2 / columns.shape[1]))
