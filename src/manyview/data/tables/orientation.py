"""Which way round each file lies. Samples are rows, unless names or sizes prove otherwise."""

import pandas as pd

from manyview.core.errors import note
from manyview.data.tables.row_names import are_ids
from manyview.data.tables.table import Table, names

# Two views of a few columns each may well have the same number of them.
FEWEST_SAMPLES_PROVED_BY_SIZE = 10


def orient(tables: list[Table], samples_in: str, label_count: int | None) -> list[Table]:
    """Turn the files whose samples are their columns. If no way fits, leave them for joining to refuse."""
    if samples_in != "auto" or not any(table.may_turn for table in tables):
        return [table.turned() if samples_in == "columns" and table.may_turn else table for table in tables]
    for anchor in _ways(tables[0]):
        if label_count not in (None, anchor.shape[0]):
            continue
        others = [next((way for way in _ways(table) if _fit(anchor, way)), None) for table in tables[1:]]
        if None not in others:
            oriented = [anchor, *filter(None, others)]
            turned = [new.origin for new, old in zip(oriented, tables, strict=True) if new is not old]
            if turned and label_count is None:
                note(f"Reading samples from the columns of {'; '.join(turned)}, as only those match across views.")
            return oriented
    return tables


def orient_like(table: Table, columns: list[str] | None, width: int, samples_in: str) -> Table:
    """Turn a file if that is how it has the columns of a fitted view."""
    ways = [table, table.turned()] if table.may_turn else [table]
    ways = ways[::-1] if samples_in == "columns" else ways
    if columns is not None:
        for way in ways:
            if way.columns is not None and _overlap(way.columns, pd.Index(columns)) > 0.5:
                return way
    return next((way for way in ways if way.shape[1] == width), ways[0])


def _ways(table: Table) -> list[Table]:
    # A header over nameless rows names features: turned, they would have no names at all.
    header_only = table.columns is not None and not are_ids(table.rows)
    return [table, table.turned()] if table.may_turn and not header_only else [table]


def _fit(first: Table, second: Table) -> bool:
    """Whether two tables' rows can be the same samples."""
    if are_ids(first.rows) and are_ids(second.rows):
        return _overlap(first.rows, second.rows) >= 0.5
    return first.shape[0] == second.shape[0] and first.shape[0] >= min(
        FEWEST_SAMPLES_PROVED_BY_SIZE, first.shape[1], second.shape[1]
    )


def _overlap(first: pd.Index, second: pd.Index) -> float:
    """The share of the shorter list of names that the other has too."""
    ours, theirs = set(names(first).str.casefold()), set(names(second).str.casefold())
    return len(ours & theirs) / max(1, min(len(ours), len(theirs)))
