"""Long tables, which have a row for each value: its sample, its feature and perhaps its view."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.io.tables.columns import as_numbers
from manyview.io.tables.layout import NUMBER
from manyview.io.tables.limits import check_size
from manyview.io.tables.table import POSITION, Table, names
from manyview.io.tables.vocabulary import FEATURE_COLUMN, SAMPLE_COLUMN, UNNAMED_COLUMN, VALUE_COLUMN, VIEW_COLUMN

MOST_COLUMNS = 50  # A wider table is never taken for a long one.

Codes = tuple[np.ndarray, pd.Index]  # Each row's position among a column's distinct names, and those names.


def pivoted(table: Table, id_column: str | None) -> list[Table]:
    """Return a long table's views, each with a row for every sample that it has. Any other table is returned alone.

    Args:
        table: A table as it was opened, with its ids still among its columns.
        id_column: The heading of the samples' column, if the user named it.

    Raises:
        InputError: If a row lacks or misspells a name or repeats another row, or if absent rows could mean zeros.
    """
    roles = _roles(table, id_column)
    if not roles or table.columns is None:
        return [table]
    keys = {role: _codes(table.column(position)) for role, position in roles.items() if role != "value"}
    if not _is_long(keys["sample"][1], keys["feature"][1], table.shape[0], table.columns[roles["feature"]]):
        return [table]
    values = as_numbers(replace(table.take_columns(np.array([roles["value"]])), rows=None)).values[:, 0]
    nameless = {role: np.asarray(known == "")[codes] for role, (codes, known) in keys.items()}
    filled = ~np.logical_and.reduce(list(nameless.values())) | ~np.isnan(values)
    for role, lacks_name in nameless.items():
        for row in np.flatnonzero(lacks_name & filled)[:1]:
            raise InputError(
                f"{table.origin}: data row {row + 1} names no {role}. Fill in that cell, or delete the row."
            )
    for role, key in keys.items():
        _check_spelling(key, role, table.origin)
    used = ", ".join(f"{role}s in {table.columns[position]!r}" for role, position in roles.items())
    note(f"{table.origin}: is read as a long table, with {used}.")
    annotations = _annotations(table, list(roles.values()), keys["sample"])
    codes, views = keys.get("view", (np.zeros(len(values), int), pd.Index([table.name])))
    tables = []
    for code in pd.unique(codes[filled]):
        rows = filled & (codes == code)
        origin = f"{table.origin}, view {views[code]!r}" if "view" in keys else table.origin
        samples, features = (_among(keys[role], rows) for role in ("sample", "feature"))
        matrix = _matrix(samples, features, values[rows], origin)
        ids = samples[1].rename(table.columns[roles["sample"]])
        is_named = table.is_named or "view" in keys
        tables.append(
            Table(views[code], origin, matrix, ids, features[1], annotations=annotations.loc[ids], is_named=is_named)
        )
    return tables


def _roles(table: Table, id_column: str | None) -> dict[str, int]:
    """Return the positions of the columns of samples, features, values and any views, or nothing if one is unclear."""
    if table.columns is None or not isinstance(table.values, pd.DataFrame) or not 3 <= table.shape[1] <= MOST_COLUMNS:
        return {}
    if table.rows is not None and table.rows.name == POSITION:
        return {}
    sample = re.escape(id_column) if id_column and table.find(id_column) else f"{SAMPLE_COLUMN.pattern}|id"
    patterns = {
        "sample": re.compile(sample, re.I),
        "view": VIEW_COLUMN,
        "feature": FEATURE_COLUMN,
        "value": VALUE_COLUMN,
    }
    free = {
        position: heading for position, heading in enumerate(table.columns) if not UNNAMED_COLUMN.fullmatch(heading)
    }
    roles = {}
    for role, pattern in patterns.items():
        found = [position for position, heading in free.items() if pattern.fullmatch(heading)]
        # Beside a column that is headed "sample", one that is headed "patient" only describes the samples.
        found = [position for position in found if free[position].casefold() == role] or found
        if len(found) == 1:
            roles[role] = found[0]
            del free[found[0]]
    lacking = [role for role in ("sample", "feature", "value") if role not in roles]
    if len(lacking) == len(free) == 1:
        return roles | {lacking[0]: free.popitem()[0]}
    return {} if lacking else roles


def _codes(column: pd.Series) -> Codes:
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    merged, known = pd.factorize(names(cells))
    return merged[codes], known


def _among(key: Codes, rows: np.ndarray) -> Codes:
    codes, present = pd.factorize(key[0][rows])
    return codes, key[1][present]


def _is_long(samples: pd.Index, features: pd.Index, rows: int, heading: str) -> bool:
    """Return whether both samples and features recur. In a wide table, a column headed "protein" holds numbers."""
    are_names = re.fullmatch(r"features?|.*id", heading, re.I) or not any(map(NUMBER.fullmatch, features[:1]))
    recurring = len(samples) if len(samples) == 1 else max(len(samples), len(features))
    return bool(are_names) and len(features) > 1 and 1.5 * recurring <= rows


def _check_spelling(key: Codes, role: str, origin: str) -> None:
    """Refuse a name that one row spells differently, since it would become a sample, feature or view of its own."""
    counts, known = np.bincount(key[0]), key[1]
    folded = known.str.normalize("NFKC").str.casefold().str.rstrip(".")
    usual = dict(zip(folded[counts > 3], known[counts > 3], strict=True))
    for position in np.flatnonzero((counts == 1) & folded.isin(usual))[:1]:
        raise InputError(
            f"{origin}: one row has the {role} {known[position]!a}, and others have {usual[folded[position]]!a}. "
            "Spell it in one way."
        )


def _annotations(table: Table, used: list[int], samples: Codes) -> pd.DataFrame:
    """Return the other columns that have one value for each sample, which may be its label or its group."""
    others = table.without(used)
    frame = others.values.set_axis(others.columns, axis=1)
    if left_out := [heading for heading in frame if not UNNAMED_COLUMN.fullmatch(heading)]:
        note(f"{table.origin}: the column(s) {examples(left_out)} of this long table are not used as features.")
    groups = frame.groupby(samples[0])
    return groups.first().loc[:, (groups.nunique() <= 1).all().to_numpy(bool)].set_axis(samples[1])


def _matrix(samples: Codes, features: Codes, values: np.ndarray, origin: str) -> np.ndarray:
    (rows, ids), (columns, headings) = samples, features
    size = len(ids) * len(headings)
    check_size(origin, len(ids), len(headings), 8 * size)
    for row in np.flatnonzero(pd.Index(rows * len(headings) + columns).duplicated())[:1]:
        raise InputError(
            f"{origin}: sample {ids[rows[row]]!r} has more than one row for the feature {headings[columns[row]]!r}. "
            "Keep one, give replicates their own ids, or tell the views apart in a column headed 'view'."
        )
    if absent := size - len(values):
        summary = f"{origin}: {absent:,} of the {size:,} pairs of a sample and a feature have no row"
        if absent > size / 5 and values.min() == 1 and (values == values.round()).all():
            raise InputError(
                f"{summary}, and no value is 0, so they could be zeros or missing values. Add their rows with 0 or NA, "
                "or give a table with one row for each sample."
            )
        note(f"{summary}, and are missing values.")
    matrix = np.full((len(ids), len(headings)), np.nan)
    matrix[rows, columns] = values
    return matrix
