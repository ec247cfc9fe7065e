"""Recognising rows by their values: as repeats, as replicates, or as samples that a run was fitted on."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from manyview.core.errors import InputError
from manyview.core.products import blas_threads_for
from manyview.core.samples import SUMMARIES
from manyview.data.tables.space.centred import row_blocks, sampled_rows
from manyview.data.tables.space.extremes import Screen
from manyview.data.tables.space.reduction import Reduction
from manyview.io.tables.table import Matrix

if TYPE_CHECKING:
    from manyview.data.tables.samples import Tables

PROFILE_AXES, PROFILE_ROWS = 32, 512
SINGLE_VIEWS_UP_TO = 5000  # samples; among more, replicates are sought in the joined views only
SUMMARY_COLUMNS = 1024
FEWEST_FILLED, MOST_COPIES = 8, 50  # non-zero cells in a row, and equal rows, for one view to identify a sample


def checksums(samples: "Tables") -> np.ndarray:
    """Implement `Samples.checksums`: one of the whole sample, and one of each view whose values tell samples apart."""
    whole, parts = np.zeros(len(samples.ids), np.int64), []
    for name, table in samples.tables.items():
        own = np.pad(_row_checksums(table.values), (0, 1))[samples.rows[name]]  # the last serves the row number -1
        whole += own
        if _chance_of_equal_rows(table.values) * len(own) < 1e-4:
            # Rows that are nearly all zeros, or that stand in for a missing view, are equal by chance all the same.
            filled = np.pad(_filled_cells(table.values), (0, 1))[samples.rows[name]]
            _, numbers, counts = np.unique(own, return_inverse=True, return_counts=True)
            parts.append(own * ((filled >= min(FEWEST_FILLED, table.shape[1])) & (counts[numbers] <= MOST_COPIES)))
    return np.column_stack([whole * _is_distinctive(samples), *parts])


def summaries(samples: "Tables") -> np.ndarray:
    """Implement `Samples.summaries`: each view's first columns, projected on a few fixed directions."""
    views = []
    for name, table in samples.tables.items():
        first = table.values[:, :SUMMARY_COLUMNS]
        directions = _multipliers(SUMMARIES * first.shape[1]).reshape(-1, SUMMARIES) / 2.0**63
        with np.errstate(over="ignore", invalid="ignore"):
            blocks = [_without_gaps(first[rows]) @ directions for rows in row_blocks(first)]
        views.append(np.vstack([*blocks, np.full(SUMMARIES, np.nan)])[samples.rows[name]])
    return np.stack(views, axis=1)


def _without_gaps(block: Matrix) -> Matrix:
    if sparse.issparse(block):
        return sparse.csr_array((np.nan_to_num(block.data), block.indices, block.indptr), block.shape)
    return np.where(np.isnan(block), 0, block)


def _filled_cells(values: Matrix) -> np.ndarray:
    return np.diff(values.indptr) if sparse.issparse(values) else np.count_nonzero(values, axis=1)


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
    return sums + multipliers[-1]


def _is_distinctive(samples: "Tables") -> bool:
    """Whether equal samples show a repeat. With only a few categories, different samples are equal by chance."""
    return math.prod(_chance_of_equal_rows(table.values) for table in samples.tables.values()) * len(samples.ids) < 0.01


def _chance_of_equal_rows(values: Matrix) -> float:
    """Return about how often two unrelated rows would be equal, if the columns were independent."""
    if values.shape[1] > 256 or values.shape[0] < 2:
        return 0.0
    probe, chance = sampled_rows(values, 256), 1.0
    for column in (probe.toarray() if sparse.issparse(probe) else probe).T:
        counts = np.unique(column, return_counts=True)[1]
        if (chance := chance * int(counts @ (counts - 1)) / (len(column) * (len(column) - 1))) < 1e-12:
            break
    return chance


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
