"""Finding a column of the features that is a copy of the labels."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.io.tables.table import Matrix
from manyview.views.featuriser import TABULAR

if TYPE_CHECKING:
    from manyview.data.tables.samples import Tables

COMPARED_ROWS, COMPARED_COLUMNS = 512, 2048  # with the labels, at a time
MANY_AMOUNTS = 20  # with fewer, a strong feature may be in their order without being a copy of them
LEAST_EVIDENCE = 7.0  # in nats, beyond what trying so many columns explains
NEAR_COPY = 0.97  # the share of rows that agree in a copy with a few corrections or missing-value codes
MOST_SWAPPED = 0.01  # of the rows, with another class's value; with more, the column may just be a strong marker


def feature_like(samples: "Tables", labels: np.ndarray, are_amounts: bool) -> str | None:
    """Implement `Samples.feature_like`."""
    schema = samples.schema
    for name, table in samples.tables.items():
        if not TABULAR.issuperset(schema.types_of(name)):
            continue  # a word or a substructure that marks a class is a finding, and no copy of the labels
        rows = np.flatnonzero((samples.rows[name] >= 0) & pd.notna(labels))
        rows = np.random.default_rng(0).permutation(rows)
        # The labels take turns, so that a rare class is among the rows too.
        turns = pd.Series(rows).groupby(labels[rows]).cumcount()
        rows = rows[np.argsort(turns.to_numpy(), kind="stable")[:COMPARED_ROWS]]
        if len(rows) < 3:
            continue
        keys = pd.to_numeric(labels[rows], errors="coerce") if are_amounts else pd.factorize(labels[rows])[0]
        order = np.argsort(keys, kind="stable")
        values, keys = table.values[samples.rows[name][rows[order]]], keys[order]
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        if (column := _recoding(values, starts, are_amounts)) is not None:
            return f"column {column + 1 if table.columns is None else table.columns[column]!r} of {table.origin}"
    return None


def _recoding(values: Matrix, starts: np.ndarray, are_amounts: bool) -> int | None:
    """Return a column that holds the labels in any coding, or the first of several that hold them one-hot.

    The rows are sorted by label, and each label's rows begin at one of the `starts`. Amounts must keep their order.
    """
    sizes, indicators = np.diff(np.r_[starts, values.shape[0]]), dict[int, int]()
    needed = LEAST_EVIDENCE + np.log(values.shape[1])
    for first in range(0, values.shape[1], COMPARED_COLUMNS):
        block = values[:, first : first + COMPARED_COLUMNS]
        block = (block.toarray() if sparse.issparse(block) else block).astype(float)
        if (near := (_near_order if are_amounts else _near_classes)(block, sizes, needed)) is not None:
            return first + near
        least, most = np.fmin.reduceat(block, starts), np.fmax.reduceat(block, starts)  # for each label
        is_candidate = ~(most > least).any(0)
        if are_amounts:  # which may have been rounded, so that one amount has several values in the column
            is_candidate = (is_candidate | (len(starts) >= MANY_AMOUNTS)) & (
                _rises(least, most) | _rises(-most, -least)
            )
        for column in np.flatnonzero(is_candidate & (np.fmin.reduce(least) < np.fmax.reduce(most))).tolist():
            counts = np.add.reduceat(~np.isnan(block[:, column]), starts, dtype=int)
            own, counts = least[counts > 0, column], counts[counts > 0]
            values_counts = np.bincount(np.unique(own, return_inverse=True)[1], counts)
            is_recoding = (are_amounts or len(values_counts) == len(counts)) and counts.sum() > sizes.sum() / 2
            if is_recoding and _evidence(values_counts, are_amounts) > needed:
                return first + column
            if len(own) == len(sizes) and np.count_nonzero(own) == 1:
                indicators[int(np.flatnonzero(own)[0])] = first + column
    is_one_hot = len(indicators) >= max(2, len(sizes) - 1) and _evidence(sizes, False) > needed * len(indicators)
    return min(indicators.values()) if is_one_hot else None


def _near_classes(block: np.ndarray, sizes: np.ndarray, needed: float) -> int | None:
    """Return a column that has a value of its own for each class, but for a few rows."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    # Among thousands of columns, few change as seldom as the classes do and are not nearly constant.
    known = ~np.isnan(block)
    changes = ((block[1:] != block[:-1]) & known[1:] & known[:-1]).sum(0)
    is_steady = changes <= len(sizes) + 2 * (1 - NEAR_COPY) * len(block)
    is_varied = np.minimum(*((side & known).sum(0) for side in (block == 0, block != 0))) >= 0.8 * sizes.min()
    for column in np.flatnonzero(is_steady & (is_varied | (block != 0).all(0))).tolist():
        rows = known[:, column]
        values, numbers = np.unique(block[rows, column], return_inverse=True)
        table = np.zeros((len(sizes), len(values) + 1), int)
        np.add.at(table, (classes[rows], numbers), 1)
        agreeing, wrong = table.max(1), rows.sum() - table.max(1).sum()
        is_one_to_one = len(set(table.argmax(1))) == len(sizes) and (agreeing > 0.8 * table.sum(1)).all()
        swapped = table[:, np.unique(table.argmax(1))].sum() - agreeing.sum()
        is_near = wrong <= (1 - NEAR_COPY) * rows.sum() and swapped <= MOST_SWAPPED * rows.sum() and rows.mean() > 0.5
        if is_one_to_one and is_near and _evidence(agreeing, False) > needed + wrong * np.log(len(block)):
            return column
    return None


def _near_order(block: np.ndarray, sizes: np.ndarray, needed: float) -> int | None:
    """Return a column that steps the same way from nearly each of many amounts to the next."""
    steps = np.diff(block[sizes.cumsum() - 1], axis=0)
    rises, falls = (steps > 0).sum(0), (steps < 0).sum(0)
    # A wrong cell spoils one step, and chance would get half of them right.
    is_copy = (np.maximum(rises, falls) >= NEAR_COPY * (rises + falls)) & (
        rises + falls > max(MANY_AMOUNTS, 2 * needed)
    )
    return int(is_copy.argmax()) if is_copy.any() else None


def _rises(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Whether, in each column, no label's values lie below those of an earlier label."""
    return np.logical_not((least[1:] < np.fmax.accumulate(most)[:-1]).any(0))


def _evidence(counts: np.ndarray, is_ordered: bool) -> float:
    """Return about minus the log of the chance that an unrelated column would sort the rows into sets of these sizes.

    Unless the sets must also be in order, the first row of each shows nothing.
    """
    return float((counts - (not is_ordered)) @ np.log(counts.sum() / counts))
