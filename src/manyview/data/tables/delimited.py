"""CSV, TSV and Excel sheets as tables."""

import csv
import io
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, optional, reading
from manyview.data.tables import layout as layouts
from manyview.data.tables.table import Table, names
from manyview.data.tables.vocabulary import ID_COLUMN, MISSING

HEAD_LINES = 60


def read_text(path: Path, id_column: str | None, has_text: bool = False) -> list[Table]:
    with reading(path, "UTF-8 text"):
        text = path.read_text(encoding="utf-8-sig")
    return [parse(text, path.stem, str(path), id_column, has_text)]


def read_workbook(path: Path, id_column: str | None, has_text: bool = False) -> list[Table]:
    """One table for each sheet that holds values: a sheet of notes is none."""
    optional("openpyxl", "tables", f"{path}: reading Excel")
    with reading(path, "an Excel workbook"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    numeric = {name: sheet for name, sheet in filled.items() if _has_numbers(sheet)}
    texts = {}
    for name, sheet in (filled if has_text else numeric or filled).items():
        margin = int(np.argmax((sheet != "").any().to_numpy()))
        texts[name] = sheet.iloc[:, margin:].to_csv(header=False, index=False)
    if len(texts) <= 1:
        return [parse("".join(texts.values()), path.stem, str(path), id_column, has_text)]
    return [parse(text, name, f"{path}, sheet {name!r}", id_column, has_text) for name, text in texts.items()]


def _has_numbers(sheet: pd.DataFrame) -> bool:
    cells = [str(cell) for cell in sheet.tail(HEAD_LINES).to_numpy().ravel() if cell != ""]
    return sum(bool(layouts.NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 4


def parse(text: str, name: str, origin: str, id_column: str | None, has_text: bool) -> Table:
    with reading(origin, "a table"):
        lines = text.split("\n")
        layout = layouts.detect(list(islice(lines, HEAD_LINES)), origin, has_text)
        header = layout.header or []
        # Columns that may hold ids are read as text, so that 007 stays 007.
        textual = {0} | {
            number
            for number, heading in enumerate(header)
            if has_text or ID_COLUMN.fullmatch(heading) or heading.casefold() == (id_column or "").casefold()
        }
        body = lines[layout.skipped_lines :]
        _check_widths(body, layout, origin)
        frame = pd.read_csv(
            io.StringIO("\n".join(body)),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            usecols=range(layout.width),
            decimal=layout.decimal,
            skipinitialspace=True,
            converters=dict.fromkeys(textual, str.strip),
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
        )
    frame[0] = frame[0].fillna("")
    table = Table(name, origin, frame, None, names(header) if header else None, True, layout.decimal)
    return _without_margins(table)


def _check_widths(lines: list[str], layout: layouts.Layout, origin: str) -> None:
    """pandas pads a short row in silence, though the cell that it lacks could be any."""
    separator = layout.separator
    if all(line.count(separator) == layout.width - 1 or not line.strip(separator + " \t") for line in lines):
        return
    csv.field_size_limit(max(csv.field_size_limit(), *map(len, lines)))
    for above, row in layouts.split(lines, separator):
        if len(row) < layout.width or any(row[layout.width :]):
            raise InputError(
                f"{origin}: line {layout.skipped_lines + above + 1} has {len(row)} cell(s), and the "
                f"table has {layout.width} columns. Mend or delete that line."
            )


def _without_margins(table: Table) -> Table:
    """Leave out the columns that have neither a name nor a value, as spreadsheets add them."""
    nameless = range(table.shape[1]) if table.columns is None else np.flatnonzero(table.columns == "").tolist()
    edge = [number for number in nameless if table.columns is not None or number in (0, table.shape[1] - 1)]
    empty = [number for number in edge if (table.column(number).isna() | (table.column(number) == "")).all()]
    table = table.without(empty)
    return replace(table, values=table.values.reset_index(drop=True))
