"""MATLAB files, in the layouts in which people publish several views."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from manyview.core.errors import InputError, examples, note, optional, reading
from manyview.data.tables.inputs.table import Table, from_memory
from manyview.data.tables.inputs.vocabulary import LABEL_COLUMN, MARKER_VARIABLE

USUAL_CELLS = ("x", "data", "fea", "features", "views")


def read_mat(path: Path) -> tuple[list[Table], np.ndarray | None]:
    """The views, from a cell array or else from separate matrices, and the labels if there are any."""
    with reading(path, "a MATLAB file"):
        is_hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
        variables = dict(_hdf5_variables(path) if is_hdf5 else _classic_variables(scipy.io.loadmat(path)))
    labelled = {name: _as_labels(value) for name, value in variables.items() if LABEL_COLUMN.fullmatch(name)}
    labels = next((found for found in labelled.values() if found is not None), None)
    variables = {name: value for name, value in variables.items() if labelled.get(name) is None}
    matrices = {name: value for name, value in variables.items() if _is_matrix(value)}
    views = _cell_of_views(variables, path) or matrices
    markers = [name for name in matrices if MARKER_VARIABLE.fullmatch(name) and _is_binary(matrices[name])]
    one_hot = [name for name in views if name in matrices and name not in markers and _is_one_hot(views[name])]
    if one_hot:
        note(f"{path}: {examples(one_hot)} holds one class for each sample, so it is taken as labels and not a view.")
        labels = _as_labels(views[one_hot[0]]) if labels is None else labels
    views = {name: value for name, value in views.items() if name not in markers + one_hot}
    if not views:
        raise InputError(f"{path}: holds no matrix of numbers. Save each view as one, or all in a cell array.")
    tables = [
        from_memory(path.stem if len(views) == 1 else name, f"{path}, {name}", values, may_turn=True)
        for name, values in views.items()
    ]
    for marker in (matrices[name] for name in markers):
        tables = _mark_absent(tables, marker) if min(marker.shape) == len(tables) else tables
    return tables, labels


def _classic_variables(found: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Cell arrays become lists, and a struct's fields become variables."""
    for name, value in found.items():
        if name.startswith("__"):
            continue
        if value.dtype.names and value.size == 1:
            yield from _classic_variables({field: value[field].item() for field in value.dtype.names})
        else:
            yield name, list(value.ravel(order="F")) if value.dtype == object else value


def _hdf5_variables(path: Path) -> Iterator[tuple[str, Any]]:
    """As `_classic_variables`, for version 7.3, whose arrays are stored transposed."""
    h5py = optional("h5py", "tables", f"{path}: reading MATLAB's version 7.3")

    def value_of(node: Any) -> Any:
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            return sparse.csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape)
        if isinstance(node, h5py.Group):
            return None
        if node.dtype == object:
            return [value_of(node.file[reference]) for reference in node[()].ravel()]
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in np.atleast_2d(node[()].T)])
        return node[()].T

    def variables_of(group: Any) -> Iterator[tuple[str, Any]]:
        for name, node in group.items():
            if node.attrs.get("MATLAB_class") == b"struct":
                yield from variables_of(node)
            elif not name.startswith("#"):
                yield name, value_of(node)

    with h5py.File(path) as file:
        yield from variables_of(file)


def _is_numeric(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 and value.dtype.kind in "biuf"


def _is_matrix(value: Any) -> bool:
    return _is_numeric(value) and min(value.shape) > 1


def _cell_of_views(variables: dict[str, Any], path: Path) -> dict[str, Any]:
    cells = {
        name: cell
        for name, cell in variables.items()
        if isinstance(cell, list) and all(map(_is_numeric, cell)) and any(map(_is_matrix, cell))
    }
    chosen = list(cells) if len(cells) == 1 else [name for name in cells if name.lower() in USUAL_CELLS]
    if cells and len(chosen) != 1:
        raise InputError(f"{path}: any of {examples(cells)} could hold the views. Name the right one X.")
    return {f"view{number + 1}": view for name in chosen for number, view in enumerate(cells[name])}


def _as_labels(value: Any) -> np.ndarray | None:
    """A vector, one-hot rows, a cell of words, or a cell with the same vector for each view."""
    if isinstance(value, list):
        if all(np.size(item) == 1 for item in value):
            return np.array([np.asarray(item).item() for item in value], object)
        return _as_labels(value[0])
    if not isinstance(value, np.ndarray) or value.size < 2:
        return None
    if value.size == max(value.shape):
        return value.ravel()
    return value.argmax(np.argmin(value.shape)) if _is_one_hot(value) else None


def _is_binary(matrix: Any) -> bool:
    return _is_matrix(matrix) and not sparse.issparse(matrix) and bool(((matrix == 0) | (matrix == 1)).all())


def _is_one_hot(matrix: Any) -> bool:
    return _is_binary(matrix) and bool((matrix.sum(np.argmin(matrix.shape)) == 1).all())


def _mark_absent(tables: list[Table], marker: np.ndarray) -> list[Table]:
    """`marker` says which samples have which views. Absent ones are zeros, which are not measurements."""
    marked = []
    for table, flags in zip(tables, marker if len(marker) == len(tables) else marker.T, strict=True):
        feature_axis = int(table.shape[0] == max(marker.shape))
        blank = np.asarray((table.values != 0).sum(axis=feature_axis)) == 0
        # Some files mark presence and some absence: the rarer value among blank rows is a real zero row.
        if len(flags) == len(blank) and blank.any():
            table = replace(table, absent=blank & (flags == round(flags[blank].mean())))
        marked.append(table)
    return marked
