"""MATLAB files, in the layouts in which people publish several views."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from manyview.core.errors import InputError, examples, note, optional, reading
from manyview.core.threads import ignoring_everywhere
from manyview.io.tables.table import Table, from_memory
from manyview.io.tables.vocabulary import LABEL_COLUMN, MARKER_VARIABLE

INDEX_VARIABLES = ("ind", "index", "idx", "fold", "folds")
USUAL_CELLS = ("x", "data", "fea", "features", "views")
OBJECT = object()  # stands for a string, categorical or table, which MATLAB stores in an undocumented form


def read_mat(path: Path) -> tuple[list[Table], np.ndarray | None]:
    """The views, from a cell array or else from separate matrices, and the labels if there are any."""
    variables = _variables(path)
    labelled = {name: _as_labels(value) for name, value in variables.items() if LABEL_COLUMN.fullmatch(name)}
    label_name = next((name for name, found in labelled.items() if found is not None), "")
    labels = labelled.get(label_name)
    unlabelled = {name: value for name, value in variables.items() if labelled.get(name) is None}
    matrices = {name: value for name, value in unlabelled.items() if _is_matrix(value)}
    cell = _cell_of_views(unlabelled, path)
    views = {f"view{number + 1}": view for number, view in enumerate(variables[cell])} if cell else matrices
    suspects = [name for name in matrices if MARKER_VARIABLE.fullmatch(name) and _is_binary(matrices[name])]
    one_hot = [name for name in views if name in matrices and name not in suspects and _is_one_hot(views[name])]
    if one_hot:
        note(f"{path}: {examples(one_hot)} holds one class for each sample, so it is taken as labels and not a view.")
        labels = _as_labels(views[one_hot[0]]) if labels is None else labels
    markers = [name for name in suspects if min(matrices[name].shape) == len(views.keys() - {name, *one_hot})]
    if markers:
        note(f"{path}: {examples(markers)} has a flag for each sample and view, so it is taken to mark missing views.")
    indices = [name for name in suspects if name.lower() in INDEX_VARIABLES]
    views = {name: value for name, value in views.items() if name not in markers + one_hot + indices}
    _note_unused({n: v for n, v in variables.items() if n not in (*views, *markers, *one_hot, cell, label_name)}, path)
    if not views:
        raise InputError(f"{path}: holds no matrix of numbers. Save each view as one, or all in a cell array.")
    tables = [
        from_memory(path.stem if len(views) == 1 else name, f"{path}, {name}", values, may_turn=True)
        for name, values in views.items()
    ]
    for name in markers:
        tables = _mark_absent(tables, matrices[name])
    return [replace(table, is_named=not cell) for table in tables], labels


def _variables(path: Path) -> dict[str, Any]:
    """The variables that hold more than one value, by name. A struct's views and labels go by their fields' names."""
    # SciPy before 1.18 gives every object that name.
    with reading(path, "a MATLAB file"), ignoring_everywhere(Warning, 'Duplicate variable name "None"'):
        is_hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
        found = list(_hdf5_variables(path) if is_hdf5 else _classic_variables(scipy.io.loadmat(path)))
    variables, full_names = {}, dict[str, str]()
    for full_name, value in found:
        if isinstance(value, np.ndarray) and value.size < 2:
            continue
        name = full_name.rpartition(".")[2]
        if not (_is_matrix(value) or _holds_views(value) or LABEL_COLUMN.fullmatch(name)):
            name = full_name
        if full_names.setdefault(name, full_name) != full_name:
            raise InputError(
                f"{path}: {full_names[name]} and {full_name} would both be {name!r}. If they are different samples, "
                "save each set in a file of its own. If they are different views, name them differently."
            )
        variables[name] = value
    return variables


def _note_unused(unused: dict[str, Any], path: Path) -> None:
    if objects := [name for name, value in unused.items() if value is OBJECT]:
        note(
            f"{path}: left out {examples(objects, 30)}, since only MATLAB can read a string, categorical or table. "
            "To use one, save it after cellstr() for labels, or table2array() for a view."
        )
    if others := [name for name in unused if name not in objects]:
        note(
            f"{path}: left out {examples(others, 30)}. The views are one cell array of matrices, or else the "
            "matrices with several rows and columns, and the labels are one variable with a name such as y."
        )


def _classic_variables(found: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Cell arrays become lists, and a struct's fields become variables with names such as train.rna."""
    for name, value in found.items():
        if name.startswith("__"):
            continue
        if isinstance(value, scipy.io.matlab.MatlabOpaque):
            yield prefix + (value["s0"].item().decode() if name == "None" else name), OBJECT
        elif value.dtype.names and value.size == 1:
            fields = {field: value[field].item() for field in value.dtype.names}
            yield from _classic_variables(fields, f"{prefix}{name}.")
        else:
            yield prefix + name, list(value.ravel(order="F")) if value.dtype == object else value


def _hdf5_variables(path: Path) -> Iterator[tuple[str, Any]]:
    """As `_classic_variables`, for version 7.3, whose arrays are stored transposed."""
    h5py = optional("h5py", "tables", f"{path}: reading MATLAB's version 7.3")

    def value_of(node: Any) -> Any:
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            return sparse.csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape)
        if "MATLAB_object_decode" in node.attrs or isinstance(node, h5py.Group):
            return OBJECT
        if "MATLAB_empty" in node.attrs:  # it stores its shape in place of values
            return np.empty((0, 0))
        if node.dtype == object:
            return [value_of(node.file[reference]) for reference in node[()].ravel()]
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in np.atleast_2d(node[()].T)])
        return node[()].T

    def variables_of(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for name, node in group.items():
            if name.startswith("#"):
                continue
            if isinstance(node, h5py.Group) and node.attrs.get("MATLAB_class") == b"struct":
                yield from variables_of(node, f"{prefix}{name}.")
            else:
                yield prefix + name, value_of(node)

    with h5py.File(path) as file:
        yield from variables_of(file, "")


def _is_numeric(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 and value.dtype.kind in "biuf"


def _is_matrix(value: Any) -> bool:
    return _is_numeric(value) and min(value.shape) > 1


def _holds_views(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_numeric, value)) and any(map(_is_matrix, value))


def _cell_of_views(variables: dict[str, Any], path: Path) -> str | None:
    cells = [name for name, value in variables.items() if _holds_views(value)]
    chosen = cells if len(cells) == 1 else [name for name in cells if name.lower() in USUAL_CELLS]
    if cells and len(chosen) != 1:
        raise InputError(f"{path}: any of {examples(cells)} could hold the views. Name the right one X.")
    return next(iter(chosen), None)


def _as_labels(value: Any) -> np.ndarray | None:
    """A vector, one-hot rows, a cell of words, or a cell with the same vector for each view."""
    if isinstance(value, list):
        if any(item is OBJECT for item in value) or not value:
            return None
        if all(np.size(item) <= 1 for item in value):
            return np.array([np.asarray(item).item() if np.size(item) else None for item in value], object)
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
