"""A table of ids and labels, matched to samples."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.data.tables.inputs.id_columns import is_count
from manyview.data.tables.inputs.sources import open_file
from manyview.data.tables.inputs.table import Table, as_labels, dense_frame, names
from manyview.data.tables.inputs.vocabulary import LABEL_COLUMN, UNNAMED_COLUMN


def labels_from_file(
    path: Path, ids: Sequence[Any], label_column: str | None, aliases: Iterable[Sequence[str]] = ()
) -> np.ndarray:
    """`aliases` are other keys of the samples, such as their SMILES. They serve where the ids do not."""
    wanted = names(ids)
    cells = _cells(open_file(path, None, has_text=True)[0][0], wanted)
    numbered = not any(isinstance(id_, str) for id_ in ids[:1]) and is_count(pd.Index(ids))
    if numbered or _id_position(cells, wanted, label_column) is None:
        wanted, numbered = next(
            ((keys, False) for keys in map(names, aliases) if _are_keys(cells, keys, label_column)), (wanted, numbered)
        )
    id_position = _id_position(cells, wanted, label_column)
    labels = as_labels(cells.iloc[:, _label_position(cells, id_position, label_column, path)])
    listed = None if id_position is None else pd.Index(cells.iloc[:, id_position])
    if len(cells) == len(ids) and (cells.shape[1] == 1 or (numbered and (listed is None or is_count(listed)))):
        if cells.shape[1] > 1 and listed is None:
            note(f"{path}: the samples have no ids to match, so the labels are taken in the order of the rows.")
        return labels
    if listed is None or (numbered and "0" not in listed and str(len(ids)) in listed):
        raise InputError(
            f"{path}: no column holds the samples' ids ({examples(wanted, 3)}). Add one that does, or give "
            f"just one label for each of the {len(ids)} samples, in their order."
        )
    if not listed.is_unique:
        raise InputError(f"{path}: duplicate ids: {examples(listed[listed.duplicated()])}. List each once.")
    rows = listed.get_indexer(wanted)
    if (rows < 0).any():
        note(f"{path}: does not list {(rows < 0).sum()} of the {len(rows)} samples: {examples(wanted[rows < 0], 3)}.")
    return np.append(labels, [None])[rows]


def _are_keys(cells: pd.DataFrame, keys: pd.Index, label_column: str | None) -> bool:
    position = None if keys.str.fullmatch(r"-?\d*[.,]\d+").any() else _id_position(cells, keys, label_column)
    return position is not None and 2 * keys.isin(cells.iloc[:, position]).sum() > min(len(keys), len(cells))


def _cells(table: Table, ids: pd.Index) -> pd.DataFrame:
    """The table as text, with a header that is really its first row put back."""
    frame = dense_frame(table.values).apply(lambda column: pd.Series(names(column)))
    frame = frame[(frame != "").any(axis=1)]
    if table.columns is not None:
        frame.columns = table.columns
        heading = table.columns[0]
        repeated = frame.shape[1] == 1 and len(frame) == len(ids) - 1 and (frame.iloc[:, 0] == heading).any()
        if repeated or (frame.shape[1] > 1 and heading in ids and not heading.isdigit()):
            frame = pd.concat([pd.DataFrame([table.columns], columns=table.columns), frame])
    if table.rows is not None and not isinstance(table.rows, pd.RangeIndex):
        frame.insert(0, "", names(table.rows), allow_duplicates=True)
    return frame.rename(columns=str)


def _id_position(cells: pd.DataFrame, ids: pd.Index, label_column: str | None) -> int | None:
    """The column that names the most samples, if it is mostly made of different names."""
    found = {}
    for position, (heading, column) in enumerate(cells.items()):
        if cells.shape[1] > 1 and heading != label_column and column.nunique() > len(column) / 2:
            found[position] = ids.isin(column).sum()
    return max(found, key=found.__getitem__) if any(found.values()) else None


def _label_position(cells: pd.DataFrame, id_position: int | None, label_column: str | None, path: Path) -> int:
    others = {n: name for n, name in enumerate(cells.columns) if n != id_position}
    if label_column:
        chosen = [n for n, name in others.items() if name.casefold() == label_column.casefold()]
        if not chosen:
            raise unknown(f"label column in {path}", label_column, others.values())
        return chosen[0]
    others = {n: name for n, name in others.items() if not UNNAMED_COLUMN.fullmatch(name)} or others
    if id_position is None and len(others) == 2:  # the first is ids that the samples do not have
        others.pop(min(others))
    chosen = list(others) if len(others) == 1 else [n for n, name in others.items() if name.lower() == "label"]
    if len(chosen) != 1:
        likely = sorted(others.values(), key=lambda name: not LABEL_COLUMN.fullmatch(name))
        raise InputError(f"{path}: any of {examples(likely, 12)} could be the labels. Name one with --label-column.")
    return chosen[0]
