"""Finding each table's row names, so that they never serve as features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.data.tables.inputs.layout import NUMBER
from manyview.data.tables.inputs.table import Table, names
from manyview.data.tables.inputs.vocabulary import ID_COLUMN, MISSING, SAMPLE_COLUMN, SUMMARY_ROW, UNNAMED_COLUMN

FEWEST_TELLING_ROWS = 10  # fewer numbers may well be distinct, or in order, by chance
EDGE = 3  # in a wide table, a column of ids or labels is among this many at either end
WIDE = 200
CLOSING_ROWS = 6  # in which a spreadsheet's totals and means are looked for


def name_rows(tables: list[Table], id_column: str | None, reserved: set[str], strict: bool) -> list[Table]:
    """Move each table's id column to its row names, and leave out empty rows.

    `reserved` columns are known to be something else. If `strict`, some table must have `id_column`.
    """
    if strict and id_column and not any(table.find(id_column) for table in tables):
        headings = [name for table in tables if table.columns is not None for name in table.columns[:10]]
        raise unknown("id column", id_column, dict.fromkeys(headings))
    blanks = [_blank_rows(table) for table in tables]
    filled = [table.take_rows(~blank) if blank.any() else table for table, blank in zip(tables, blanks, strict=True)]
    named = [_named(table, filled, id_column, reserved) for table in filled]
    if len({table.shape[0] for table in tables}) > 1 or any(table.rows is not None for table in named):
        return named
    # Without names, an empty row opposite a filled one is a sample that lacks this view.
    anywhere = ~np.logical_and.reduce(blanks)
    return [table if anywhere.all() else table.take_rows(anywhere) for table in tables]


def telling_headings(table: Table) -> dict[int, str]:
    """The headings that say what their columns are. Amid a wide table, "cell" or "class" is a word or a gene."""
    width = table.shape[1]
    positions = range(width) if width <= WIDE else [*range(EDGE), *range(width - EDGE, width)]
    return {} if table.columns is None else {position: table.columns[position] for position in positions}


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
    headings = telling_headings(table)
    unnamed_first = [0] if 0 in headings and UNNAMED_COLUMN.fullmatch(headings[0]) else []
    chosen = table.find(id_column)[:1] if id_column else []
    if not chosen and (table.rows is None or table.rows.dtype.kind in "iu"):
        free = {position: heading for position, heading in headings.items() if heading.casefold() not in reserved}
        chosen = _plain_ids(table, free)
        if not chosen and (not unnamed_first or is_count(names(table.column(0)))):  # row numbers give way to ids
            chosen = _numbers_as_ids(table, {n: name for n, name in free.items() if n not in unnamed_first}, tables)
    if not chosen + unnamed_first:
        return table
    position = (chosen + unnamed_first)[0]
    heading = "" if table.columns is None else table.columns[position]
    rows = _id_texts(table.column(position)).rename(None if UNNAMED_COLUMN.fullmatch(heading) else heading)
    closing = min(CLOSING_ROWS, 1 + len(rows) // 3)
    summaries = list(filter(SUMMARY_ROW.fullmatch, rows[-closing:]))
    if summaries and not any(map(SUMMARY_ROW.fullmatch, rows[:-closing])):
        raise InputError(
            f"{table.origin}: ends with {examples(summaries)}, which looks like a summary. Delete or rename such rows."
        )
    may_turn = table.may_turn and not SAMPLE_COLUMN.fullmatch(heading)
    return replace(table.without(sorted({*chosen, *unnamed_first})), rows=rows, may_turn=may_turn)


def _id_texts(column: pd.Series) -> pd.Index:
    """Whole numbers lose the ".0" that they gain in a column that once had a gap."""
    cells = names(column)
    as_floats = len(cells) and all(cell.endswith(".0") and cell[:-2].isdigit() for cell in cells)
    return cells.str.removesuffix(".0") if as_floats else cells


def _plain_ids(table: Table, headings: dict[int, str]) -> list[int]:
    """The position, in a list, of a first column of distinct words, or of a column that is named as ids."""
    if (table.columns is None or 0 in headings) and table.column(0).dtype.kind == "O":
        first = names(table.column(0))
        if _are_words(first) and mostly_distinct(first):
            return [0]
    for position, heading in headings.items():
        if ID_COLUMN.fullmatch(heading):
            cells = _id_texts(table.column(position))
            if not _has_fractions(cells) and (heading.casefold() == "id" or mostly_distinct(cells)):
                return [position]
    return []


def _numbers_as_ids(table: Table, headings: dict[int, str], tables: list[Table]) -> list[int]:
    """A file's one column of distinct whole numbers, if they are padded, count the rows or recur in another file."""
    serials = _serial_columns(table, headings) if table.may_turn else {}
    if len(serials) != 1:
        return []
    ((position, cells),) = serials.items()
    heading, telling = headings.get(position, ""), len(cells) >= FEWEST_TELLING_ROWS
    elsewhere = [other.column(n) for other in tables if other is not table and heading for n in other.find(heading)]
    recurs = any(cells.isin(_id_texts(column)).mean() > 0.5 for column in elsewhere)
    if cells.str.match(r"0\d").any() or (telling and (recurs or (position == 0 and is_count(cells)))):
        note(f"{table.origin}: column {heading or position + 1!r} is taken as ids, and not as a feature.")
        return [position]
    if position == 0 and len(cells) >= 3 * FEWEST_TELLING_ROWS:
        note(f"{table.origin}: column {heading or 1!r} is used as a feature. If it holds ids, pass --id-column.")
    return []


def _serial_columns(table: Table, headings: dict[int, str]) -> dict[int, pd.Index]:
    serials = {}
    for position in [0] if table.columns is None else headings:
        column = table.column(position)
        if len(column) > 2 and _id_texts(column[:50]).str.isdigit().all() and column.is_unique:
            serials[position] = _id_texts(column)
    return {position: cells for position, cells in serials.items() if cells.str.isdigit().all()}


def _are_words(cells: pd.Index) -> bool:
    filled = [cell for cell in cells[:1000] if cell not in MISSING]
    return sum(not NUMBER.fullmatch(cell) for cell in filled) > len(filled) / 2


def _has_fractions(cells: pd.Index) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) and not cell.isdigit() for cell in cells[:100]) > len(cells[:100]) / 2


def mostly_distinct(cells: pd.Index | pd.Series) -> bool:
    return cells.nunique() > len(cells) / 2


def are_ids(rows: pd.Index | None) -> bool:
    """Whether row names are more than what pandas or R gives a table that has none."""
    if rows is None:
        return False
    return rows.name is not None or not is_count(rows) or (rows.dtype.kind in "iu" and rows[0] == 1)


def is_count(rows: pd.Index) -> bool:
    """Whether these row names only count the rows, from 0 or 1."""
    if isinstance(rows, pd.RangeIndex):
        return rows.step == 1 and rows.start in (0, 1)
    if str(rows[0] if len(rows) else "") not in ("0", "1"):
        return False
    numbers = pd.to_numeric(pd.Series(rows.to_flat_index()), errors="coerce").to_numpy()
    return np.array_equal(numbers, np.arange(len(rows)) + numbers[0])
