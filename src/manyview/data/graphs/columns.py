"""Which columns of a frame of text are the SMILES, the ids and the labels. No other is ever a feature."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.io.smiles import SMILES_HEADING, look_like_smiles
from manyview.io.tables.id_columns import most_distinct
from manyview.io.tables.layout import NUMBER, decimal_mark_of
from manyview.io.tables.table import as_labels, positions_of
from manyview.io.tables.vocabulary import ID_COLUMN, UNNAMED_COLUMN
from manyview.views.molecules.chemistry import is_molecule

ID_HEADING = re.compile(
    rf"{ID_COLUMN.pattern}|.*(chembl|mol|molecule|compound|cmpd|zinc|drug).?id"
    r"|(.*[ _.])?[cs]id|idx|num|no\.?|cas([ _.-]?(rn|no|number))?|molregno|inchi.?key",
    re.I,
)
NAME_HEADING = re.compile(r"(.*[ _.])?name|title|compound|molecule|drug", re.IGNORECASE)
OTHER_THINGS = re.compile(r"assay|target|doc|cell|tissue|activity|source|plate|protein", re.IGNORECASE)  # have ids too
JUDGED_ROWS = 100


def named(cells: pd.DataFrame, name: str, what: str) -> int:
    if not (found := positions_of(name, cells.columns)):
        raise unknown(f"{what} column", name, cells.columns)
    return found[0]


def smiles_position(cells: pd.DataFrame, name: str | None, origin: str) -> int:
    if name:
        return named(cells, name, "SMILES")
    head = cells.iloc[:: max(1, len(cells) // JUDGED_ROWS)]
    headed = [n for n, heading in enumerate(cells.columns) if SMILES_HEADING.fullmatch(heading)]
    exact = [n for n in headed if cells.columns[n].lower() == "smiles"]
    found = exact or headed
    if len(found) != 1 or not (exact or _holds_molecules(head.iloc[:, found[0]])):
        holding = [n for n in range(cells.shape[1]) if _holds_molecules(head.iloc[:, n])]
        # Codes such as CI or N are molecules too, but few and short.
        varied = [n for n in holding if head.iloc[:, n].nunique() > 3 or head.iloc[:, n].str.len().max() > 3]
        found = [n for n in found if n in holding] or varied or holding or found
    if len(found) != 1:
        problem = f"any of {examples(cells.columns[found])} could be" if found else "no column seems to hold"
        raise InputError(
            f"{origin}: {problem} the SMILES. Name the column with --smiles-column, or for tables of numbers "
            "give one file for each view."
        )
    return found[0]


def _holds_molecules(column: pd.Series) -> bool:
    filled = column[column != ""]
    return look_like_smiles(filled) and filled.map(is_molecule).mean() > 0.5


def row_ids(
    cells: pd.DataFrame, name: str | None, earlier: str | None, smiles: int, origin: str
) -> tuple[int | None, list[Any]]:
    """The first column of ids, or else of names, that tells all the rows apart. Failing that, row numbers from 0.

    The column that the user names must do so. The `earlier` one, which held a run's ids, is tried first.
    """
    if name:
        position = named(cells, name, "id")
        if fault := _id_fault(cells.iloc[:, position]):
            raise InputError(f"{origin}: the id column {name!r} has {fault}. Mend that, or name no id column.")
        return position, cells.iloc[:, position].tolist()
    candidates = [
        position
        for pattern in (ID_HEADING, NAME_HEADING, UNNAMED_COLUMN)
        for position, heading in enumerate(cells.columns)
        if pattern.fullmatch(heading) and not OTHER_THINGS.match(heading) and position != smiles
    ]
    if all(map(str.isdigit, cells.columns)):  # there is no header, so any column of words may be the ids
        candidates = [
            n for n in range(cells.shape[1]) if n != smiles and not cells.iloc[:, n].str.fullmatch(NUMBER).any()
        ]
    candidates = [named(cells, earlier, "id"), *candidates] if earlier else candidates
    position, share = most_distinct({n: cells.iloc[:, n] for n in candidates})
    if share == 1:
        return position, cells.iloc[:, position].tolist()
    if share:
        fault = _id_fault(cells.iloc[:, position])
        note(f"{origin}: the column {cells.columns[position]!r} has {fault}, so the ids are row numbers from 0.")
    return None, list(range(len(cells)))


def _id_fault(column: pd.Series) -> str:
    if (column == "").any():
        return "empty cells"
    return "" if column.is_unique else f"repeats, such as {examples(column[column.duplicated()], 1)}"


def label_positions(cells: pd.DataFrame, names: Sequence[str], taken: Sequence[int | None]) -> tuple[list[int], str]:
    """The columns named; else those of 0 and 1 if no other holds numbers, or the only one. Or why there are none."""
    if names:
        return [named(cells, name, "label") for name in names], ""
    values = {
        position: set(as_labels(cells.iloc[:, position].unique())) - {None}
        for position, heading in enumerate(cells.columns)
        if position not in taken
        and not any(
            pattern.fullmatch(heading) for pattern in (ID_HEADING, NAME_HEADING, UNNAMED_COLUMN, SMILES_HEADING)
        )
    }
    values = {position: found for position, found in values.items() if len(found) > 1}
    numeric = [n for n, found in values.items() if 2 * sum(bool(NUMBER.fullmatch(text)) for text in found) > len(found)]
    if len(numeric) == 1 or (numeric and all(values[n] <= {"0", "1", "0.0", "1.0"} for n in numeric)):
        return numeric, ""
    if len(values) <= 1:
        return list(values), ""
    return [], f"Any of {examples(cells.columns[list(values)], 12)} could be the labels. Name them with --label-column."


def labels_at(cells: pd.DataFrame, positions: list[int], origin: str) -> np.ndarray:
    """(rows,) for one column and (rows, columns) for more. Numbers get a decimal point."""
    texts = [re.sub("^\N{MINUS SIGN}", "-", cell) for cell in cells.iloc[:, positions].to_numpy().ravel()]
    if commas := {text for text in texts if "," in text and NUMBER.fullmatch(text)}:
        mark = "." if decimal_mark_of(texts, cells.attrs.get("separator", ","), origin) == "," else ""
        texts = [text.replace(",", mark) if text in commas else text for text in texts]
    return as_labels(texts).reshape(-1 if len(positions) == 1 else (-1, len(positions)))
