"""Lining up the rows of views and of labels: by id where they have ids, else by position."""

import re

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.io.tables.id_columns import are_ids, is_count
from manyview.io.tables.id_spelling import common_spelling
from manyview.io.tables.table import Table, names

TURN_ADVICE = "If a file has its samples in columns, pass --samples-in columns; transpose a DataFrame or array."

Named = dict[str, pd.Index]  # row names by their table's origin


def join(tables: list[Table]) -> tuple[pd.Index, list[np.ndarray]]:
    """Return the ids, the first view's first, and for each view the row that holds each sample, or -1.

    A sample whose id is spelt in several ways, as `common_spelling` allows, is spelt as in the first view that has it.
    """
    named = {table.origin: table.rows for table in tables if table.rows is not None}
    for origin, rows in named.items():
        _check_names(origin, rows)
    if any(map(are_ids, named.values())):
        # pandas numbers the rows of a frame that has no names. Beside text ids, those are only positions.
        if any(rows.dtype.kind not in "iu" for rows in named.values()):
            named = {origin: rows for origin, rows in named.items() if are_ids(rows) or rows.dtype.kind not in "iu"}
        named, obstacle = _respelt(named)
        if len(named) == len(tables):
            return _join_by_name(named, obstacle)
        _check_one_order(named, next(table.origin for table in tables if table.origin not in named))
    if len({table.shape[0] for table in tables}) > 1:
        lengths = ", ".join(f"{table.origin} has {table.shape[0]}" for table in tables)
        raise InputError(
            f"The views have different numbers of rows: {lengths}. Give each view the same samples in the "
            f"same order, or give every view ids to join by. {TURN_ADVICE}"
        )
    if named and (len(named) < len(tables) or len({str(rows[0]) for rows in named.values() if len(rows)}) > 1):
        note("The views do not all have the same kind of ids, so their rows are paired in the order that they come.")
    positions = np.arange(tables[0].shape[0])
    return next(iter(named.values()), pd.RangeIndex(len(positions))), [positions] * len(tables)


def rows_for(wanted: pd.Index, listed: pd.Index, origin: str) -> np.ndarray:
    """Return each sample's row in a table about the samples, such as one of labels, or -1 if it has none.

    Args:
        wanted: The samples' ids, as text.
        listed: The table's ids, as text. It may have rows for other samples too.

    Raises:
        InputError: If it names none of the samples, or names one twice.
    """
    spelling = common_spelling(wanted, listed)
    if not spelling.paired() or _match_by_chance(spelling.ids[1], wanted):
        raise InputError(
            f"{origin}: no column holds the samples' ids ({examples(wanted, 3)})"
            + f", which differ from those given ({examples(listed, 3)})" * (len(listed) > 0)
            + f".{spelling.obstacle} Add one that does, or give just one label for each of the {len(wanted)} samples, "
            "in their order (in Python, as an array)."
        )
    _check_unique(origin, listed)
    spelling.announce(origin)
    rows = spelling.ids[1].get_indexer(wanted)
    if (rows < 0).any():
        note(f"{origin}: no row for {(rows < 0).sum()} of the {len(rows)} samples: {examples(wanted[rows < 0], 3)}.")
    return rows


def _match_by_chance(listed: pd.Index, wanted: pd.Index) -> bool:
    """Row numbers also occur among numeric ids, and among row numbers that start from 1 in place of 0."""
    is_from_zero = "0" in wanted[:1] or "0" in listed
    return is_count(wanted) and is_from_zero and not (listed.isin(wanted).all() or wanted.isin(listed).all())


def _check_names(origin: str, rows: pd.Index) -> None:
    if rows.dtype.kind == "O" and (nameless := np.flatnonzero(rows.to_flat_index().isin(["", None, np.nan]))).size:
        raise InputError(f"{origin}: sample {nameless[0] + 1} has no id. Give it one, or delete it.")
    _check_unique(origin, rows)


def _check_unique(origin: str, rows: pd.Index) -> None:
    if not rows.is_unique:
        raise InputError(
            f"{origin}: duplicate ids: {examples(rows[rows.duplicated()].unique())}. "
            "Give each sample one row, or name the right column with --id-column."
        )


def _respelt(named: Named) -> tuple[Named, str]:
    """Return the ids with one spelling for each sample, and what kept any others from being paired."""
    first, *others = named.values()
    if all(rows.equals(first) for rows in others):
        return named, ""
    spelling = common_spelling(first, *others)
    spelling.announce(" and ".join(named))
    if spelling.rule:
        named = {origin: ids.rename(named[origin].name) for origin, ids in zip(named, spelling.ids, strict=True)}
    return named, spelling.obstacle


def _check_one_order(named: Named, nameless: str) -> None:
    first, *others = map(names, named.values())
    if not all(first.equals(other) for other in others):
        raise InputError(
            f"{nameless}: has no ids, and the other views list different samples or orders. Give it ids too."
        )


def _join_by_name(named: Named, obstacle: str) -> tuple[pd.Index, list[np.ndarray]]:
    views = list(named.values())
    if all(rows.equals(views[0]) for rows in views):
        return views[0], [np.arange(len(views[0]))] * len(views)
    if len({rows.dtype.kind for rows in views}) > 1:
        views = list(map(names, views))
    ids = views[0].append(views[1:]).unique()
    positions = [rows.get_indexer(ids) for rows in views]
    present = np.array(positions) >= 0
    if not present.all():
        _check_spelling(ids, present, list(named))
        _check_linked(present, named, obstacle)
        gaps = {origin: ids[~has] for origin, has in zip(named, present, strict=True) if not has.all()}
        lacking = "; ".join(f"{origin} lacks {len(gap)} ({examples(gap, 3)})" for origin, gap in gaps.items())
        note(f"Of {len(ids)} samples, {lacking}. They are embedded from their other views.")
    return ids, positions


def _check_spelling(ids: pd.Index, present: np.ndarray, origins: list[str]) -> None:
    """One sample spelt in two ways would become two samples that each lack a view."""
    seen: dict[tuple[str, ...], int] = {}
    for number in np.flatnonzero(~present.all(0)).tolist():
        parts = re.findall(r"\d+|[^\W\d_]+", str(ids[number]).casefold().removesuffix(".0"))
        other = seen.setdefault(tuple(part.lstrip("0") for part in parts), number)
        if not (present[:, other] & present[:, number]).any():
            first, second = (origins[present[:, sample].argmax()] for sample in (other, number))
            raise InputError(
                f"{first} has the id {str(ids[other])!r} and {second} has {str(ids[number])!r}, so the views "
                "do not share that sample. Spell each id the same way in every view."
            )


def _check_linked(present: np.ndarray, named: Named, obstacle: str) -> None:
    shared, shown = present.sum(0) > 1, [f"{origin} has {examples(rows, 3)}" for origin, rows in named.items()]
    for number, has in enumerate(present):
        if not (has & shared).any():
            raise InputError(
                f"The views share no ids: {shown[number]} and {shown[number == 0]}.{obstacle} Use the same ids in "
                f"every view, or name their column with --id-column. {TURN_ADVICE}"
            )
