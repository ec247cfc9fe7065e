"""Finding each table's row names, so that they never serve as features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, note, unknown
from manyview.data.tables.layout import NUMBER
from manyview.data.tables.table import Table, names
from manyview.data.tables.vocabulary import (
    ID_COLUMN,
    MISSING,
    SAMPLE_COLUMN,
    SUMMARY_ROW,
    UNNAMED_COLUMN,
)


def name_rows(tables: list[Table], id_column: str | None, reserved: set[str], strict: bool) -> list[Table]:
    """Move each table's id column to its row names, and leave out empty rows.

    `reserved` columns are known to be something else. If `strict`, some table must have `id_column`.
    """
    if strict and id_column and not any(table.find(id_column) for table in tables):
        headings = [name for table in tables if table.columns is not None for name in table.columns[:10]]
        raise unknown("id column", id_column, dict.fromkeys(headings))
    blanks = [_blank_rows(table) for table in tables]
    filled = [table.take_rows(~blank) if blank.any() else table for table, blank in zip(tables, blanks, strict=True)]
    first_headings = [table.columns[0] for table in tables if table.columns is not None and table.shape[1]]
    shared = {heading for heading in first_headings if first_headings.count(heading) > 1}
    named = [_named(table, id_column, reserved, shared) for table in filled]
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


def _named(table: Table, id_column: str | None, reserved: set[str], shared: set[str]) -> Table:
    if not isinstance(table.values, pd.DataFrame) or not table.shape[1]:
        return table
    headings = [""] * table.shape[1] if table.columns is None else list(table.columns)
    unnamed_first = table.columns is not None and UNNAMED_COLUMN.fullmatch(headings[0])
    chosen = table.find(id_column)[:1] if id_column else []
    if not chosen and (table.rows is None or table.rows.dtype.kind in "iu"):
        chosen = _likely_ids(table, headings, reserved, shared)
    spent = sorted({*chosen, *([0] if unnamed_first else [])})
    if not spent:
        return table
    position = (chosen or spent)[0]
    heading = headings[position]
    rows = names(table.column(position)).rename(None if UNNAMED_COLUMN.fullmatch(heading) else heading)
    if len(rows) and SUMMARY_ROW.fullmatch(rows[-1]) and not any(map(SUMMARY_ROW.fullmatch, rows[:-1])):
        raise InputError(f"{table.origin}: the last row, {rows[-1]!r}, looks like a summary. Delete or rename it.")
    may_turn = table.may_turn and not SAMPLE_COLUMN.fullmatch(heading)
    return replace(table.without(spent), rows=rows, may_turn=may_turn)


def _likely_ids(table: Table, headings: list[str], reserved: set[str], shared: set[str]) -> list[int]:
    """The position of the column that plainly holds ids, in a list, or an empty list."""
    first_is_free = headings[0].casefold() not in reserved
    first = names(table.column(0)) if first_is_free else pd.Index([])
    if first_is_free and _are_words(first) and (first.is_unique or _mostly_distinct(first)):
        return [0]
    for position, heading in enumerate(headings):
        if ID_COLUMN.fullmatch(heading) and heading.casefold() not in reserved:
            cells = names(table.column(position))
            plainly_named = position == 0 or heading.casefold() == "id"
            if not _has_fractions(cells) and (plainly_named or _mostly_distinct(cells)):
                return [position]
    if len(first) < 3 or not first.is_unique or not first.str.fullmatch(r"\d+").all():
        return []
    padded, counted = (
        first.str.match(r"0\d").any(),
        len(first) >= 10 and is_count(first.astype(float).sort_values()),
    )
    if UNNAMED_COLUMN.fullmatch(headings[0]) and table.columns is not None:
        return [0]
    if padded or counted or (headings[0] in shared and len(first) >= 10 and table.may_turn):
        note(f"{table.origin}: the first column, {headings[0]!r}, is taken as ids and not as a feature.")
        return [0]
    return []


def _are_words(cells: pd.Index) -> bool:
    filled = [cell for cell in cells[:1000] if cell not in MISSING]
    return sum(not NUMBER.fullmatch(cell) for cell in filled) > len(filled) / 2 and not _has_fractions(cells)


def _has_fractions(cells: pd.Index) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) and not cell.isdigit() for cell in cells[:100]) > len(cells[:100]) / 2


def _mostly_distinct(cells: pd.Index) -> bool:
    return cells.nunique() > len(cells) / 2


def are_ids(rows: pd.Index | None) -> bool:
    """Whether row names are more than an untitled count of the rows."""
    return rows is not None and (rows.name is not None or not is_count(rows))


def is_count(rows: pd.Index) -> bool:
    """Whether these row names only count the rows, from 0 or 1."""
    if isinstance(rows, pd.RangeIndex):
        return rows.step == 1 and rows.start in (0, 1)
    if str(rows[0] if len(rows) else "") not in ("0", "1", "0.0", "1.0"):
        return False
    numbers = pd.to_numeric(pd.Series(rows.to_flat_index()), errors="coerce").to_numpy()
    return any(np.array_equal(numbers, np.arange(len(rows)) + start) for start in (0, 1))
