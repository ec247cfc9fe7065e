"""Files of molecules as frames of text, with a row for each molecule: tables, `.smi` and `.sdf`."""

import io
import re
from pathlib import Path
from typing import TextIO

import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.io.endings import ending_of
from manyview.io.opening import HEAD_LINES, open_text, read_parquet
from manyview.io.smiles import EXTENSION, HIDE, REVEAL, SMILES, SMILES_HEADING
from manyview.io.tables import layout
from manyview.io.tables.delimited import parse_text, sheet_text
from manyview.io.tables.row_names import blank_rows
from manyview.io.tables.table import as_text
from manyview.io.workbooks import read_sheets

STRUCTURE_HEADING = re.compile(r"structures?|mol(ecule)?s?|compounds?|drugs?|ligands?", re.IGNORECASE)
PUBCHEM_NOTE = re.compile(r'"?RESULT_[A-Z_]+\b')  # starts a line that describes the columns


def open_molecules(path: Path, smiles_column: str | None) -> pd.DataFrame:
    """Return a file's cells as text. Without a header, its columns are named by their number from 1."""
    ending = ending_of(path)
    headings = re.compile("|".join(filter(None, [SMILES_HEADING.pattern, re.escape(smiles_column or "")])), re.I)
    if ending in (".sdf", ".sd", ".mol"):
        return _read_sdf(path)
    if ending == ".parquet":
        return as_cells(read_parquet(path))
    if ending == ".xlsx":
        return _cells(_sheet_of_molecules(path, headings), path, headings)
    with open_text(path) as (file, _):
        is_smi = ending in (".smi", ".smiles")
        lines = ["\n" if (is_smi and line.startswith("#")) or PUBCHEM_NOTE.match(line) else line for line in file]
        lines = [_hide_extensions(line, is_smi) if "|" in line else line for line in lines]
        separator = layout.separator_of(lines[:HEAD_LINES])
        if _is_spaced(lines[:HEAD_LINES], separator):
            rows = _split_at_spaces(lines)
        elif is_smi and separator == "\t":
            rows = [row for _, row in layout.split(lines, separator)]
        else:
            return _cells(io.StringIO("".join(lines)), path, headings, names_second=is_smi)
        # In a list of molecules some may have no name, so these rows are filled up to one width.
        padded = pd.DataFrame(rows).to_csv(sep="\t", header=False, index=False)
        return _cells(io.StringIO(padded), path, headings, names_second=True)


def _cells(text: TextIO, path: Path, headings: re.Pattern[str], names_second: bool = False) -> pd.DataFrame:
    table = parse_text(text, path.stem, str(path), None, has_text=True, smiles=headings)
    cells = table.take_rows(~blank_rows(table)).values.astype(object).reset_index(drop=True)
    cells = cells.map(lambda cell: cell if cell.isascii() else cell.translate(REVEAL))
    if table.columns is None:
        cells.columns = ["name" if names_second and n == 1 else str(n + 1) for n in range(table.shape[1])]
    else:
        cells.columns = table.columns
        if not any(headings.fullmatch(name) or STRUCTURE_HEADING.fullmatch(name) for name in table.columns):
            note(f"{path}: the molecules are taken to start below {examples(table.columns)}, as a header or title.")
    # Only labels are numbers here, and they are checked if they are used.
    cells.attrs["separator"] = table.separator
    return cells


def as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame in memory as text. An index that is not row numbers becomes the first column."""
    cells = frame.map(as_text).rename(columns=lambda name: str(name).strip())
    if not frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.is_unique:
        cells.insert(0, "", list(map(as_text, frame.index)), allow_duplicates=True)
    return cells.reset_index(drop=True)


def _hide_extensions(line: str, after_tab: bool) -> str:
    """Join each CXSMILES extension to its SMILES, so that the two stay in one cell."""
    return EXTENSION.sub(
        lambda found: f" {found[1]}".translate(HIDE) if after_tab or "\t" not in found[0] else found[0], line
    )


def _is_spaced(lines: list[str], separator: str) -> bool:
    """Whether lines are a SMILES, spaces and a name, which may hold commas."""
    starts = [re.match(r"(\S+)[ \t]+\S", line) for line in lines if line.strip()]
    tabbed = separator == "\t" and all("\t" in line for line in lines[len(lines) // 2 :] if " " in line.strip())
    return not tabbed and 2 * sum(bool(start and SMILES.fullmatch(start[1])) for start in starts) > len(starts)


def _split_at_spaces(lines: list[str]) -> list[layout.Row]:
    """Under a header, as many cells as it has; without one, all that follows the SMILES is its name."""
    filled = list(filter(None, map(str.strip, lines)))
    first = filled[0].split()
    return [line.split(maxsplit=len(first) - 1 if SMILES_HEADING.fullmatch(first[0]) else 1) for line in filled]


def _sheet_of_molecules(path: Path, headings: re.Pattern[str]) -> TextIO:
    found = []
    for sheet in read_sheets(path).values():
        rows = [row for row in sheet.map(as_text).to_numpy().tolist() if any(row)][:HEAD_LINES]
        if rows and layout.top_of_molecules(rows, max(sum(map(bool, row)) for row in rows), headings):
            found.append(sheet)
    if len(found) != 1:
        raise InputError(f"{path}: {len(found)} of its sheets hold SMILES. Save the molecules as a single sheet.")
    return sheet_text(found[0])


def _read_sdf(path: Path) -> pd.DataFrame:
    """A record that RDKit cannot parse keeps its row, with no SMILES."""
    from rdkit import Chem, rdBase

    from manyview.views.molecules.stereo import to_smiles

    with open_text(path, "an SDF file") as (file, _):
        records = [record for record in re.split(r"(?m)^\${4}.*\n?", file.read()) if record.strip()]
    rows = []
    with rdBase.BlockLogs():
        for record in records:
            if len(re.findall(r"(?m)^M  END", record)) > 1:
                raise InputError(f"{path}: has molecules with no line of $$$$ between them. Add one after each.")
            # Three lines come before the counts, unless a blank one was added or lost between records.
            lines = record.splitlines()
            counts = next((n for n, line in enumerate(lines) if re.search(r"V[23]000\s*$", line)), 3)
            record = "\n".join(["", "", "", *lines][counts:]) + "\n"
            molecule = Chem.MolFromMolBlock(record) or Chem.MolFromMolBlock(record, sanitize=False)
            fields = dict(re.findall(r"(?m)^>.*?<(.+?)>.*\n(.*)", record))
            fields = {name: value.strip() for name, value in fields.items() if not SMILES_HEADING.fullmatch(name)}
            title = record.partition("\n")[0].strip()
            rows.append({"smiles": to_smiles(molecule) if molecule else "", "title": title, **fields})
    if not rows:
        raise InputError(f"{path}: has no molecules. Check the file.")
    return pd.DataFrame(rows, dtype=object).fillna("")
