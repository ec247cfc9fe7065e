"""Giving each table its row names, so that they never serve as features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, unknown
from manyview.data.tables.inputs.id_columns import find_ids, id_texts, is_count
from manyview.data.tables.inputs.table import Table
from manyview.data.tables.inputs.vocabulary import SAMPLE_COLUMN, SUMMARY_ROW, UNNAMED_COLUMN

CLOSING_ROWS = 6  # in which a spreadsheet's totals and means are looked for


def name_rows(
    tables: list[Table], id_column: str | None, reserved: set[str], as_fitted: Mapping[str, str] | None
) -> list[Table]:
    """Move each table's id column to its row names, and leave out empty rows.

    `reserved` columns are known to be something else. `as_fitted` holds a model's id column for each view that had
    one. Without a model, some table must have `id_column`.
    """
    if as_fitted is None and id_column and not any(table.find(id_column) for table in tables):
        headings = [name for table in tables if table.columns is not None for name in table.columns[:10]]
        raise unknown("id column", id_column, dict.fromkeys(headings))
    blanks = [_blank_rows(table) for table in tables]
    filled = [table.take_rows(~blank) if blank.any() else table for table, blank in zip(tables, blanks, strict=True)]
    earlier = {view: name for view, name in (as_fitted or {}).items() if name.casefold() not in reserved}
    named = [_named(table, filled, id_column or earlier.get(table.name), reserved) for table in filled]
    if len({table.shape[0] for table in tables}) > 1 or any(table.rows is not None for table in named):
        return named
    # Without names, an empty row opposite a filled one is a sample that lacks this view.
    anywhere = ~np.logical_and.reduce(blanks)
    return [table if anywhere.all() else table.take_rows(anywhere) for table in tables]


def _blank_rows(table: Table) -> np.ndarray:
    """Rows of a text file that hold nothing but separators."""
    blank = np.zeros(table.shape[0], bool)
    if table.rows is None and isinstance(table.values, pd.DataFrame) and table.shape[1]:
        suspects = np.flatnonzero(table.column(0).fillna("") == "")
        cells = table.values.iloc[suspects]
        blank[suspects] = (cells.isna() | (cells == "")).all(axis=1)
    return blank


def _named(table: Table, tables: list[Table], id_column: str | None, reserved: set[str]) -> Table:
    if not isinstance(table.values, pd.DataFrame) or not table.shape[1]:
        return table
    if not (naming := find_ids(table, tables, id_column, reserved)):
        return table
    position = naming[0]
    heading = "" if table.columns is None else table.columns[position]
    rows = id_texts(table.column(position)).rename(None if UNNAMED_COLUMN.fullmatch(heading) else heading)
    closing = min(CLOSING_ROWS, 1 + len(rows) // 3)
    summaries = list(filter(SUMMARY_ROW.fullmatch, rows[-closing:]))
    if summaries and not any(map(SUMMARY_ROW.fullmatch, rows[:-closing])):
        raise InputError(
            f"{table.origin}: ends with {examples(summaries)}, which looks like a summary. Delete or rename such rows."
        )
    may_turn = table.may_turn and not SAMPLE_COLUMN.fullmatch(heading)
    return replace(table.without(sorted(set(naming))), rows=rows, may_turn=may_turn)


def are_ids(rows: pd.Index | None) -> bool:
    """Whether row names are more than what pandas or R gives a table that has none."""
    if rows is None:
        return False
    return rows.name is not None or not is_count(rows) or (rows.dtype.kind in "iu" and rows[0] == 1)
