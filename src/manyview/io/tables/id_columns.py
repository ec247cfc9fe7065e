"""Telling which column of a table holds its ids."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, note
from manyview.io.tables.layout import GROUPED_NUMBER, NUMBER
from manyview.io.tables.table import Table, names
from manyview.io.tables.vocabulary import ID_COLUMN, LABEL_COLUMN, MISSING, UNNAMED_COLUMN

FEWEST_TELLING_ROWS = 10  # fewer numbers may well be distinct, or in order, by chance
EDGE = 3  # in a wide table, a column of ids or labels is mostly among this many at either end
WIDE = 200  # columns; a table with more is an assay, and holds no categories


def find_ids(table: Table, tables: list[Table], id_column: str | None, reserved: set[str]) -> list[int]:
    """The positions of the columns that name the rows: the ids first, then a first column with no heading."""
    headings = telling_headings(table.columns, reserved)
    unnamed_first = [0] if 0 in headings and UNNAMED_COLUMN.fullmatch(headings[0]) else []
    named = table.find(id_column)[:1] if id_column else []
    free = {position: heading for position, heading in headings.items() if heading.casefold() not in reserved}
    return (named or _guessed_ids(table, free, tables, unnamed_first)) + unnamed_first


def _guessed_ids(table: Table, free: dict[int, str], tables: list[Table], unnamed_first: list[int]) -> list[int]:
    """The position, in a list, of the one of the `free` columns that holds ids."""
    if table.rows is not None and table.rows.dtype.kind not in "iu":
        return []
    if table.columns is not None and not free:
        return []
    if plain := _plain_ids(table, free):
        return plain
    if table.rows is not None and table.rows.name is not None:
        return []
    has_row_names = bool(unnamed_first) and not is_count(names(table.column(0)))  # row numbers give way to ids
    headed = {position: heading for position, heading in free.items() if position not in unnamed_first}
    shared = _shared_ids(table, headed, tables, has_row_names)
    return shared if shared or has_row_names else _numbers_as_ids(table, headed)


def telling_positions(width: int) -> Sequence[int]:
    return range(width) if width <= WIDE else [*range(EDGE), *range(width - EDGE, width)]


def telling_headings(columns: pd.Index | None, reserved: Collection[str] = ()) -> dict[int, str]:
    """The headings that may say what their columns are, by position. Amid a wide table, `reserved` ones are skipped."""
    if columns is None:
        return {}
    headings = columns.tolist()
    positions = {*telling_positions(len(headings))}
    if len(headings) > WIDE:
        # Amid a wide table, "class" is only a word if the others are words too, and "IDS" or "y" is a gene.
        sample = headings[:: len(headings) // WIDE]
        are_words = sum(heading.isalpha() and heading.islower() for heading in sample) > len(sample) / 2
        positions |= {
            position
            for position, heading in enumerate(headings)
            if heading[-1:].isalpha()
            and heading.casefold() not in reserved
            and (len(heading) > 3 or heading.lower() == "id")
            and not (are_words and heading.isalpha())
            and (ID_COLUMN.fullmatch(heading) or LABEL_COLUMN.fullmatch(heading))
        }
    return {position: headings[position] for position in sorted(positions)}


def id_texts(column: pd.Series) -> pd.Index:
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
    position, share = headed_ids(table, headings, ID_COLUMN)
    return [position] if share > 0.5 or (share and headings[position].casefold() == "id") else []


def headed_ids(table: Table, headings: dict[int, str], pattern: re.Pattern[str]) -> tuple[int, float]:
    """Return what `most_distinct` does, for those of these columns that have a heading of ids and no fractions."""
    columns = {n: id_texts(table.column(n)) for n, heading in headings.items() if pattern.fullmatch(heading)}
    # Row numbers without a heading give way to ids that are just as distinct.
    order = sorted(columns, key=lambda n: bool(UNNAMED_COLUMN.fullmatch(headings[n])) and is_count(columns[n]))
    return most_distinct({n: columns[n] for n in order if not has_fractions(columns[n])})


def most_distinct(columns: Mapping[int, pd.Index | pd.Series]) -> tuple[int, float]:
    """Return the first of the columns of text that tell the most rows apart, and that share of rows, or -1 and 0."""
    shares = {position: cells[cells != ""].nunique() / max(1, len(cells)) for position, cells in columns.items()}
    return max(shares.items(), key=lambda item: item[1], default=(-1, 0))


def _shared_ids(table: Table, headings: dict[int, str], tables: list[Table], has_row_names: bool) -> list[int]:
    """The column of distinct words or whole numbers that recur under its name in another view."""
    others = [other for other in tables if other is not table and other.columns is not None]
    elsewhere = {heading.casefold() for other in others for heading in telling_headings(other.columns).values()}
    shared = [
        position
        for position, heading in headings.items()
        if heading and heading.casefold() in elsewhere and _recurs(table.column(position), heading, others)
    ]
    if not shared or len(shared) > EDGE:  # so many are features, such as ranks
        return []
    if has_row_names or len(shared) > 1:
        rivals = ["the first column"] * has_row_names + [repr(headings[position]) for position in shared]
        raise InputError(
            f"{table.origin}: cannot tell whether {' or '.join(rivals)} holds the ids. Name that one with --id-column, "
            "and any other with --drop (in Python, the settings id_column and drop), or features in data.keep."
        )
    return taken_as_ids(table, shared[0])


def _recurs(column: pd.Series, heading: str, others: list[Table]) -> bool:
    top = id_texts(column[:50])
    are_numbers = len(column) >= FEWEST_TELLING_ROWS and all(map(str.isdigit, top))
    if not (top.is_unique and (are_numbers or _are_words(top)) and column.is_unique):
        return False
    own = id_texts(column)
    elsewhere = (id_texts(other.column(position)) for other in others for position in other.find(heading))
    return any(own.isin(cells).mean() > 0.5 for cells in elsewhere)


def taken_as_ids(table: Table, position: int) -> list[int]:
    heading = position + 1 if table.columns is None else table.columns[position]
    note(f"{table.origin}: column {heading!r} is taken as ids, and not as a feature.")
    return [position]


def _numbers_as_ids(table: Table, headings: dict[int, str]) -> list[int]:
    """A file's one column of distinct whole numbers, if they are padded or count the rows."""
    serials = []
    for position in ([0] if table.columns is None else headings) if table.may_turn and table.shape[0] > 2 else ():
        column = table.column(position)
        if id_texts(column[:50]).str.isdigit().all() and column.is_unique and id_texts(column).str.isdigit().all():
            serials.append(position)
    if len(serials) != 1:
        return []
    cells = id_texts(table.column(position := serials[0]))
    counts_rows = len(cells) >= FEWEST_TELLING_ROWS and position == 0 and is_count(cells)
    return taken_as_ids(table, position) if counts_rows or cells.str.match(r"0\d").any() else []


def _are_words(cells: pd.Index) -> bool:
    filled = [cell for cell in cells[:1000] if cell not in MISSING]
    return sum(not (NUMBER.fullmatch(cell) or GROUPED_NUMBER.fullmatch(cell)) for cell in filled) > len(filled) / 2


def has_fractions(cells: pd.Index) -> bool:
    """Return whether most of the first cells are numbers with a fraction or a sign, as ids are not."""
    return sum(bool(NUMBER.fullmatch(cell)) and not cell.isdigit() for cell in cells[:100]) > len(cells[:100]) / 2


def mostly_distinct(cells: pd.Index | pd.Series) -> bool:
    return cells.nunique() > len(cells) / 2


def is_count(rows: pd.Index) -> bool:
    """Whether these row names only count the rows, from 0 or 1."""
    if isinstance(rows, pd.RangeIndex):
        return rows.step == 1 and rows.start in (0, 1)
    if str(rows[0] if len(rows) else "") not in ("0", "1"):
        return False
    numbers = pd.to_numeric(pd.Series(rows.to_flat_index()), errors="coerce").to_numpy()
    return np.array_equal(numbers, np.arange(len(rows)) + numbers[0])


def are_ids(rows: pd.Index | None) -> bool:
    """Whether row names are more than what pandas or R gives a table that has none."""
    if rows is None:
        return False
    return rows.name is not None or not is_count(rows) or (rows.dtype.kind in "iu" and rows[0] == 1)
