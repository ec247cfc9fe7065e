"""Recognising rows and labels by their values: repeats, near repeats, and a label among the features."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError
from manyview.data.tables.inputs.table import Matrix
from manyview.data.tables.space.centred import row_blocks, sampled_rows
from manyview.data.tables.space.extremes import Screen
from manyview.data.tables.space.products import blas_threads_for
from manyview.data.tables.space.reduction import Reduction

if TYPE_CHECKING:
    from manyview.data.tables.reading import Tables

PROFILE_AXES, PROFILE_ROWS = 32, 512
SINGLE_VIEWS_UP_TO = 5000  # samples; among more, replicates are sought in the joined views only
COMPARED_ROWS, COMPARED_COLUMNS = 512, 2048  # with the labels, at a time
SUMMARY_COLUMNS, SUMMARY_STEP = 1024, 0.004
MANY_AMOUNTS = 20  # with fewer, a strong feature may be in their order without being a copy of them
LEAST_EVIDENCE = 7.0  # in nats, beyond what trying so many columns explains


def checksums(samples: "Tables") -> list[np.ndarray]:
    """Implement `Samples.checksums`, with one part for each view.

    A row is known by its values, and by its id together with a coarse summary of them, which survives rounding.
    """
    is_distinctive, views = _is_distinctive(samples), []
    if needs_ids := not (is_distinctive and samples.numbered):
        ids = pd.util.hash_array(np.array(list(map(str, samples.ids)), object), categorize=False).view(np.int64)
        ids = ids + len(ids) * samples.numbered  # a row number says more in a set of the same size
    for name, table in samples.tables.items():
        rows, ways = samples.rows[name], []
        if is_distinctive:
            ways.append(_row_checksums(table.values)[rows])
        if needs_ids:
            ways += [ids + summary[rows] for summary in _summaries(table.values)]
        views.append(np.where(rows < 0, 0, ways))
    return list(np.stack(views, axis=2))


def _multipliers(count: int) -> np.ndarray:
    """Return odd numbers that look random. They are saved with runs, so they must not depend on NumPy's generators."""
    numbers = np.arange(1, count + 1, dtype=np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F):
        numbers *= np.uint64(factor)
        numbers ^= numbers >> np.uint64(32)
    return (numbers | np.uint64(1)).view(np.int64)


def _bits(values: np.ndarray) -> np.ndarray:
    """Return the bits of each value in single precision, in which a number is the same in any file."""
    with np.errstate(over="ignore"):
        single = np.add(values, 0, dtype=np.float32, casting="unsafe")  # which turns -0 into 0
    single[np.isnan(single)] = np.nan
    return single.view(np.int32).astype(np.int64)


def _row_checksums(values: Matrix) -> np.ndarray:
    """Return a weighted sum of each row's bits. Zeros add nothing to it, so sparse and dense copies agree."""
    multipliers = _multipliers(values.shape[1])
    if sparse.issparse(values):
        sums = sparse.csr_array((_bits(values.data), values.indices, values.indptr), values.shape) @ multipliers
    else:
        sums = np.concatenate([multipliers[:0], *(_bits(values[rows]) @ multipliers for rows in row_blocks(values))])
    return np.append(sums + multipliers[-1], 0)  # the last serves the row number -1


def _summaries(values: Matrix) -> list[np.ndarray]:
    """Return each row's cosine with one fixed direction, as its place on each of two coarse grids.

    Saving with fewer digits may carry a cosine across a line of one grid, but not of both.
    """
    first = values[:, :SUMMARY_COLUMNS].astype(np.float32)
    np.nan_to_num(first.data if sparse.issparse(first) else first, copy=False)
    direction = (_multipliers(first.shape[1]) / 2.0**63).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.append(np.nan_to_num(first @ direction / np.sqrt(1 + (first * first).sum(1))) / SUMMARY_STEP, 0)
    salts = _multipliers(values.shape[1] + 2)[-2:]
    return [(2 * np.floor(steps + grid / 2).astype(np.int64) + 1) * salts[grid] for grid in (0, 1)]


def _is_distinctive(samples: "Tables") -> bool:
    """Whether equal rows show a repeat. With only a few categories, different samples have equal rows by chance."""
    chance = float(len(samples.ids))
    for table in samples.tables.values():
        if table.shape[1] > 256:
            return True
        probe = sampled_rows(table.values, 256)
        for column in (probe.toarray() if sparse.issparse(probe) else probe).T if probe.shape[0] > 1 else ():
            counts = np.unique(column, return_counts=True)[1]
            if (chance := chance * int(counts @ (counts - 1)) / (len(column) * (len(column) - 1))) < 0.01:
                return True
    return len(samples.ids) < 2


def profiles(parts: Sequence["Tables"]) -> Iterator[np.ndarray]:
    """Implement `Samples.profiles`: each measured view's principal coordinates, and all the views' side by side."""
    first, views = parts[0], []
    for name, table in first.tables.items():
        if table.shape[0] < 2 or any(name not in part.tables for part in parts):
            continue
        with blas_threads_for([table.values]):
            screen = Screen.fit(sample := sampled_rows(table.values, PROFILE_ROWS))
            try:
                reduction = Reduction.fit(table.with_values(screen.apply(sample).values), "auto", PROFILE_AXES, seed=0)
            except InputError:  # nothing varies
                continue
            views.append(np.vstack([_coordinates(part, name, screen, reduction) for part in parts]))
        # One subject's samples may have just one assay in common. Equal categories or sparse counts prove nothing.
        is_measured = not sparse.issparse(sample) and len(np.unique(sample[:32, :64])) > 128
        if is_measured and views[-1].shape[1] >= 8 and len(views[-1]) <= SINGLE_VIEWS_UP_TO:
            yield views[-1]
    if views and _is_distinctive(first):
        yield np.nan_to_num(np.hstack(views))


def _coordinates(samples: "Tables", name: str, screen: Screen, reduction: Reduction) -> np.ndarray:
    """Return a row for each sample, of NaN if it lacks the view."""
    table = samples.tables[name]
    found = reduction.project(table.with_values(screen.apply(table.values).values), reduction.basis)
    return np.vstack([found, np.full(found.shape[1], np.nan, np.float32)])[samples.rows[name]]


def feature_like(samples: "Tables", labels: np.ndarray, are_amounts: bool) -> str | None:
    """Implement `Samples.feature_like`."""
    for name, table in samples.tables.items():
        rows = np.flatnonzero((samples.rows[name] >= 0) & pd.notna(labels))
        rows = rows[np.random.default_rng(0).permutation(len(rows))[:COMPARED_ROWS]]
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


def _rises(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Whether, in each column, no label's values lie below those of an earlier label."""
    return np.logical_not((least[1:] < np.fmax.accumulate(most)[:-1]).any(0))


def _evidence(counts: np.ndarray, is_ordered: bool) -> float:
    """Return about minus the log of the chance that an unrelated column would sort the rows into sets of these sizes.

    Unless the sets must also be in order, the first row of each shows nothing.
    """
    return float((counts - (not is_ordered)) @ np.log(counts.sum() / counts))
