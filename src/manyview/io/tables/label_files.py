"""A table of ids and labels, matched to samples."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.io.paths import as_paths
from manyview.io.tables.id_columns import has_fractions, is_count
from manyview.io.tables.id_spelling import JUDGED_IDS, Spelling, common_spelling
from manyview.io.tables.joining import rows_for
from manyview.io.tables.linked_ids import numbers_within
from manyview.io.tables.sources import open_file
from manyview.io.tables.table import Table, as_labels, dense_frame, names
from manyview.io.tables.vocabulary import ID_COLUMN, LABEL_COLUMN, UNNAMED_COLUMN

IN_ORDER = "the samples have no ids to match, so the labels are taken in the order of the rows."


def labels_from_file(
    path: Path,
    ids: Sequence[Any],
    label_column: str | None,
    aliases: Iterable[Sequence[str]] = (),
    group: str | None = None,
    id_column: str | None = None,
) -> pd.Series:
    """Return each sample's label or None, named after its column.

    `aliases` are other keys of the samples, such as their SMILES. They serve where the ids do not. The column
    named `group` is known not to hold the labels. The one named `id_column` holds the ids, if it names any samples.
    """
    label_column = label_column or None  # "" must not name a column that has no heading
    cells, id_position, find_rows = _matched(path, ids, label_column, aliases, id_column)
    column = cells.iloc[:, _label_position(cells, id_position, label_column, path, group)]
    return pd.Series(np.append(as_labels(column), [None])[find_rows()], dtype=object, name=column.name)


def columns_from_file(
    path: Path, ids: Sequence[Any], aliases: Iterable[Sequence[str]] = (), id_column: str | None = None
) -> pd.DataFrame:
    """Return every column that has a heading, but for the ids, as text with a row for each sample in order."""
    cells, id_position, find_rows = _matched(path, ids, None, aliases, id_column)
    kept = [n for n, name in enumerate(cells.columns) if n != id_position and not UNNAMED_COLUMN.fullmatch(name)]
    return cells.iloc[:, kept].reset_index(drop=True).reindex(find_rows())


def _matched(
    path: Path, ids: Sequence[Any], label_column: str | None, aliases: Iterable[Sequence[str]], id_column: str | None
) -> tuple[pd.DataFrame, int | None, Callable[[], np.ndarray]]:
    """Return the file's cells, the position of its ids, and a function that finds each sample's row, or -1."""
    as_paths(path)  # which names a file that is missing or is an archive
    wanted = _as_ids(ids)
    cells = _cells(_label_table(path, label_column), wanted)
    numbered = _are_numbered(ids)
    if aliases and (numbered or not _id_columns(cells, wanted, label_column)):
        wanted, numbered = next(
            ((keys, False) for keys in map(names, aliases) if _are_keys(cells, keys, label_column)), (wanted, numbered)
        )
    if _only_counts_rows(cells, wanted):
        note(f"{path}: has row numbers and no ids, so the labels are taken in the order of the rows.")
        cells = cells.iloc[:, 1:]
    id_position = _id_position(cells, wanted, label_column, id_column, path)
    listed = None if id_position is None else _as_ids(cells.iloc[:, id_position])

    def find_rows() -> np.ndarray:
        if len(cells) == len(ids) and (cells.shape[1] == 1 or (numbered and (listed is None or is_count(listed)))):
            if cells.shape[1] > 1 and listed is None:
                note(f"{path}: {IN_ORDER}")
            return np.arange(len(cells))
        return rows_for(wanted, names([]) if listed is None else listed, str(path))

    return cells, id_position, find_rows


def columns_in_order(
    labels: pd.Series | pd.DataFrame,
    ids: Sequence[Any],
    are_positions: bool,
    frame_index: pd.Index | None,
    origin: str = "The labels",
) -> pd.DataFrame:
    """The samples' rows of a Series or frame: by its index or its column of ids, or in order if it has neither.

    `are_positions` says that the samples came without an index, as in an array. `frame_index` is that of the frame
    that they came in. Labels with the same index belong to its rows, whatever ids its columns hold.
    """
    wanted, numbered, frame = _as_ids(ids), _are_numbered(ids), pd.DataFrame(labels)
    for heading, column in frame.items() if frame.shape[1] > 1 else ():
        names_samples = not numbered and column.is_unique and 2 * _spelling(wanted, column).paired() > len(column)
        if ID_COLUMN.fullmatch(str(heading)) or (names_samples and not frame.index.equals(pd.Index(ids))):
            frame = frame.set_index(heading)
            break
    listed, index = _as_ids(frame.index), frame.index
    may_be_row_numbers = index.name is None and index.dtype.kind in "iu"
    # An index that only counts the rows says nothing of ids, even where some of them are numbers too.
    counts_rows = may_be_row_numbers and index.equals(pd.RangeIndex(len(ids))) and not pd.Index(ids).isin(index).all()
    is_frames_own = frame_index is not None and index.name == frame_index.name and index.equals(frame_index)
    if counts_rows or is_frames_own or listed.equals(wanted):
        return frame
    if are_positions or (numbered and not wanted.isin(listed).any()):
        if not may_be_row_numbers:
            note(f"The labels have ids, but {IN_ORDER}")
        return frame
    # As objects, whole numbers are not turned into floats by the gaps.
    frame = frame.astype({name: object for name, dtype in frame.dtypes.items() if dtype.kind in "biu"})
    return frame.reset_index(drop=True).reindex(rows_for(wanted, listed, origin))


def _as_ids(cells: Any) -> pd.Index:
    """Return ids as text, with their heading unless row numbers could have it too."""
    heading = getattr(cells, "name", None)
    return names(cells).rename(None if heading == "index" or UNNAMED_COLUMN.fullmatch(str(heading)) else heading)


def _spelling(wanted: pd.Index, cells: Any) -> Spelling:
    return common_spelling(wanted, _as_ids(cells))


def _only_counts_rows(cells: pd.DataFrame, ids: pd.Index) -> bool:
    """Whether the file is one column of labels after the row numbers that pandas and R write by default.

    Those numbers may be ids after all if the samples' ids have them in another order, as 0.jpg, 1.jpg and 10.jpg do.
    """
    listed = pd.Index(cells.iloc[:, 0])
    if cells.shape != (len(ids), 2) or not UNNAMED_COLUMN.fullmatch(cells.columns[0]) or not is_count(listed):
        return False
    rows = listed.astype(float)
    keys = [key for key in numbers_within(ids) if key.is_unique and key.isin(rows).sum() > len(rows) / 2]
    return not listed.equals(ids) and all(map(is_count, (key.astype(int) for key in keys)))


def _are_numbered(ids: Sequence[Any]) -> bool:
    return not any(isinstance(id_, str) for id_ in ids[:1]) and is_count(pd.Index(ids))


def _label_table(path: Path, label_column: str | None) -> Table:
    """Of a workbook's sheets, the first that has the column of labels, or else the first."""
    tables = open_file(path, None, has_text=True)[0]
    chosen = next((table for table in tables if table.find(label_column or "label")), tables[0])
    if len(tables) > 1:
        note(f"The labels are read from {chosen.origin}.")
    return chosen


def _are_keys(cells: pd.DataFrame, keys: pd.Index, label_column: str | None) -> bool:
    found = {} if keys.str.fullmatch(r"-?\d*[.,]\d+").any() else _id_columns(cells, keys, label_column)
    return any(2 * spelling.paired() > min(len(keys), len(cells)) for _, spelling in list(found.values())[:1])


def _cells(table: Table, ids: pd.Index) -> pd.DataFrame:
    """The table as text, with a header that is really its first row put back."""
    frame = dense_frame(table.values).apply(lambda column: pd.Series(names(column)))
    frame = frame[(frame != "").any(axis=1)]
    if table.columns is not None:
        frame.columns = table.columns
        heading = table.columns[0]
        repeated = frame.shape[1] == 1 and len(frame) == len(ids) - 1 and (frame.iloc[:, 0] == heading).any()
        has_id = any(_is_id(cell, frame.iloc[:, n], ids) for n, cell in enumerate(table.columns[:2]))
        if repeated or (frame.shape[1] > 1 and has_id):
            frame = pd.concat([pd.DataFrame([table.columns], columns=table.columns), frame])
    if table.rows is not None and not isinstance(table.rows, pd.RangeIndex):
        frame.insert(0, "", names(table.rows), allow_duplicates=True)
    return frame.rename(columns=str)


def _is_id(heading: str, column: pd.Series, ids: pd.Index) -> bool:
    """Return whether a column's heading is really a sample's id, in the spelling of the cells below it."""
    top = column.iloc[:JUDGED_IDS]
    if top.is_unique and not all(cell in ids for cell in top) and not heading.isdigit():
        return _spelling(ids, [heading, *top]).ids[1][0] in ids
    return heading in ids and not heading.isdigit()


def _id_columns(cells: pd.DataFrame, ids: pd.Index, label_column: str | None) -> dict[int, tuple[float, Spelling]]:
    """Return the columns of mostly different names that name any samples, with a score for each, the best first."""
    found = {}
    for position, (heading, column) in enumerate(cells.items()):
        if cells.shape[1] == 1 or heading == label_column or column.nunique() <= len(column) / 2:
            continue
        if has_fractions(pd.Index(column)) and not ids.isin(column).any():  # these are measurements
            continue
        spelling = _spelling(ids, column)
        score = float(spelling.paired())
        # Row numbers match numeric ids by chance, so they give way to any other column that can be the ids.
        is_named = ID_COLUMN.fullmatch(heading) and heading != "index"
        if cells.shape[1] > 2 and not is_named and (not column.is_unique or is_count(pd.Index(column))):
            score /= 2 if column.is_unique else 4
        if score:
            found[position] = score, spelling
    return dict(sorted(found.items(), key=lambda item: (-item[1][0], bool(item[1][1].rule))))


def _id_position(
    cells: pd.DataFrame, ids: pd.Index, label_column: str | None, id_column: str | None, path: Path
) -> int | None:
    """Return the position of the column that was named as the ids, or else of the one that names the most samples."""
    found = _id_columns(cells, ids, label_column)
    if named := [n for n in found if id_column and cells.columns[n].casefold() == id_column.casefold()]:
        return named[0]
    if not found:
        # Matching this column again tells the user why its ids cannot be paired.
        return next((n for n in range(cells.shape[1]) if _spelling(ids, cells.iloc[:, n]).obstacle), None)
    (best, (top, spelling)), *others = found.items()
    rows = spelling.ids[1]
    for position, (score, other) in others if spelling.rule else ():
        if score > top / 2 and (rows.isin(ids) & other.ids[1].isin(ids) & (rows != other.ids[1])).any():
            raise InputError(
                f"{path}: cannot tell whether {cells.columns[best]!r} or {cells.columns[position]!r} holds the ids. "
                "Name that one with --id-column (in Python, give a Series indexed by it)."
            )
    return best


def _label_position(
    cells: pd.DataFrame, id_position: int | None, label_column: str | None, path: Path, group: str | None
) -> int:
    others = {n: name for n, name in enumerate(cells.columns) if n != id_position}
    if label_column:
        chosen = [n for n, name in others.items() if name.casefold() == label_column.casefold()]
        if not chosen:
            raise unknown(f"label column in {path}", label_column, others.values())
        return chosen[0]
    others = {n: name for n, name in others.items() if not group or name.casefold() != group.casefold()} or others
    others = {n: name for n, name in others.items() if not UNNAMED_COLUMN.fullmatch(name)} or others
    if id_position is None and len(others) == 2:  # the first is ids that the samples do not have
        others.pop(min(others))
    chosen = list(others) if len(others) == 1 else [n for n, name in others.items() if name.lower() == "label"]
    if len(chosen) != 1:
        likely = sorted(others.values(), key=lambda name: not LABEL_COLUMN.fullmatch(name))
        raise InputError(f"{path}: any of {examples(likely, 12)} could be the labels. Name one with --label-column.")
    return chosen[0]
