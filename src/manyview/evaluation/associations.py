"""Tests of association between each column of a matrix and one covariate. Each returns effects and p-values."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, stats

NEWTON_STEPS = 30
LARGEST_LOG_HAZARD = 10.0  # per standard deviation; the estimate is infinite if a column orders the events perfectly
RANKED_AT_ONCE = 2**20  # cells


def spearman(columns: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Spearman's correlation of each column with the numbers, and its two-sided p-value by the t test."""
    ranks, other = stats.zscore(stats.rankdata(columns, axis=0)), stats.zscore(stats.rankdata(numbers))
    rho, freedom = (other @ ranks / len(other)).clip(-1, 1), len(other) - 2
    t = rho * np.sqrt(freedom / np.maximum(1 - rho**2, 1e-300))
    return rho, 2 * stats.t.sf(np.abs(t), freedom)


def kruskal_wallis(columns: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of each column's rank variance that lies between classes 0, 1, ..., and its p-value."""
    ranks, sizes = stats.zscore(stats.rankdata(columns, axis=0)), np.bincount(classes)
    share = (np.square(_members(classes) @ ranks) / sizes[:, None]).sum(0) / len(classes)
    return share, stats.chi2.sf(share * (len(classes) - 1), len(sizes) - 1)


def cox(columns: np.ndarray, times: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a proportional hazards model to each column alone, with Efron's handling of ties.

    Args:
        columns: (samples, columns), none of which is constant.
        times: When each sample had the event, or was last seen without it.
        events: Whether it had the event.

    Returns:
        The hazard ratio per standard deviation of each column, and the p-value of the likelihood ratio test.
    """
    order = np.argsort(times)
    x, times, events = stats.zscore(columns[order], ddof=1), times[order], events[order].astype(bool)
    first_at_risk = np.searchsorted(times, times[events])
    _, starts, tie, sizes = np.unique(times[events], return_index=True, return_inverse=True, return_counts=True)
    gone = ((np.arange(len(tie)) - starts[tie]) / sizes[tie])[:, None]

    def at_risk(values: np.ndarray) -> np.ndarray:
        later = np.cumsum(values[::-1], axis=0)[::-1]
        return later[first_at_risk] - gone * np.add.reduceat(values[events], starts)[tie]

    def likelihood_and_step(beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = x * beta - (x * beta).max(0)
        total, first, second = (at_risk(np.exp(scores) * x**power) for power in range(3))
        mean = first / total
        step = (x[events] - mean).sum(0) / (second / total - mean**2).sum(0).clip(1e-12)
        return (scores[events] - np.log(total)).sum(0), step

    beta = np.zeros(x.shape[1])
    null, step = likelihood_and_step(beta)
    best = null
    for _ in range(NEWTON_STEPS):
        tried = (beta + step.clip(-2, 2)).clip(-LARGEST_LOG_HAZARD, LARGEST_LOG_HAZARD)
        with np.errstate(all="ignore"):  # a step that overflows is refused below
            value, following = likelihood_and_step(tried)
        is_better = np.isfinite(value) & (value >= best)
        beta, best = np.where(is_better, tried, beta), np.where(is_better, value, best)
        step = np.where(is_better, following, step.clip(-2, 2) / 2)
        if np.abs(step).max() < 1e-7:
            break
    return np.exp(beta), stats.chi2.sf(2 * (best - null), 1)


def rank_sums(values: np.ndarray | sparse.sparray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare each class with the rest in each column, by Wilcoxon's rank-sum test with a correction for ties.

    Args:
        values: (samples, columns). A NaN is left out of its column's tests, and sparse values stay sparse.
        classes: Each sample's class, numbered from 0.

    Returns:
        The area under the ROC curve and the two-sided p-value, each (classes, columns). Both are NaN where a column
        is constant, or has no values on one side.
    """
    members, areas, p_values = _members(classes), [], []
    for block in _column_blocks(values):
        ranks, gaps = _ranks_from_zero(block)
        inside = members.sum(1)[:, None] - (members @ gaps).toarray()
        count, sums = inside.sum(0), (members @ ranks).toarray()
        pairs = inside * (count - inside)
        with np.errstate(all="ignore"):
            mean = sums.sum(0) / count
            excess = sums - inside * mean
            variance = pairs * (ranks.power(2).sum(0) - count * mean**2) / (count * (count - 1))
            areas.append(np.where(variance > 1e-9, 0.5 + excess / pairs, np.nan))
            p_values.append(np.where(variance > 1e-9, 2 * stats.norm.sf(np.abs(excess) / np.sqrt(variance)), np.nan))
    return np.hstack(areas), np.hstack(p_values)


def adjusted(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's adjusted p-values. A NaN stands for no test, and stays."""
    result, tested = np.full(p_values.shape, np.nan), ~np.isnan(p_values)
    result[tested] = stats.false_discovery_control(p_values[tested])
    return result


def _members(classes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(classes)), (classes, np.arange(len(classes)))))


def _column_blocks(values: np.ndarray | sparse.sparray) -> Iterator[sparse.csc_array]:
    values = sparse.csc_array(values) if sparse.issparse(values) else values
    width = max(1, RANKED_AT_ONCE * values.shape[1] // max(1, values.size))  # a sparse size counts stored cells
    for start in range(0, values.shape[1], width):
        block = sparse.csc_array(values[:, start : start + width], dtype=float, copy=True)
        block.sum_duplicates()
        block.eliminate_zeros()
        yield block


def _ranks_from_zero(block: sparse.csc_array) -> tuple[sparse.csc_array, sparse.csc_array]:
    """Return each cell's rank in its column less the rank of that column's zeros, and which cells are NaN."""
    ranks, gaps = np.zeros(block.nnz), np.isnan(block.data)
    for start, end in zip(block.indptr[:-1], block.indptr[1:], strict=True):
        places = start + np.flatnonzero(~gaps[start:end])
        cells, zeros = block.data[places], block.shape[0] - (end - start)
        _, level, ties = np.unique(cells, return_inverse=True, return_counts=True)
        among_stored = (np.cumsum(ties) - ties / 2)[level]
        ranks[places] = among_stored - (cells < 0).sum() + np.sign(cells) * zeros / 2
    ranked, missing = (
        sparse.csc_array((data, block.indices, block.indptr), block.shape) for data in (ranks, 1.0 * gaps)
    )
    return ranked, missing
