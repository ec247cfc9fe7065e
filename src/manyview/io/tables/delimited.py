"""CSV, TSV and Excel sheets as tables."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, reading
from manyview.io.opening import HEAD_LINES, open_text
from manyview.io.smiles import is_likely_molecule
from manyview.io.tables import layout as layouts
from manyview.io.tables.id_columns import WIDE, telling_positions
from manyview.io.tables.limits import MOST_COLUMNS, check_size
from manyview.io.tables.table import Table, names
from manyview.io.tables.vocabulary import ID_COLUMN, MISSING
from manyview.io.tables.wide import read_wide, text_options
from manyview.io.workbooks import read_sheets

BYTES_PER_CELL = 14  # at least: a float64 in the frame and one in the matrix, if cells are as long as at the top
WIDE_HEAD_LINES, WIDE_LINE_CHARACTERS = 16, 20_000  # fewer such lines show the layout as well
WIDEST_IN_PARTS = 2000  # each part costs pandas time for every column, so wider files go to `read_wide`, or whole

# A column's type may then differ between parts, and `as_numbers` reads any mix cell by cell.
warnings.filterwarnings("ignore", category=pd.errors.DtypeWarning, module=__name__)


def read_text(path: Path, id_column: str | None, has_text: bool = False) -> list[Table]:
    name = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    with open_text(path) as (file, size):
        is_geo_series = file.readline().startswith("!Series_")
        file.seek(0)
        text = io.StringIO("".join(line for line in file if not line.startswith("!"))) if is_geo_series else file
        return [parse_text(text, name, str(path), id_column, has_text, size)]


def read_workbook(path: Path, id_column: str | None, has_text: bool = False) -> list[Table]:
    """One table for each sheet that holds values: a sheet of notes is none."""
    with reading(path, "an Excel workbook"):
        filled = {name: sheet for name, sheet in read_sheets(path).items() if not sheet.empty}
        numeric = {name: sheet for name, sheet in filled.items() if _has_values(sheet)}
        chosen = filled if has_text else numeric or filled
        if others := [title for title in filled if title not in chosen]:
            note(f"{path}: the sheet(s) {examples(others, 30)} hold text and not numbers, so they are no views.")
        tables = []
        for title, sheet in chosen.items():
            for cell, fault in sheet.attrs["faults"].items():
                raise InputError(f"{path}, sheet {title!r}, cell {cell}: {fault}")
            name, origin = (path.stem, str(path)) if len(chosen) == 1 else (title, f"{path}, sheet {title!r}")
            tables.append(parse_text(sheet_text(sheet), name, origin, id_column, has_text))
    if not tables:
        raise InputError(f"{path}: is empty. Give a table with one row for each sample.")
    return tables


def sheet_text(sheet: pd.DataFrame) -> TextIO:
    """Return a sheet's cells as a CSV file, without any empty columns on its left."""
    margin = int(np.argmax((sheet != "").any().to_numpy()))
    return io.StringIO(sheet.iloc[:, margin:].to_csv(header=False, index=False))


def _has_values(sheet: pd.DataFrame) -> bool:
    """Whether a good part of the lowest cells are values, or else most rows hold only values after their id."""
    rows = [[str(cell).strip() for cell in row if cell != ""] for row in sheet.to_numpy()]
    rows = [row for row in rows if len(row) > (sheet.shape[1] > 1)][-HEAD_LINES:]
    marks = [[cell in MISSING or layouts.is_value(cell) or cell.startswith(("=", "#")) for cell in row] for row in rows]
    is_dense = sum(map(sum, marks)) > sum(map(len, marks)) / 4
    return is_dense or sum(len(row) > 1 and all(row[1:]) for row in marks) >= max(1, len(marks) / 2)


def _head(file: TextIO) -> list[str]:
    head = list(islice(file, WIDE_HEAD_LINES))
    has_long_lines = min(map(len, head[WIDE_HEAD_LINES // 4 :]), default=0) > WIDE_LINE_CHARACTERS
    return head if has_long_lines else [*head, *islice(file, HEAD_LINES - WIDE_HEAD_LINES)]


def _most_cells(line: str) -> int:
    """Count a line's cells by whichever separator gives the most, without parsing it."""
    counts = [line.count(separator) + 1 for separator in layouts.SEPARATORS if separator != " "]
    return max(*counts, len(line.split(maxsplit=MOST_COLUMNS)))


def parse_text(
    file: TextIO,
    name: str,
    origin: str,
    id_column: str | None,
    has_text: bool,
    size: int = 0,
    smiles: re.Pattern[str] | None = None,
) -> Table:
    """Return the table in a delimited text of `size` bytes. `has_text` and `smiles` are as in `layout.detect`.

    Raises:
        InputError: If the text is too large, or is no table, or could be read in two ways.
    """
    head = _head(file)
    check_size(origin, 0, max((_most_cells(line) for line in head if len(line) > MOST_COLUMNS), default=0))
    layout = layouts.detect(head, origin, has_text, smiles)
    rows = size / max(1, *map(len, head[layout.skipped_lines :])) if head[layout.skipped_lines :] else 0
    check_size(origin, rows / 2, layout.width, BYTES_PER_CELL * rows * layout.width)

    def body() -> TextIO:
        file.seek(0)
        for _ in range(layout.skipped_lines):
            file.readline()
        return file

    if not (is_plain := all(_plainly_fits(line, layout) for line in body())):
        _check_widths(body(), layout, origin)
    decimal = "." if has_text else layouts.decimal_mark(body(), layout.separator, origin)
    header = layout.confirmed(body()).header or []
    if not header and not has_text:
        note(f"{origin}: seems to have no header, so its first row is taken as values.")
    # Columns that may hold ids are read as text, so that 007 stays 007.
    textual = {0, *(range(layout.width) if has_text else _codes(layout))} | {
        number
        for number, heading in enumerate(header)
        if ID_COLUMN.fullmatch(heading) or heading.casefold() == (id_column or "").casefold()
    }
    is_wide = layout.width > WIDEST_IN_PARTS
    parse = partial(
        pd.read_csv,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        header=None,
        decimal=decimal,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=MISSING,
        low_memory=not is_wide,
    )
    frame = read_wide(body, layout, textual, parse) if is_wide and is_plain else None
    if frame is None:
        frame = parse(body(), usecols=range(layout.width), **text_options(range(layout.width), textual))
    if header and layout.width <= WIDE and (worded := _may_be_categories(frame, header, textual)):
        frame[worded] = parse(body(), usecols=worded, **text_options(worded, worded))
    columns = names(header) if header else None
    return _without_margins(Table(name, origin, frame, None, columns, True, decimal, separator=layout.separator))


def _may_be_categories(frame: pd.DataFrame, header: list[str], textual: set[int]) -> list[int]:
    """Return the columns that have missing values and no numbers. They are read again as text, as NA may be a level."""
    gaps = frame.isna()
    doubtful = gaps.all() | (gaps.any() & frame.dtypes.map(lambda dtype: dtype.kind == "O"))
    return [position for position in frame.columns[doubtful] if header[position] and position not in textual]


def _codes(layout: layouts.Layout) -> list[int]:
    """The columns that begin with distinct whole numbers of one length, as ids padded with zeros do."""
    rows = [row for row in layout.first_rows if len(row) >= layout.width]
    columns = {position: {row[position] for row in rows} for position in telling_positions(layout.width)}
    return [
        position
        for position, cells in columns.items()
        if len(cells) == len(rows) and all(map(str.isdigit, cells)) and len(set(map(len, cells))) == 1
    ]


def _plainly_fits(line: str, layout: layouts.Layout) -> bool:
    if '"' in line and (line.count('"') % 2 or layout.separator in "".join(line.split('"')[1::2])):
        return False
    return line.count(layout.separator) == layout.width - 1 or not line.strip(layout.separator + " \t\n")


def _check_widths(lines: Iterable[str], layout: layouts.Layout, origin: str) -> None:
    """pandas pads a short row in silence, though the cell that it lacks could be any."""
    try:
        for above, row in layouts.split(lines, layout.separator):
            if any(_holds_rows(cell, layout) for cell in row if "\n" in cell):
                raise InputError(
                    f"{origin}: a quote opens in line {layout.skipped_lines + above + 1} and swallows the rows below. "
                    "Remove that quotation mark, or close it."
                )
            if len(row) < layout.width or any(row[layout.width :]):
                raise InputError(
                    f"{origin}: line {layout.skipped_lines + above + 1} has {len(row)} cell(s), and the "
                    f"table has {layout.width} columns. Mend or delete that line."
                    + " A thousands separator may have split a number."
                    * (len(row) > layout.width)
                )
    except csv.Error as error:
        raise InputError(f"{origin}: {error}. Look for a quote that is never closed.") from error


def _holds_rows(cell: str, layout: layouts.Layout) -> bool:
    """Whether a cell of several lines is really rows, as it is if it holds a row's tabs, or a SMILES as a field."""
    fields = [field for line in cell.splitlines()[1:] for field in line.split(layout.separator)]
    is_telling = layout.separator == "\t" or any(len(field) > 2 and is_likely_molecule(field) for field in fields)
    return is_telling and cell.count(layout.separator) >= layout.width - 1


def _without_margins(table: Table) -> Table:
    """Leave out the columns that have neither a name nor a value, as spreadsheets add them."""
    edges = [0, table.shape[1] - 1]
    nameless = edges if table.columns is None else np.flatnonzero(table.columns == "").tolist()
    return table.without([number for number in nameless if (names(table.column(number)) == "").all()])
