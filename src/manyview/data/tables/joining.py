"""Lining up the views' rows: by name where they have names, else by position."""

import re

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.data.tables.row_names import is_count
from manyview.data.tables.table import Table, names

TURN_ADVICE = "If a file has its samples in columns, pass --samples-in columns."


def join(tables: list[Table]) -> tuple[pd.Index, list[np.ndarray]]:
    """The ids, first view's first, and for each view the row that holds each sample, or -1."""
    named = [table for table in tables if table.rows is not None]
    for table in named:
        _check_names(table)
    if any(_are_ids(table.rows) for table in named):
        # pandas numbers the rows of a frame that has no names. Beside text ids, they are only positions.
        numbers_only = all(table.rows.dtype.kind in "iu" for table in named)
        named = [table for table in named if numbers_only or not _is_default(table.rows)]
        if len(named) == len(tables):
            return _join_by_name(tables)
        _check_one_order(named, tables)
    if len({table.shape[0] for table in tables}) > 1:
        lengths = ", ".join(f"{table.origin} has {table.shape[0]}" for table in tables)
        raise InputError(
            f"The views have different numbers of rows: {lengths}. Give each view the same samples in the "
            f"same order, or give every view ids to join by. {TURN_ADVICE}"
        )
    positions = np.arange(tables[0].shape[0])
    return (named[0].rows if named else pd.RangeIndex(len(positions))), [positions] * len(tables)


def _is_default(rows: pd.Index) -> bool:
    return rows.dtype.kind in "iu" and not _are_ids(rows)


def _are_ids(rows: pd.Index) -> bool:
    return rows.name is not None or not is_count(rows)


def _check_names(table: Table) -> None:
    rows = table.rows
    if rows.dtype.kind == "O" and (nameless := np.flatnonzero(rows.to_flat_index().isin(["", None, np.nan]))).size:
        raise InputError(f"{table.origin}: sample {nameless[0] + 1} has no id. Give it one, or delete it.")
    if not rows.is_unique:
        raise InputError(
            f"{table.origin}: duplicate ids: {examples(rows[rows.duplicated()].unique())}. "
            "Give each sample one row, or name the right column with --id-column."
        )


def _check_one_order(named: list[Table], tables: list[Table]) -> None:
    if not all(names(table.rows).equals(names(named[0].rows)) for table in named[1:]):
        nameless = next(table for table in tables if not any(table is other for other in named))
        raise InputError(
            f"{nameless.origin}: has no ids, and the other views list different samples or orders. Give it ids too."
        )


def _join_by_name(tables: list[Table]) -> tuple[pd.Index, list[np.ndarray]]:
    ids = tables[0].rows
    if all(table.rows.equals(ids) for table in tables):
        return ids, [np.arange(len(ids))] * len(tables)
    same_type = len({table.rows.dtype.kind for table in tables}) == 1
    rows = [table.rows if same_type else names(table.rows) for table in tables]
    ids = rows[0].append(rows[1:]).unique()
    positions = [view.get_indexer(ids) for view in rows]
    present = np.array(positions) >= 0
    if not present.all():
        _check_spelling(ids, present, tables)
        _check_linked(present, tables)
        lacking = (
            f"{t.origin} lacks {(~p).sum()} ({examples(ids[~p], 3)})"
            for t, p in zip(tables, present, strict=True)
            if not p.all()
        )
        note(f"Of {len(ids)} samples, {'; '.join(lacking)}. They are embedded from their other views.")
    return ids, positions


def _check_spelling(ids: pd.Index, present: np.ndarray, tables: list[Table]) -> None:
    """One sample spelt in two ways would become two samples that each lack a view."""
    seen: dict[tuple[str, ...], int] = {}
    for number in np.flatnonzero(~present.all(0)):
        parts = re.findall(r"\d+|[^\W\d_]+", str(ids[number]).casefold().removesuffix(".0"))
        other = seen.setdefault(tuple(part.lstrip("0") for part in parts), number)
        if not (present[:, other] & present[:, number]).any():
            first, second = (tables[present[:, n].argmax()].origin for n in (other, number))
            raise InputError(
                f"{first} has the id {str(ids[other])!r} and {second} has {str(ids[number])!r}, so the views "
                "do not share that sample. Spell each id the same way in every view."
            )


def _check_linked(present: np.ndarray, tables: list[Table]) -> None:
    shared = present.sum(0) > 1
    for number, table in enumerate(tables):
        if not (present[number] & shared).any():
            other = tables[number == 0]
            raise InputError(
                f"The views share no ids: {table.origin} has {examples(table.rows, 3)} and {other.origin} has "
                f"{examples(other.rows, 3)}. Use the same ids in every view, or name their column with "
                f"--id-column. {TURN_ADVICE}"
            )
