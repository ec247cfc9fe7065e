"""Excel sheets as cells. pandas would read an error, a formula without a result and a merged cell as empty."""

import re
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from manyview.core.errors import examples, note, optional, reading

ERROR = re.compile(r"#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|FIELD!|BLOCKED!|UNKNOWN!|GETTING_DATA)")
FORMULA_OR_MERGE = re.compile(rb"<(?:\w+:)?(?:f|mergeCell)[ />]")


def read_sheets(path: Path, rows: int | None = None) -> dict[str, pd.DataFrame]:
    """Read the cells of a workbook's visible sheets.

    Args:
        path: An .xlsx file.
        rows: If given, only this many rows are read, for a quick look that does not check them.

    Returns:
        A frame for each sheet's title, with "" in empty cells. An error or a formula without a result is there as
        text, and `attrs["faults"]` maps the address of the first cell that has no usable value to the cause and remedy.

    Raises:
        InputError: If the file is not a workbook, or openpyxl is not installed.
    """
    openpyxl = optional("openpyxl", "tables", f"{path}: reading Excel")
    with (
        reading(path, "an Excel workbook"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if rows is None and (hidden := [sheet.title for sheet in book.worksheets if sheet not in visible]):
            note(f"{path}: the hidden sheet(s) {examples(hidden, 30)} are left out.")
        return {sheet.title: _read_sheet(sheet, path, rows) for sheet in visible}


def _read_sheet(sheet: Any, path: Path, rows: int | None) -> pd.DataFrame:
    from openpyxl.utils import get_column_letter

    sheet.reset_dimensions()  # some programs state a wrong size
    cells, faults = {}, {}
    for row, values in enumerate(sheet.iter_rows(max_row=rows, values_only=True), 1):
        for column, value in enumerate(values, 1):
            if value is not None and value != "":
                cells[row, column] = int(value) if isinstance(value, float) and value.is_integer() else value
                if isinstance(value, str) and ERROR.fullmatch(value):
                    faults[f"{get_column_letter(column)}{row}"] = f"holds the error {value}. Fix the cell, or empty it."
    if rows is None:
        # openpyxl streams only the values. Its public way to the rest builds an object for every cell, twice over.
        with sheet._get_source() as source:
            content = source.read()
        if FORMULA_OR_MERGE.search(content):
            root = ElementTree.fromstring(content)
            faults |= _mark_formulas(root, cells, path) | _fill_merged(root, cells)
    height, width = (max((place[axis] for place in cells), default=0) for axis in (0, 1))
    grid = [[cells.get((row, column), "") for column in range(1, width + 1)] for row in range(1, height + 1)]
    frame = pd.DataFrame(grid, dtype=object)
    frame.attrs["faults"] = dict(list(faults.items())[:1])  # pandas copies attrs at every step
    return frame


def _mark_formulas(root: ElementTree.Element, cells: dict[tuple[int, int], Any], path: Path) -> dict[str, str]:
    """Programs that write formulas do not calculate them: openpyxl stores no result, and XlsxWriter stores 0."""
    from openpyxl.utils.cell import coordinate_to_tuple

    formulas = [cell for cell in root.iterfind(".//{*}c[@r]") if cell.find("{*}f") is not None]
    if not (all(cell.findtext("{*}v") == "0" for cell in formulas) and _awaits_calculation(path)):
        # The result may also be an empty text, which has the type "str".
        formulas = [cell for cell in formulas if not cell.findtext("{*}v") and cell.get("t") != "str"]
    cells.update({coordinate_to_tuple(cell.attrib["r"]): f"={cell.findtext('{*}f')}" for cell in formulas})
    fault = "holds a formula that was never calculated. Open the workbook in Excel or LibreOffice, and save it."
    return {cell.attrib["r"]: fault for cell in formulas}


def _awaits_calculation(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        parts = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
        return any(re.search(rb'fullCalcOnLoad="(1|true)"', part) for part in parts)


def _fill_merged(root: ElementTree.Element, cells: dict[tuple[int, int], Any]) -> dict[str, str]:
    """A value that is merged down a column belongs to each of its rows. A text across columns is a title or heading."""
    from openpyxl.utils import range_boundaries

    faults, last_row = {}, max((row for row, _ in cells), default=0)
    for merged in root.iterfind(".//{*}mergeCell"):
        left, top, right, bottom = range_boundaries(merged.attrib["ref"])
        value = cells.get((top, left), "")
        if left == right and value != "":
            cells.update({(row, left): value for row in range(top, min(bottom, last_row) + 1)})
        elif isinstance(value, int | float):
            faults[merged.attrib["ref"]] = "is one value merged across columns. Unmerge the cells, and fill each one."
    return faults
