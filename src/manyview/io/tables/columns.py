"""From an oriented table to a matrix of features: labels and dropped columns out, text refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, examples, note
from manyview.io.tables.id_columns import mostly_distinct, telling_headings
from manyview.io.tables.id_spelling import common_spelling
from manyview.io.tables.layout import GROUPED_NUMBER
from manyview.io.tables.limits import check_size
from manyview.io.tables.table import Matrix, Table, as_text, dense_frame, made_unique
from manyview.io.tables.vocabulary import ID_COLUMN, LABEL_COLUMN, MISSING

TRUTH_VALUES = {"true": "1", "false": "0"}
MOST_LACKING = 0.1  # the share of a fitted view's columns that new samples may lack


def refuse_labels(table: Table, keep: tuple[str, ...]) -> None:
    """A label or a second id among the features would leak into the embedding unseen."""
    for position, heading in telling_headings(table.columns).items():
        is_id = bool(ID_COLUMN.fullmatch(heading))
        if heading in keep or not (is_id or LABEL_COLUMN.fullmatch(heading)):
            continue
        # A column named y may well be a coordinate, and one named cell a count.
        values = table.column(position).dropna().astype(float)
        distinct = mostly_distinct(values)
        plausible = distinct or heading.lower().endswith("id") if is_id else not distinct
        if plausible and len(values) and (values == values.round()).all():
            role = "id" if is_id else "label"
            raise InputError(
                f"{table.origin}: column {heading!r} looks like {role}s, which must not be features. Name it with "
                f"--{role}-column or --drop (in Python, drop it), or if it is a feature, in the setting data.keep."
            )


def match_columns(table: Table, columns: list[str] | None, width: int) -> Table:
    """A fitted view's columns, in its order: by name where both sides have names, else by position.

    A few columns that the table lacks are filled with missing values, and a note names them.
    """
    if columns is None or table.columns is None:
        if table.shape[1] != width:
            raise InputError(
                f"{table.origin}: has {table.shape[1]} columns, and the model's view {table.name!r} has {width}. "
                "Give the columns that it was fitted on."
            )
        return table
    if list(table.columns) == columns:
        return table
    positions = column_positions(
        pd.Index(columns), table.columns, f"{table.origin} and the model's view {table.name!r}"
    )
    if (positions >= 0).all():
        return table.take_columns(positions)
    lacking = np.array(columns)[positions < 0]
    summary = (
        f"{table.origin}: lacks {len(lacking)} of the columns of the model's view {table.name!r}: "
        f"{examples(lacking, 10)}."
    )
    if len(lacking) > MOST_LACKING * len(columns):
        raise InputError(f"{summary} That is over {MOST_LACKING:.0%} of them. Add them; their cells may be empty.")
    note(f"{summary} They are taken as missing values.")
    check_size(table.origin, 0, 0, 16 * table.shape[0] * len(lacking))
    return replace(
        table, values=_with_missing_columns(table.values, positions), columns=pd.Index(columns, dtype=object)
    )


def column_positions(wanted: pd.Index, found: pd.Index, origins: str = "") -> np.ndarray:
    """Return each wanted name's position among those found, or -1. Names may repeat, as gene symbols do.

    Args:
        origins: What to call the two sides in a note, if they spell the names differently. By default there is none.
    """
    spelling = common_spelling(wanted, found)
    if origins:
        spelling.announce(origins, "columns' names")
    options = []
    for spell in (str, str.casefold):
        ours, theirs = (made_unique(side.map(spell)) for side in spelling.ids)
        options.append(theirs.get_indexer(ours))
        if (options[-1] >= 0).all():
            break
    return min(options, key=lambda positions: (positions < 0).sum())


def _with_missing_columns(values: Matrix, positions: np.ndarray) -> Matrix:
    """Return the columns at these positions, with a column of NaN for each -1."""
    if isinstance(values, pd.DataFrame):
        return values.set_axis(range(values.shape[1]), axis=1).reindex(columns=positions)
    if sparse.issparse(values):
        missing = sparse.csr_array(np.full((values.shape[0], 1), np.nan, np.float32))
        return sparse.hstack([values, missing], "csr")[:, positions]
    return np.where(positions < 0, np.nan, values[:, positions])


def as_numbers(table: Table) -> Table:
    """The table with a matrix of real numbers for its values, and NaN for its gaps."""
    if not all(table.shape):
        raise InputError(f"{table.origin}: has no {'features' if table.shape[0] else 'samples'}. Check its layout.")
    values = table.values
    # A frame of one type of number gives its array without a copy, or a look at each column.
    if isinstance(values, pd.DataFrame) and values.iloc[:1].to_numpy().dtype.kind == "f":
        return replace(table, values=values.to_numpy())
    dtypes = values.dtypes if isinstance(values, pd.DataFrame) else [values.dtype]
    kinds = np.array([dtype.kind for dtype in dtypes])
    if "c" in kinds:
        raise InputError(f"{table.origin}: holds complex numbers. Give real ones.")
    numeric = np.isin(kinds, list("biuf"))
    if not isinstance(values, pd.DataFrame) and numeric.all():
        return replace(table, values=sparse.csr_array(values) if sparse.issparse(values) else values)
    frame = dense_frame(values)
    numeric = np.broadcast_to(numeric, frame.shape[1])
    matrix = np.empty(frame.shape)
    matrix[:, numeric] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    for position in np.flatnonzero(~numeric).tolist():
        matrix[:, position] = _parse(frame.iloc[:, position], table, position)
    return replace(table, values=matrix)


def _parse(cells: pd.Series, table: Table, position: int) -> np.ndarray:
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        text = as_text(cell)
        if text in MISSING:
            continue
        if isinstance(cell, str) and table.decimal == ",":
            text = text.translate(str.maketrans(",.", ".,"))
        try:
            # float() also takes 1_000, which here is more likely a code than a number.
            numbers[row] = float(TRUTH_VALUES.get(text.lower(), text.replace("_", " ").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            raise InputError(f"{table.place(row, position)}: {_fault(as_text(cell), row)}") from None
    return numbers


def _fault(text: str, row: int) -> str:
    """Return why a cell cannot be read as a number, and the remedy."""
    if GROUPED_NUMBER.fullmatch(text):
        return (
            f"{text!r} seems to have a thousands separator, or another decimal mark than the rest of the table. "
            "Save the table with one decimal mark and no thousands separators."
        )
    return (
        f"{text!r} is not a number. Mend the cell (leave a gap empty), or name a text column with --drop, "
        "--label-column or --id-column (in Python, drop it). To use such a column, see --type and --columns."
        + " If this row holds units, delete it."
        * (row == 0)
    )
