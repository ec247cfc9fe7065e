"""Giving each table its row names, so that they never serve as features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, unknown
from manyview.io.tables.id_columns import find_ids, id_texts
from manyview.io.tables.linked_ids import linked_ids
from manyview.io.tables.schema import Schema
from manyview.io.tables.table import POSITION, Table
from manyview.io.tables.vocabulary import SAMPLE_COLUMN, SUMMARY_ROW, UNNAMED_COLUMN

CLOSING_ROWS = 6  # in which a spreadsheet's totals and means are looked for


def name_rows(tables: list[Table], id_column: str | None, reserved: set[str], fitted: Schema | None) -> list[Table]:
    """Move each table's id column to its row names, and leave out empty rows.

    `reserved` columns are known to be something else. Without a `fitted` model, some table must have `id_column`.
    """
    if fitted is None and id_column and not any(_has_column(table, id_column) for table in tables):
        headings = [name for table in tables if table.columns is not None for name in table.columns[:10]]
        raise unknown("id column", id_column, dict.fromkeys(headings))
    blanks = [blank_rows(table) if table.rows is None else np.zeros(table.shape[0], bool) for table in tables]
    filled = [table.take_rows(~blank) if blank.any() else table for table, blank in zip(tables, blanks, strict=True)]
    earlier = {v: name for v, name in (fitted.id_columns if fitted else {}).items() if name.casefold() not in reserved}
    named = [_named(table, filled, id_column or earlier.get(table.name), reserved) for table in filled]
    # A table without a header that is just as wide as its fitted view has no column to spare for ids.
    is_exact = [fitted and t.columns is None and t.shape[1] == fitted.widths[t.name] for t in named]
    named = [
        table if exact else _with_ids(table, linked_ids(table, named, reserved))
        for table, exact in zip(named, is_exact, strict=True)
    ]
    if len({table.shape[0] for table in tables}) > 1 or any(table.rows is not None for table in named):
        return named
    # Without names, an empty row opposite a filled one is a sample that lacks this view.
    anywhere = ~np.logical_and.reduce(blanks)
    return [table if anywhere.all() else table.take_rows(anywhere) for table in tables]


def _has_column(table: Table, heading: str) -> bool:
    """Return whether the table has this column, or has its row names from it, as a pivoted table does."""
    return bool(table.find(heading)) or (
        table.rows is not None and str(table.rows.name).casefold() == heading.casefold()
    )


def blank_rows(table: Table) -> np.ndarray:
    """Return which rows hold nothing, as a line of separators does."""
    blank = np.zeros(table.shape[0], bool)
    if isinstance(table.values, pd.DataFrame) and table.shape[1]:
        suspects = np.flatnonzero(table.column(0).isna() | (table.column(0) == ""))
        if suspects.size:  # pandas takes long over each column, even of no rows
            cells = table.values.iloc[suspects]
            blank[suspects] = (cells.isna() | (cells == "")).all(axis=1)
    return blank


def _named(table: Table, tables: list[Table], id_column: str | None, reserved: set[str]) -> Table:
    if not isinstance(table.values, pd.DataFrame) or not table.shape[1]:
        return table
    naming = find_ids(table, tables, id_column, reserved)
    if table.rows is not None and table.rows.name == POSITION:
        # Ids must not pair these rows anew. Numbers that only look like ids stay, to be refused or kept as features.
        return table.without([n for n in set(naming) if id_column or table.column(n).dtype.kind == "O"])
    return _with_ids(table, naming)


def _with_ids(table: Table, naming: list[int]) -> Table:
    """Take the row names from the first of these columns, and remove them all."""
    if not naming:
        return table
    position = naming[0]
    heading = "" if table.columns is None else table.columns[position]
    rows = id_texts(table.column(position)).rename(None if UNNAMED_COLUMN.fullmatch(heading) else heading)
    refuse_summaries(rows, table.origin)
    may_turn = table.may_turn and not SAMPLE_COLUMN.fullmatch(heading)
    return replace(table.without(sorted(set(naming))), rows=rows, may_turn=may_turn)


def refuse_summaries(rows: pd.Index, origin: str) -> None:
    """Raise InputError if these names of rows end with a spreadsheet's totals or means."""
    closing = min(CLOSING_ROWS, 1 + len(rows) // 3)
    summaries = list(filter(SUMMARY_ROW.fullmatch, rows[-closing:]))
    if summaries and not any(map(SUMMARY_ROW.fullmatch, rows[:-closing])):
        raise InputError(
            f"{origin}: ends with {examples(summaries)}, which looks like a summary. Delete or rename such rows."
        )
