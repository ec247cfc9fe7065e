"""Views as groups of one matrix's columns, which is what pipelines and cross-validation pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples
from manyview.io.tables.table import POSITION

Groups = dict[str, list[int]]


def resolve_groups(views: Mapping[str, Any], width: int, names: Any) -> Groups:
    """Each view's column positions, from names, positions, a slice or a mask."""
    groups = {}
    for view, columns in views.items():
        chosen = columns if isinstance(columns, slice) else np.atleast_1d(np.asarray(columns))
        by_name = (
            isinstance(chosen.start or chosen.stop, str) if isinstance(chosen, slice) else chosen.dtype.kind in "OU"
        )
        if by_name and names is None:
            raise InputError(f"View {view!r} names its columns, and the matrix has no names. Pass a DataFrame.")
        positions = pd.Series(np.arange(width), names)
        try:
            groups[str(view)] = (positions.loc if by_name else positions.iloc)[chosen].tolist()
        except (KeyError, IndexError) as error:
            raise InputError(
                f"View {view!r} asks for columns that a matrix of {width} feature(s) lacks: {error}"
            ) from error
        if not groups[str(view)]:
            raise InputError(f"View {view!r} has none of the matrix's {width} feature(s). Give it some.")
    return groups


def split_matrix(matrix: Any, groups: Groups) -> dict[str, Any]:
    if isinstance(matrix, pd.DataFrame):
        # The rows are already aligned: their index need not be unique, and a column that groups share is no id.
        rows = pd.RangeIndex(len(matrix), name=POSITION)
        return {view: matrix.iloc[:, _span(columns)].set_axis(rows) for view, columns in groups.items()}
    return {view: matrix[:, _span(columns)] for view, columns in groups.items()}


def split_by_name(frame: pd.DataFrame, groups: Groups, names: np.ndarray) -> dict[str, Any]:
    """The views of which the frame has any column. Reading them checks that they are whole."""
    found = {view: np.flatnonzero(frame.columns.isin(names[columns])).tolist() for view, columns in groups.items()}
    if not any(found.values()):
        raise InputError(f"The frame has none of the columns that the model was fitted on: {examples(names)}.")
    return split_matrix(frame, {view: columns for view, columns in found.items() if columns})


def _span(columns: list[int]) -> slice | list[int]:
    """Adjacent columns as a slice, which copies nothing."""
    adjacent = columns == list(range(columns[0], columns[0] + len(columns)))
    return slice(columns[0], columns[-1] + 1) if adjacent else columns
