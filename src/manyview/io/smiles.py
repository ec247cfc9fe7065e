"""Telling SMILES from other text by its look, without RDKit."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from manyview.io.opening import HEAD_LINES, open_text
from manyview.io.workbooks import read_sheets

_ATOM = r"\[[^\]\s]+\]|Br|Cl|[BCNOPSFIbcnops*]"
SMILES = re.compile(rf"(?:{_ATOM})(?:{_ATOM}|[-=#$:/\\.()%<>\d])*+(?: \|.*\||\ue000.*)?")
# What may follow a SMILES between bars, such as |&1:1,3| for a racemate. It starts with a field of CXSMILES.
EXTENSION = re.compile(r"(?<=\S)[ \t]+(\|(?:[$(]|r(?=[,|])|[&^o]\d+:|[A-Za-z]+:)[^|\t\n]*\|)")
SMILES_HEADING = re.compile(r"(.*[ _.(-]|canonical|isomeric|cx|connectivity)?smiles?([ _.)-].*|string)?|smi", re.I)
# The characters of an extension that could be taken for separators, and private-use ones to stand for them.
SEPARATING, STAND_INS = " |,;", "\ue000\ue001\ue002\ue003"
HIDE, REVEAL = str.maketrans(SEPARATING, STAND_INS), str.maketrans(STAND_INS, SEPARATING)
CODE = re.compile(r"[A-Za-z]{1,3}[-\d.]+")  # as in S001


def look_like_smiles(cells: Iterable[Any]) -> bool:
    """Whether most of the filled cells do."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()]
    return 2 * sum(bool(SMILES.fullmatch(text)) for text in texts) > len(texts)


def table_has_smiles(lines: list[str]) -> bool:
    """From a table's first lines: a heading says so, or most lines hold what is likelier a molecule than a code."""
    rows = [re.split(r"[\s,;|\"]+", line.strip()) for line in lines if re.search(r"\w", line)]
    if any(SMILES_HEADING.fullmatch(cell) for row in rows for cell in row):
        return True
    molecules = {cell for row in rows for cell in row if is_likely_molecule(cell)}
    return len(molecules) > min(3, len(rows) / 3) and max(map(len, molecules)) > 2


def is_likely_molecule(cell: str) -> bool:
    """Each ring's digit comes twice, unlike those of a lipid's name, such as C18.1n.9."""
    digits = Counter(re.findall(r"%\d\d|\d", re.sub(r"\[.*?\]", "", cell)))
    return bool(SMILES.fullmatch(cell)) and not CODE.fullmatch(cell) and not any(n % 2 for n in digits.values())


def file_has_smiles(path: Path) -> bool:
    ending = path.suffix.lower()
    if ending == ".xlsx":
        sheets = read_sheets(path, HEAD_LINES)
        return any(table_has_smiles(sheet.to_csv(index=False).splitlines()) for sheet in sheets.values())
    if ending == ".parquet":  # one table is too few views
        return True
    with open_text(path, "a table") as (file, _):
        head = file.read(2**16)
    return table_has_smiles(head.splitlines()[:HEAD_LINES])
