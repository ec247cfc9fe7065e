"""Whatever holds tables, as tables: files by their ending, and data in memory."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, note, reading
from manyview.io.endings import TABLE_ENDINGS
from manyview.io.opening import parquet, read_npz, read_parquet
from manyview.io.tables.delimited import read_text, read_workbook
from manyview.io.tables.h5mu import read_h5mu
from manyview.io.tables.limits import check_size
from manyview.io.tables.long_form import pivoted
from manyview.io.tables.table import Table, as_pandas, from_memory

THREADED_FROM_BYTES = 2**21
FILES_AT_ONCE = 3
ONE_MATRIX = (
    "Got one matrix, and views are needed. Either pass one table for each view, as in "
    "fit({'rna': rna, 'drugs': drugs}) and transform({'rna': rna}), or name the groups of columns, as in "
    "MFETCH(views={'rna': rna_columns, 'drugs': drug_columns}).fit(matrix)."
)


def open_tables(data: Any, id_column: str | None) -> tuple[list[Table], np.ndarray | None]:
    """The tables, and the labels that a file holds beside them, in the order of its samples."""
    if not holds_views(data):
        return _views_of_frame(as_pandas(data), id_column), None
    if _is_mudata(data):
        return _modalities(data, "View "), None
    named = isinstance(data, Mapping)
    items = data if named else {f"view{number + 1}": item for number, item in enumerate(data)}
    files = {name: Path(item) for name, item in items.items() if isinstance(item, str | Path)}
    opened = dict(zip(files, _open_all(list(files.values()), id_column), strict=True))
    tables: list[Table] = []
    labels = None
    for name, item in items.items():
        if name in files:
            found, file_labels = opened[name]
        else:
            found, file_labels = [replace(from_memory(str(name), f"View {str(name)!r}", item), is_named=named)], None
        found = [view for table in found for view in pivoted(table, id_column)]
        if len(found) > 1:
            tables += [replace(table, is_part=True) for table in found]
        else:
            tables += [
                replace(table, name=str(name) if named else table.name, is_named=table.is_named or name in files)
                for table in found
            ]
        labels = file_labels if labels is None else labels
    for table in tables:
        check_size(table.origin, *table.shape)
    for name, count in Counter(table.name.casefold() for table in tables).items():
        if count > 1:
            origins = " and ".join(table.origin for table in tables if table.name.casefold() == name)
            raise InputError(f"{origins} would both be the view {name!r}. Give each its own name.")
    return tables, labels


def _views_of_frame(data: Any, id_column: str | None) -> list[Table]:
    """Return the views of a long frame. Any other single matrix does not say what its views are."""
    if isinstance(data, pd.DataFrame):
        table = replace(from_memory("view1", "The frame", data), is_named=False)
        if (views := pivoted(table, id_column))[0] is not table:
            return [replace(view, is_part=True) for view in views]
    raise InputError(ONE_MATRIX)


def _open_all(paths: list[Path], id_column: str | None) -> list[tuple[list[Table], np.ndarray | None]]:
    """Large files side by side, since their parsers release the interpreter's lock."""
    job = partial(open_file, id_column=id_column)
    if sum(path.stat().st_size > THREADED_FROM_BYTES for path in paths if path.exists()) < 2:
        return list(map(job, paths))
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        return list(pool.map(job, paths))


def holds_views(data: Any) -> bool:
    """Whether `data` is a file or a collection of views, and not one matrix."""
    if isinstance(data, list | tuple):
        return not data or isinstance(data[0], str | Path) or np.ndim(data[0]) >= 2 or hasattr(data[0], "obs")
    return _is_mudata(data) or (isinstance(data, Mapping | str | Path) and not sparse.issparse(data))


def _is_mudata(data: Any) -> bool:
    return isinstance(getattr(data, "mod", None), Mapping)


def _modalities(data: Any, prefix: str) -> list[Table]:
    """Each is annotated by its own `obs` and by the study's."""
    tables = []
    for name, view in data.mod.items():
        if view.X is None and len(view.layers) != 1:
            note(f"{prefix}{name!r}: has no matrix X, so it is left out. To use one of its layers, copy that to X.")
            continue
        annotations = view.obs.combine_first(data.obs.reindex(view.obs_names)) if data.obs_names.is_unique else view.obs
        tables.append(replace(from_memory(name, f"{prefix}{name!r}", view), annotations=annotations, is_part=True))
    return tables


def open_file(path: Path, id_column: str | None, has_text: bool = False) -> tuple[list[Table], np.ndarray | None]:
    ending = path.suffix.lower()
    if ending not in TABLE_ENDINGS:
        raise InputError(f"{path}: unknown kind of table. Save it as one of {', '.join(sorted(TABLE_ENDINGS))}.")
    check_size(path, 0, 0, path.stat().st_size)
    if ending == ".mat":
        from manyview.io.tables.matlab import read_mat

        return read_mat(path)
    if ending in _BINARY_READERS:
        with reading(path, f"a {ending} file"):
            tables = _BINARY_READERS[ending](path)
    else:
        tables = (read_workbook if ending == ".xlsx" else read_text)(path, id_column, has_text)
    return [replace(table, folder=path.parent) for table in tables], None


def _read_npy(path: Path) -> list[Table]:
    check_size(path, *(*np.load(path, "r").shape, 0, 0)[:2])
    return [from_memory(path.stem, str(path), np.load(path, allow_pickle=False), may_turn=True)]


def _read_npz(path: Path) -> list[Table]:
    return [from_memory(path.stem, str(path), read_npz(path))]


def _read_parquet(path: Path) -> list[Table]:
    about = parquet(path).read_metadata(path)
    check_size(path, about.num_rows, about.num_columns, about.num_rows * about.num_columns)
    return [from_memory(path.stem, str(path), read_parquet(path), may_turn=True)]


def _read_h5mu(path: Path) -> list[Table]:
    return _modalities(read_h5mu(path), f"{path}, ")


_BINARY_READERS = {".npy": _read_npy, ".npz": _read_npz, ".parquet": _read_parquet, ".h5mu": _read_h5mu}
