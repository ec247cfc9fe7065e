"""One view as it was found, before it is known which way round it lies."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError
from manyview.io.tables.class_names import class_names
from manyview.io.tables.vocabulary import ANNOTATION_COLUMN

Matrix = Any  # a NumPy array or a SciPy CSR array
POSITION = "position in the frame"  # names the rows of views that were cut from one frame, and so are aligned


class Content(StrEnum):
    """What a table's numbers are, which decides how they are checked and normalised."""

    MEASUREMENTS = "measurements"  # in like units, as those of one assay are
    MIXED_UNITS = "mixed units"
    STANDARDISED = "descriptors"  # in mixed units too, but made by a featuriser, so they need no checks
    COUNTS = "counts"  # of words or substructures, made by a featuriser
    FEATURES = "features"  # of a pretrained model, or indicators of categories


class Slot(NamedTuple):
    """Where a view lies in an AnnData or a MuData."""

    part: str  # the modality or type of feature, or "" for what belongs to the whole
    entry: str  # "layers/KEY" or "obsm/KEY", or "" for X

    @property
    def is_layer(self) -> bool:
        return self.entry.startswith("layers/")


@dataclass(frozen=True)
class Table:
    name: str
    origin: str  # what messages call it
    values: Any  # a matrix, or a DataFrame whose cells are not yet known to be numbers
    rows: pd.Index | None = None
    columns: pd.Index | None = None
    may_turn: bool = False  # whether its samples could be its columns
    decimal: str = "."
    absent: np.ndarray | None = None  # samples that the file marks as lacking this view
    annotations: pd.DataFrame | None = None  # further columns about the samples, which may hold labels
    is_turned: bool = False  # whether its samples were the columns of its file
    is_named: bool = True  # false if its name only gives its position in a list
    is_part: bool = False  # whether it is one of several views in a file or MuData
    content: Content = Content.MEASUREMENTS
    only_supports: bool = False  # whether it counts only as far as it agrees with its source's first matrix
    drifting: tuple[int, ...] = ()  # the columns that are made from dates, in which new samples leave the old range
    separator: str = ","  # of a text file, whose convention settles what 1,234 is
    folder: Path = Path()  # that paths in the cells are relative to
    # "rna", "protein", "chromatin" or "other", if its feature type or name says so and its values are raw counts.
    counts_of: str = ""
    slot: Slot | None = None  # if it comes from an AnnData, a MuData or Cell Ranger
    beside: tuple[str, ...] = ()  # there, the names of all that could be views, whether or not they were read

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def turned(self) -> Self:
        """Columns that describe the rows, such as a gene's length, are no samples."""
        described = (
            []
            if self.columns is None
            else [n for n, name in enumerate(self.columns) if ANNOTATION_COLUMN.fullmatch(name)]
        )
        kept = self.without(described)
        return replace(kept, values=kept.values.T, rows=kept.columns, columns=kept.rows, is_turned=not self.is_turned)

    def with_values(self, values: Any) -> Self:
        """Return the table with other values in the same columns."""
        return replace(self, values=values)

    def take_rows(self, keep: np.ndarray) -> Self:
        values = self.values.iloc[keep] if isinstance(self.values, pd.DataFrame) else self.values[keep]
        return replace(self, values=values, rows=None if self.rows is None else self.rows[keep])

    def take_columns(self, keep: np.ndarray) -> Self:
        if np.array_equal(keep, np.arange(self.shape[1])):
            return self
        values = self.values.iloc[:, keep] if isinstance(self.values, pd.DataFrame) else self.values[:, keep]
        return replace(self, values=values, columns=None if self.columns is None else self.columns[keep])

    def without(self, positions: list[int]) -> Self:
        keep = np.delete(np.arange(self.shape[1]), positions)
        if len(positions) != 1 or not isinstance(self.values, pd.DataFrame):
            return self.take_columns(keep)
        # Mostly the ids. Deleting a column from a shallow copy moves none of the others.
        values = self.values.copy(deep=False)
        values.columns = pd.RangeIndex(self.shape[1])
        del values[positions[0]]
        return replace(self, values=values, columns=None if self.columns is None else self.columns[keep])

    def column(self, position: int) -> pd.Series:
        if isinstance(self.values, pd.DataFrame):
            return self.values.iloc[:, position]
        return dense_frame(self.take_columns(np.array([position])).values).iloc[:, 0]

    def find(self, name: str) -> list[int]:
        """Return the positions of the columns that have this heading."""
        return [] if self.columns is None else positions_of(name, self.columns)

    def labels(self, name: str) -> np.ndarray | None:
        """The column or annotation of this name, if there is one."""
        for position in self.find(name):
            return as_labels(self.column(position))
        further = pd.DataFrame() if self.annotations is None else self.annotations
        return next((as_labels(further.iloc[:, n]) for n in positions_of(name, names(further.columns))), None)

    def place(self, row: int, column: int) -> str:
        """A cell, for a message."""
        sample = f"data row {row + 1}" if self.rows is None else f"sample {str(self.rows[row])!r}"
        feature = column + 1 if self.columns is None else repr(self.columns[column])
        return f"{self.origin}: column {feature}, {sample}"


def positions_of(name: str, headings: pd.Index) -> list[int]:
    """Return the positions of a heading: as it is written, or else in any letter case."""
    exact = np.flatnonzero(headings == name)
    return list(exact if len(exact) else np.flatnonzero(headings.str.casefold() == name.casefold()))


def dense_frame(values: Any) -> pd.DataFrame:
    return pd.DataFrame(values.toarray() if sparse.issparse(values) else values)


def names(labels: Any) -> pd.Index:
    """Row or column names as text."""
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    try:
        return pd.Index(list(map(str.strip, labels)), dtype=object)
    except TypeError:
        return pd.Index(list(map(as_text, labels)), dtype=object)


def made_unique(labels: pd.Index) -> pd.Index:
    """Return the names with -1, -2 and so on after those that repeat, which is how anndata numbers gene symbols."""
    if labels.is_unique:
        return labels
    unique, taken, counts = labels.tolist(), set(labels), Counter[str]()
    for position in np.flatnonzero(labels.duplicated()):
        name = unique[position]
        while unique[position] in taken:
            counts[name] += 1
            unique[position] = f"{name}-{counts[name]}"
        taken.add(unique[position])
    return pd.Index(unique, dtype=object)


def as_labels(cells: Any) -> np.ndarray:
    """Labels as text, with one spelling for each class and None for a missing label."""
    return class_names(names(cells).tolist())


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else str(value)


def as_pandas(frame: Any) -> Any:
    """Return any eager data frame, such as one of polars or pyarrow, as a pandas frame, and anything else unchanged.

    Example:
        >>> import polars as pl
        >>> as_pandas(pl.DataFrame({"id": ["a", "b"], "dose": [1, None]})).columns.tolist()
        ['id', 'dose']
    """
    found = None if isinstance(frame, pd.DataFrame) else nw.from_native(frame, pass_through=True)
    if not isinstance(found, nw.DataFrame):
        return frame
    # The frame's own `to_pandas` would need pyarrow.
    return pd.DataFrame({column.name: column.to_numpy() for column in found.iter_columns()})


def from_memory(name: str, origin: str, values: Any, may_turn: bool = False) -> Table:
    """A DataFrame, sparse matrix or array."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(values)
        columns = None if frame.columns.equals(pd.RangeIndex(frame.shape[1])) else names(frame.columns)
        rows = frame.index
        if frame.shape[1] and isinstance(frame.iloc[:, 0].dtype, pd.SparseDtype) and hasattr(frame, "sparse"):
            zeros_left_out = all(dtype.fill_value == 0 for dtype in frame.dtypes)
            frame = sparse.csr_array(frame.sparse.to_coo()) if zeros_left_out else frame.sparse.to_dense()
        return Table(name, origin, frame, rows, columns, may_turn)
    matrix = sparse.csr_array(values) if sparse.issparse(values) else _as_array(values, origin)
    if matrix.ndim != 2:
        raise InputError(f"{origin}: expected a table of samples by features, and got the shape {matrix.shape}.")
    return Table(name, origin, matrix, may_turn=may_turn)


def _as_array(values: Any, origin: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{origin}: cannot be taken as an array: {error}") from error
