"""Which way round each file lies. Samples are rows, unless names or sizes prove otherwise."""

import pandas as pd

from manyview.core.errors import InputError, note
from manyview.io.tables.id_columns import are_ids
from manyview.io.tables.id_spelling import common_spelling
from manyview.io.tables.schema import Schema
from manyview.io.tables.table import Table, names
from manyview.io.tables.vocabulary import MADE_UP_NAME

FEWEST_SAMPLES = 10  # two views of a few columns each may well have the same number of them
NEARLY_EQUAL = 1.25  # row counts within this ratio more likely mean lost samples than features in rows
SOME_OVERLAP = 0.2


def orient(tables: list[Table], samples_in: str, label_count: int | None) -> list[Table]:
    """Turn the files whose samples are their columns. If no way fits, leave them for joining to refuse."""
    if samples_in != "auto" or not any(table.may_turn for table in tables):
        return [table.turned() if samples_in == "columns" and table.may_turn else table for table in tables]
    for anchor in _ways(tables[0]):
        if label_count not in (None, anchor.shape[0]):
            continue
        others = [next((way for way in _ways(table) if _fit(anchor, way)), None) for table in tables[1:]]
        oriented = [anchor, *filter(None, others)]
        if len(oriented) == len(tables) and (label_count or _is_proof(tables, oriented)):
            turned = [new.origin for new, old in zip(oriented, tables, strict=True) if new is not old]
            if turned and label_count is None:
                note(f"Reading samples from the columns of {'; '.join(turned)}, as only those match across views.")
            elif not turned and all(
                len(_ways(table)) > 1 and _has_same_named_columns(tables[0], table) for table in tables[1:]
            ):
                note("The views' columns have the same names too. If those are the samples, pass --samples-in columns.")
            return oriented
    return tables


def orient_like(table: Table, fitted: Schema, samples_in: str) -> Table:
    """Turn a file if told to, or else if that is how it has a fitted view's columns, or else as at `fit`."""
    if not table.may_turn:
        return table
    columns, width = fitted.columns[table.name], fitted.widths[table.name]
    told = table.turned() if samples_in == "columns" else table
    if _has_columns(told, columns):
        return told
    other = table if samples_in == "columns" else table.turned()
    has_names = _has_columns(other, columns)
    # A square table fits both ways.
    must_turn = told.shape[1] != width or (samples_in == "auto" and table.name in fitted.turned)
    by_size = must_turn and width == other.shape[1] and (columns is None or other.columns is None)
    if not (has_names or by_size):
        return told
    if samples_in != "auto":
        raise InputError(
            f"{table.origin}: has the features of the model's view {table.name!r} in its {samples_in}, where "
            "--samples-in (or the run, which remembers it) puts the samples. Transpose the file, or pass "
            f"--samples-in {'rows' if samples_in == 'columns' else 'columns'}."
        )
    if not has_names:
        note(f"Reading samples from the columns of {table.origin}, as its rows match the view {table.name!r}.")
    return other


def _has_columns(table: Table, columns: list[str] | None) -> bool:
    return columns is not None and table.columns is not None and _overlap(table.columns, pd.Index(columns)) > 0.5


def _ways(table: Table) -> list[Table]:
    # A header over nameless rows names features: turned, they would have no names at all.
    header_only = table.columns is not None and not are_ids(table.rows)
    return [table, table.turned()] if table.may_turn and not header_only else [table]


def _has_same_named_columns(first: Table, second: Table) -> bool:
    if first.columns is None or second.columns is None or all(map(MADE_UP_NAME.fullmatch, first.columns)):
        return False
    return _overlap(first.columns, second.columns) >= 0.5


def _fit(first: Table, second: Table) -> bool:
    """Whether two tables' rows can be the same samples."""
    if are_ids(first.rows) and are_ids(second.rows):
        return _overlap(*common_spelling(first.rows, second.rows).ids) >= 0.5
    return first.shape[0] == second.shape[0]


def _is_proof(tables: list[Table], oriented: list[Table]) -> bool:
    """Whether the match is more than two views of unlike samples that happen to have like columns."""
    if any(new is old for new, old in zip(oriented, tables, strict=True)):
        return True
    before, after = ([table.rows for table in side if are_ids(table.rows)] for side in (tables, oriented))
    if len(before) > 1 and _overlap(*common_spelling(*before[:2]).ids) >= SOME_OVERLAP:
        return False
    if len(after) > 1 and not all(map(MADE_UP_NAME.fullmatch, names(after[0]))):
        return True
    lengths, samples = [table.shape[0] for table in tables], oriented[0].shape[0]
    return samples > max(lengths) or (samples >= FEWEST_SAMPLES and max(lengths) > NEARLY_EQUAL * min(lengths))


def _overlap(first: pd.Index, second: pd.Index) -> float:
    """The share of the shorter list of names that the other has too."""
    ours, theirs = set(names(first).str.casefold()), set(names(second).str.casefold())
    return len(ours & theirs) / max(1, min(len(ours), len(theirs)))
