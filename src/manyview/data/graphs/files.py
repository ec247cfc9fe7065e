"""Files of molecules as frames of text, with a row for each molecule: tables, `.smi` and `.sdf`."""

import re
from collections.abc import Iterable
from itertools import dropwhile
from pathlib import Path

import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.data.graphs.smiles import EXTENSION, SMILES, SMILES_HEADING
from manyview.io.endings import ending_of
from manyview.io.opening import HEAD_LINES, open_text, read_parquet
from manyview.io.tables import layout
from manyview.io.tables.table import as_text
from manyview.io.workbooks import read_sheets

STRUCTURE_HEADING = re.compile(r"structures?|mol(ecule)?s?|compounds?|drugs?|ligands?", re.IGNORECASE)
# The characters of a CXSMILES extension that could be taken for separators, and private-use ones to stand for them.
SEPARATING, STAND_INS = " |,;", "\ue000\ue001\ue002\ue003"
HIDE, REVEAL = str.maketrans(SEPARATING, STAND_INS), str.maketrans(STAND_INS, SEPARATING)
Rows = list[tuple[int, list[str]]]  # the cells of each line that has any, with the number of lines above it


def open_molecules(path: Path, smiles_column: str | None) -> pd.DataFrame:
    ending = ending_of(path)
    if ending in (".sdf", ".sd", ".mol"):
        return _read_sdf(path)
    if ending == ".parquet":
        return as_cells(read_parquet(path))
    if ending == ".xlsx":
        return _read_workbook(path, smiles_column)
    with open_text(path) as (file, _):
        lines = file.readlines()
        if is_smi := ending in (".smi", ".smiles"):
            lines = ["\n" if line.startswith("#") else line for line in lines]
        lines = [_hide_extensions(line, is_smi) if "|" in line else line for line in lines]
        separator = layout.separator_of(lines[:HEAD_LINES])
        if all(re.fullmatch(r'"[^"]*"( ("[^"]*"|[^\s",]+))+\s*', line) for line in lines[1:HEAD_LINES] or [""]):
            separator = " "  # as R writes tables
        elif _is_spaced(lines[:HEAD_LINES], separator):
            return _table(_revealed(_split_at_spaces(lines)), str(path), smiles_column, names_second=True)
        frame = _table(_revealed(layout.split(lines, separator)), str(path), smiles_column, ending == ".smi")
    # Only labels are numbers here, and they are checked if they are used.
    frame.attrs["separator"] = separator
    return frame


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


def _revealed(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    return [(above, [cell if cell.isascii() else cell.translate(REVEAL) for cell in cells]) for above, cells in rows]


def _is_spaced(lines: list[str], separator: str) -> bool:
    """Whether lines are a SMILES, spaces and a name, which may hold commas."""
    starts = [re.match(r"(\S+)[ \t]+\S", line) for line in lines if line.strip()]
    tabbed = separator == "\t" and all("\t" in line for line in lines[len(lines) // 2 :] if " " in line.strip())
    return not tabbed and 2 * sum(
        bool(start and SMILES.fullmatch(start[1].translate(REVEAL))) for start in starts
    ) > len(starts)


def _split_at_spaces(lines: list[str]) -> Rows:
    """Under a header, as many cells as it has; without one, all that follows the SMILES is its name."""
    filled = [(above, line.strip()) for above, line in enumerate(lines) if line.strip()]
    first = filled[0][1].split()
    width = len(first) if SMILES_HEADING.fullmatch(first[0]) else 2
    cut = [(above, line.split(maxsplit=width - 1)) for above, line in filled]
    return [(above, cells + [""] * (width - len(cells))) for above, cells in cut]


def _read_workbook(path: Path, smiles_column: str | None) -> pd.DataFrame:
    found = {}
    for title, sheet in read_sheets(path).items():
        rows = [(above, row) for above, row in enumerate(sheet.map(as_text).to_numpy().tolist()) if any(row)]
        if _header_number(rows, smiles_column) is not None or _first_molecule(rows) is not None:
            found[title] = rows
    if len(found) != 1:
        raise InputError(f"{path}: {len(found)} of its sheets hold SMILES. Save the molecules as a single sheet.")
    return _table(found.popitem()[1], str(path), smiles_column)


def _header_number(rows: Rows, smiles_column: str | None) -> int | None:
    """The last row above the molecules that names a SMILES column: a title may use the word too."""
    named = [
        number
        for number, (_, cells) in enumerate(rows[: _first_molecule(rows) or HEAD_LINES])
        if any(
            SMILES_HEADING.fullmatch(cell) or cell.casefold() == (smiles_column or "\0").casefold() for cell in cells
        )
    ]
    widest = max((sum(map(bool, cells)) for _, cells in rows[:HEAD_LINES]), default=0)
    return next((n for n in reversed(named) if sum(map(bool, rows[n][1])) > 1 or widest <= 2), None)


def _first_molecule(rows: Rows) -> int | None:
    """The first row with a SMILES in the column that has the most different ones."""
    found: dict[int, dict[str, int]] = {}
    for number, (_, cells) in enumerate(rows[:HEAD_LINES]):
        for column, cell in enumerate(cells):
            if SMILES.fullmatch(cell):
                found.setdefault(column, {}).setdefault(cell, number)
    return min(max(found.values(), key=lambda firsts: sum(map(len, firsts))).values()) if found else None


def _table(rows: Rows, origin: str, smiles_column: str | None, names_second: bool = False) -> pd.DataFrame:
    """Titles are left out. Without a header, columns are named by their number from 1."""
    top, first = _header_number(rows, smiles_column), _first_molecule(rows)
    unnamed = top is None and bool(first)
    top = _unnamed_header(rows, first or 0) if unnamed else top
    # Without a header, a row of the table's width above the first molecule is one that cannot be read.
    start = (
        top + 1
        if top is not None
        else next((n for n in range(first or 0) if _is_like(rows[n][1], rows[first or 0][1])), first or 0)
    )
    body = list(dropwhile(lambda row: row[1][0].startswith("RESULT_"), rows[start:]))  # PubChem's notes on the columns
    if top is not None and body and layout.is_units_row([cells for _, cells in body[:HEAD_LINES]], origin):
        body = body[1:]
    if unnamed and start and not any(STRUCTURE_HEADING.fullmatch(cell) for cell in rows[start - 1][1]):
        note(f"{origin}: the molecules are taken to start below {examples(rows[start - 1][1])}, as a header or title.")
    if not body:
        raise InputError(f"{origin}: has no molecules. Give a table with a SMILES in each row.")
    header = rows[top][1] if top is not None else [str(number + 1) for number in range(len(body[0][1]))]
    if top is None and names_second and len(header) > 1:
        header[1] = "name"
    if all(len(cells) == len(header) + 1 and cells[-1] for _, cells in body):  # R leaves out the corner cell
        header = ["", *header]
    for above, cells in body:
        if any(
            "\n" in cell
            and any(map(SMILES.fullmatch, re.split(r"[\s,;|]", cell.partition("\n")[2])[:40]))
            and re.search(r"[,;\t|]", cell)
            for cell in cells
        ):
            raise InputError(
                f"{origin}: a quote opens in line {above + 1} and swallows the rows below. Remove or close it."
            )
        if any(cells[len(header) :]) or (len(cells) < len(header) and any(header[len(cells) :]) and not names_second):
            raise InputError(
                f"{origin}: line {above + 1} has {len(cells)} cell(s), and the table has {len(header)} columns. "
                "Mend or delete that line."
            )
    padding = [""] * len(header)
    return pd.DataFrame([(cells + padding)[: len(header)] for _, cells in body], columns=header, dtype=object)


def _is_like(cells: list[str], molecule: list[str]) -> bool:
    """Whether a row has a number, or a code of the same form as the molecule's."""
    pairs = zip(cells, molecule, strict=False)
    codes = (
        re.search(r"\d", ours) and re.sub(r"\d+", "", ours) == re.sub(r"\d+", "", theirs) for ours, theirs in pairs
    )
    return len(cells) == len(molecule) and (any(map(layout.NUMBER.fullmatch, cells)) or any(codes))


def _unnamed_header(rows: Rows, first: int) -> int | None:
    """Above the first molecule, the last row of the table's width that has no number and is nearly full."""
    width = len(rows[first][1])
    for number in reversed(range(first)):
        cells = rows[number][1]
        full = sum(map(bool, cells)) >= min(width, max(2, sum(map(bool, rows[first][1])) - 1))
        if full and not _is_like(cells, rows[first][1]):
            return number
    return None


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
