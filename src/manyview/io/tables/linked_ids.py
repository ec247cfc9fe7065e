"""Finding ids that only their values give away, so that views which have ids are never paired by position."""

import re

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, note
from manyview.io.tables.id_columns import (
    EDGE,
    FEWEST_TELLING_ROWS,
    WIDE,
    are_ids,
    id_texts,
    taken_as_ids,
    telling_headings,
    telling_positions,
)
from manyview.io.tables.id_spelling import common_spelling, without_ending
from manyview.io.tables.table import Table, names

NEVER_BY_CHANCE = 50  # two columns of distinct measurements do not have this many values in common
MOST_FLAWS = 3  # in a long column of ids, so many may be repeated or missing
ID_OR_FILE = re.compile(r".*(ID|Id)|(?i:.*(image|img|photo|picture|clip|video|file).*)")


def linked_ids(table: Table, tables: list[Table], reserved: set[str]) -> list[int]:
    """Return the positions of the columns that name another view's samples, under any heading.

    Whole numbers may recur within longer ids there, as 10110 does in 10110_v2.jpg, even though those cannot be joined.
    `reserved` columns are known not to be ids.
    """
    has_ids = are_ids(table.rows)
    # An unnamed index of integers may be what is left of pandas' row numbers, so a column can overrule it.
    if has_ids and table.rows is not None and (table.rows.name is not None or table.rows.dtype.kind not in "iu"):
        return []
    others = [other for other in tables if other is not table]
    if not has_ids and (respelt := _respelt_ids(table, others, reserved)):
        return respelt
    if not (own := _serial_numbers(table, reserved)):
        return []
    keys = [numbers for other in others for numbers in _serial_numbers(other, reserved).values()]
    keys += [key for other in others if not has_ids and are_ids(other.rows) for key in numbers_within(other.rows)]
    # The more pairs of columns are tried, the more of a match chance could explain.
    share = 0.5 if len(own) * len(keys) <= EDGE**2 else 0.9
    pooled = pd.Index(np.concatenate([np.zeros(0), *keys])).unique()
    recurring = [n for n, numbers in own.items() if (pooled.get_indexer(numbers) >= 0).sum() >= FEWEST_TELLING_ROWS]
    links = {n: key for n in recurring for key in keys if _overlap(own[n], key, share)}
    headings = {n: n + 1 if table.columns is None else table.columns[n] for n in own}
    if not links:
        if 0 in own and table.may_turn and not has_ids and table.shape[0] >= 3 * FEWEST_TELLING_ROWS:
            note(f"{table.origin}: column {headings[0]!r} is used as a feature. If it holds ids, pass --id-column.")
        return []
    position, key = next(iter(links.items()))
    if len(links) > 1 or (_could_be_ranks(own[position]) and not own[position].equals(key)):
        raise InputError(
            f"{table.origin}: cannot tell whether column {' or '.join(repr(headings[n]) for n in links)} holds ids, "
            "since another view has the same numbers. Give the ids the heading 'id' in every view, and name a "
            "feature in the setting data.keep."
        )
    return taken_as_ids(table, position)


def _respelt_ids(table: Table, others: list[Table], reserved: set[str]) -> list[int]:
    """Return the positions of the columns that hold another view's ids in another spelling."""
    known = [other.rows for other in others if are_ids(other.rows)]
    if not known or not isinstance(table.values, pd.DataFrame):
        return []
    found = {}
    for position, heading in telling_headings(table.columns).items():
        column = table.column(position)
        if heading.casefold() in reserved or column.dtype.kind not in "iuO" or not column.is_unique:
            continue
        # A few numbers may be those of files by chance, so only their heading shows that they are ids.
        is_text = np.isnan(_as_floats(column.to_numpy())).all()
        if not (is_text or ID_OR_FILE.fullmatch(heading)):
            continue
        for spelling in (common_spelling(ids, id_texts(column).rename(heading)) for ids in known):
            if spelling.rule or (is_text and 2 * spelling.paired() > len(column)):
                found[position] = spelling.ids[1].where(spelling.ids[1].isin(spelling.ids[0]), "")
                break
    if len({tuple(ids) for ids in found.values()}) > 1:
        rivals = " or ".join(repr(telling_headings(table.columns)[position]) for position in found)
        raise InputError(f"{table.origin}: cannot tell whether {rivals} holds the ids. Name that one with --id-column.")
    return [taken for position in found for taken in taken_as_ids(table, position)]


def _serial_numbers(table: Table, reserved: set[str]) -> dict[int, pd.Index]:
    """The columns of distinct whole numbers, by position. Several columns of ranks are features."""
    rows, width = table.shape
    if not isinstance(table.values, pd.DataFrame) or rows < FEWEST_TELLING_ROWS or not width:
        return {}
    top = np.sort(_as_floats(table.values.iloc[:FEWEST_TELLING_ROWS].to_numpy().ravel()).reshape(-1, width), axis=0)
    flaws = min(MOST_FLAWS, rows // NEVER_BY_CHANCE)
    is_odd = (top != top.round()) | (np.diff(top, axis=0, prepend=-1) == 0)
    positions = np.flatnonzero(is_odd.sum(0) <= flaws).tolist()
    if table.columns is None or len(positions) > WIDE:
        positions = sorted(set(positions).intersection([0] if table.columns is None else telling_positions(width)))
    found = {}
    for position in positions:
        is_free = table.columns is None or table.columns[position].casefold() not in reserved
        # A look at the first rows spares reading most columns of counts.
        if is_free and table.column(position).iloc[:1000].duplicated().sum() <= flaws:
            numbers = pd.Index(_as_floats(table.column(position).to_numpy())).dropna()
            if numbers.nunique() >= rows - flaws and (numbers == np.round(numbers)).all():
                found[position] = numbers
    ranks = [position for position, numbers in found.items() if _could_be_ranks(numbers)]
    return {n: numbers for n, numbers in found.items() if len(ranks) <= EDGE or n not in ranks}


def _as_floats(cells: np.ndarray) -> np.ndarray:
    """With NaN for whatever is not a real number."""
    numbers = pd.to_numeric(cells, errors="coerce") if cells.dtype == object else cells
    return numbers.astype(float) if numbers.dtype.kind in "iuf" else np.full(len(cells), np.nan)


def numbers_within(ids: pd.Index) -> list[pd.Index]:
    """The first and the last number of each id, as in 10110_v2.jpg and batch3/10110.jpg."""
    texts = names(ids).map(without_ending)
    ends = (pd.Index(texts.str.extract(pattern, expand=False), dtype=float) for pattern in (r"(\d+)", r"(\d+)\D*$"))
    return [numbers.dropna() for numbers in ends]


def _overlap(numbers: pd.Index, key: pd.Index, share: float) -> bool:
    needed = np.clip(share * min(len(numbers), len(key)), FEWEST_TELLING_ROWS, NEVER_BY_CHANCE)
    return bool(numbers.isin(key).sum() >= needed)


def _could_be_ranks(numbers: pd.Index) -> bool:
    return bool(numbers.min() >= 0 and numbers.max() <= len(numbers))
