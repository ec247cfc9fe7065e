"""How a delimited text is laid out, from its first lines: separator, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from typing import Self

import numpy as np

from manyview.core.errors import InputError, examples, note
from manyview.io.smiles import SMILES
from manyview.io.tables.vocabulary import MISSING, ROW_NAME_HEADING

# The rarer in ordinary text, the stronger the evidence, so the earlier here.
SEPARATORS = ("\t", ";", "|", ",", " ")
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
WHOLE_NUMBER = re.compile(r"[-+]?\d+")
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|[.'\u2019\s]\d{3})+(?:[.,]\d+)?")  # as in 1,234.5
UNITS_HEADING = re.compile(r"-*|[#(\[]? ?units?[)\]:]?|\(.*\)|\[.*\]", re.IGNORECASE)
QUOTED_AND_SPACED = re.compile(r'"[^"]*"( ("[^"]*"|[^\s",]+))+\s*')  # a row as R's write.table writes it

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped_lines: int  # above the first row of values
    width: int
    header: Row | None
    first_rows: list[Row]  # of values
    is_padded: bool = False  # the header is a cell short, and the first rows end with a separator

    def confirmed(self, body: Iterable[str]) -> Self:
        """If a lower row fills its last cell, it is the header's corner that is missing, as R writes it."""
        filled = (line for line in body if not line.rstrip("\n").endswith(self.separator))
        if self.header and self.is_padded and any(row[-1] for _, row in split(filled, self.separator)):
            return replace(self, header=["", *self.header[:-1]])
        return self


def split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """The rows that hold anything, each with the number of lines above it."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    above = 0
    for cells in reader:
        if any(map(str.strip, cells)):
            yield above, [cell.strip() for cell in cells]
        above = reader.line_num


def detect(lines: list[str], origin: str, has_text: bool = False, smiles: re.Pattern[str] | None = None) -> Layout:
    """Return the layout of a table that starts with these lines.

    Args:
        has_text: Whether values may be words, so that a header cannot be told by its words alone.
        smiles: For a table of molecules, the headings that its column of SMILES may have.

    Raises:
        InputError: If it has no rows, or could be read in two ways.
    """
    if lines and re.fullmatch(r"sep=.\s*", lines[0]):  # Excel's hint
        lines = ["", *lines[1:]]
    separator, rows, width = _separate(lines, has_text)
    if not rows:
        raise InputError(f"{origin}: is empty. Give a table with one row for each sample.")
    cells = [row for _, row in rows]
    top, has_header = (smiles and top_of_molecules(cells, width, smiles)) or _top_of_table(cells, width, origin)
    first = top + has_header
    if first == len(rows):
        raise InputError(f"{origin}: has a header and no rows. Give a table with one row for each sample.")
    if not has_header:
        return Layout(separator, rows[first][0], width, None, cells[first:])
    # A lone word under a lone heading may well be a label.
    first += (width > 1 or not has_text) and _is_units_row(cells[first:], origin)
    header = cells[top] if any(cells[top][width:]) else cells[top][:width]
    whole = _complete_header(header, cells[first:], width, origin)
    return Layout(separator, rows[first][0], len(whole), whole, cells[first:], whole == [*header, ""])


def _is_units_row(rows: list[Row], origin: str) -> bool:
    """Return whether the first row under a header gives the columns' units. If so, a note says that it is left out.

    Such a row has words above columns of numbers, and has neither a number nor a sample's name.
    """
    first, *body = rows
    if not body or any(is_value(cell) or GROUPED_NUMBER.fullmatch(cell) or cell[:1] in tuple("<>") for cell in first):
        return False
    units = []
    for cell, below in zip(first, zip(*body, strict=False), strict=False):
        if cell not in MISSING and all(is_value(other) or other in MISSING for other in below):
            units.append(cell)
        elif cell not in MISSING and not UNITS_HEADING.fullmatch(cell):
            return False
    if units:
        note(f"{origin}: the row under the header ({examples(units, 3)}) is taken as units, and is left out.")
    return bool(units)


def separator_of(lines: list[str]) -> str:
    """Of a table whose cells may be words."""
    return _separate(lines, has_text=True)[0]


def _separate(lines: list[str], has_text: bool) -> tuple[str, list[tuple[int, Row]], int]:
    """The first separator that cuts most of the lower lines, with its rows and their usual width."""
    if has_text and all(map(QUOTED_AND_SPACED.fullmatch, lines[1:] or [""])):
        rows = list(split(lines, " "))
        return " ", rows, len(rows[-1][1])
    # Text may hold other separators, as a list of tags does, but only the true one cuts the header alike.
    for separator in sorted(SEPARATORS[:-1], key=partial(_start_of_table, lines)) if has_text else SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows = list(split(lines, separator))
        widths = Counter(len(row) for _, row in rows[len(rows) // 2 :])
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        numeric = any(is_value(cell) for _, row in rows[-3:] for cell in row[:50])
        if width > 1 and (numeric or has_text or separator == ","):
            return separator, rows, width
    return ",", list(split(lines, ",")), 1


def _start_of_table(lines: list[str], separator: str) -> int:
    """Return the line from which a separator cuts most rows alike, or the number of lines if it does not."""
    runs = [list(run) for _, run in groupby(split(lines, separator), lambda row: len(row[1]))]
    most = sum(map(len, runs)) / 2
    return next((run[0][0] for run in runs if len(run) > most and len(run[0][1]) > 1), len(lines))


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.lower() in ("true", "false")


def _top_of_table(rows: list[Row], width: int, origin: str) -> tuple[int, bool]:
    """Return the first row below any titles and notes, and whether it is a header."""
    tops = (n for n, (row, below) in enumerate(pairwise(rows)) if not _is_title(row, below, rows[-1], width))
    top = next(tops, len(rows) - 1)
    return top, _is_header(rows[top], rows[top + 1 :], width, origin)


def top_of_molecules(rows: list[Row], width: int, headings: re.Pattern[str]) -> tuple[int, bool] | None:
    """Return the first row of a table of molecules and whether it is a header, or None if these rows show no SMILES."""
    found: dict[int, dict[str, int]] = {}
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            if SMILES.fullmatch(cell):
                found.setdefault(column, {}).setdefault(cell, number)
    # Short codes spell molecules too, so the column with the most different SMILES decides.
    first = min(max(found.values(), key=lambda firsts: sum(map(len, firsts))).values()) if found else None
    # The header is sought from below, since a title may fill the width or mention SMILES too.
    filled = {number: sum(map(bool, row)) for number, row in reversed(list(enumerate(rows[: first or None])))}
    named = [n for n in filled if any(map(headings.fullmatch, rows[n])) and (filled[n] > 1 or width <= 2)]
    enough = min(width, max(2, sum(map(bool, rows[first or 0])) - 1))
    full = [n for n in filled if first and filled[n] >= enough and not _is_like(rows[n], rows[first])]
    for number in [n for n in named if len(rows[n]) >= min(2, width)] + full + named:
        return number, True
    if first is None:
        return None
    return next((number for number in range(first) if _is_like(rows[number], rows[first])), first), False


def _is_like(row: Row, molecule: Row) -> bool:
    """Whether a row without a SMILES is a molecule's all the same, as it has a number or a code of the usual form."""
    pairs = zip(row, molecule, strict=False)
    codes = (re.search(r"\d", own) and re.sub(r"\d+", "", own) == re.sub(r"\d+", "", other) for own, other in pairs)
    return len(row) == len(molecule) and (any(map(NUMBER.fullmatch, row)) or any(codes))


def _is_title(row: Row, below: Row, last: Row, width: int) -> bool:
    if len(row) < width - 1:  # R leaves out the header's corner cell, so a header may be one cell short
        return True
    filled = sum(map(bool, row))
    if filled == 1 and row[0] and not is_value(row[0]) and width > 1:
        return len(row) == width or width > 2 or not any(map(is_value, below))
    # Otherwise a title is what stands, without filling the width, above a row that is plainly a header.
    header_below = any(map(is_value, last)) and not any(is_value(cell) or cell in MISSING for cell in below[1:])
    return (
        header_below
        and not is_value(below[0])
        and below[-1] not in MISSING
        and (filled < width - 1 or len(row) != width or width == 1)
    )


def _is_header(row: Row, body: list[Row], width: int, origin: str) -> bool:
    if len(row) != width or not body:
        return not all(map(is_value, row))
    below = list(zip(*(cells for cells in body if len(cells) == width), strict=False)) or [()] * width
    numeric_below = [any(map(is_value, column)) for column in below]
    words = [cell not in MISSING and not is_value(cell) for cell in row]
    if any(word and numeric for word, numeric in zip(words, numeric_below, strict=True)):
        return True
    if not any(numeric_below) or ROW_NAME_HEADING.fullmatch(row[0]):
        return True
    if row[0] == "" and width > 1 and all(below[0]) and all(row[1:]):
        return True
    return _numbers_are_names(row, body, words[0], origin)


def _numbers_are_names(row: Row, body: list[Row], has_corner: bool, origin: str) -> bool:
    """Whether a first row of numbers names the columns, as 0, 1, 2 or wavelengths do."""
    cells, below = row[has_corner:], [cell for cells in body for cell in cells[has_corner:]]
    if not all(map(NUMBER.fullmatch, cells)) or len(set(cells)) < len(cells):
        return False
    whole = all(map(WHOLE_NUMBER.fullmatch, cells))
    whole_below = all(WHOLE_NUMBER.fullmatch(cell) for cell in below if cell not in MISSING)
    if _is_ordered(cells) and sum(_is_ordered(other[has_corner:]) for other in body) <= len(body) / 2:
        counts_up = cells in ([str(n + start) for n in range(len(cells))] for start in (0, 1))
        if (
            len(cells) >= 8
            or _is_even(cells, whole and whole_below)
            or (counts_up and (len(cells) >= 4 or not whole_below))
        ):
            return True
    mostly_fractions = sum(not WHOLE_NUMBER.fullmatch(cell) for cell in below) > 0.9 * len(below)
    if whole and mostly_fractions and len(cells) > 1:
        return True
    if whole and has_corner and re.sub(r"[\d\W_]", "", row[0]) not in {re.sub(r"[\d\W_]", "", r[0]) for r in body}:
        raise InputError(
            f"{origin}: cannot tell whether the first row ({', '.join(row[:3])}, ...) is a header or values. "
            "Give the table a header whose first cell is empty or 'id'."
        )
    return False


def _is_ordered(cells: Row) -> bool:
    if not all(map(NUMBER.fullmatch, cells)):
        return False
    return abs(np.sign(_steps(cells)).sum()) == len(cells) - 1


def _is_even(cells: Row, all_whole: bool) -> bool:
    """Even steps, which small whole numbers also take by chance."""
    return len(cells) >= (5 if all_whole else 3) and np.allclose(_steps(cells), _steps(cells)[0])


def _steps(cells: Row) -> np.ndarray:
    return np.diff([float(cell.replace(",", ".")) for cell in cells])


def _complete_header(header: Row, body: list[Row], width: int, origin: str) -> Row:
    if len(header) != width - 1:
        return header
    if not any(row[-1] for row in body if len(row) == width):  # a separator ends each row
        return [*header, ""]
    if width == 2 and all(WHOLE_NUMBER.fullmatch(cell) for row in body for cell in row):
        raise InputError(
            f"{origin}: cannot tell whether {','.join(body[0])} is one number or two. "
            "Save the table with decimal points, or name both columns."
        )
    return ["", *header]


def decimal_mark(lines: Iterable[str], separator: str, origin: str) -> str:
    """The mark of the first number that leaves no doubt."""
    marked: dict[str, Row] = {".": [], ",": []}
    # Between commas, a decimal comma has to be quoted.
    suspect = re.compile(r'\d\.\d|"[-+]?\d+,\d+"' if separator == "," else r"\d[.,]\d")
    for _, row in split(filter(suspect.search, lines), separator):
        # The first cell may be an id, such as 1.1, so it speaks last.
        for cell in filter(NUMBER.fullmatch, reversed(row)):
            for mark in marked.keys() & set(cell):
                if not MAYBE_THOUSANDS.fullmatch(cell):
                    return mark
                marked[mark] = marked[mark] or [cell]
    # Only numbers such as 1,234 and 1.234 are left: go by the separator's convention, if they follow it.
    usual, other = ",." if separator == ";" else ".,"
    if marked[other]:
        raise InputError(
            f"{origin}: cannot tell whether {marked[other][0]} has a decimal mark or a thousands separator. "
            "Save the table with commas between cells, decimal points, and no thousands separators."
        )
    return usual if marked[usual] else "."


def decimal_mark_of(cells: Iterable[str], separator: str, origin: str) -> str:
    """Return `decimal_mark` for the numbers among cells that were read as text."""
    return decimal_mark((f'"{cell}"' for cell in cells if NUMBER.fullmatch(cell)), separator, origin)
