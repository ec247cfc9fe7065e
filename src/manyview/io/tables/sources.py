"""Whatever holds tables, as tables: files by their ending, and data in memory."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, note, reading
from manyview.io.cells.finding import holds_cells
from manyview.io.cells.opening import SEVERAL_SAMPLES, open_cells
from manyview.io.cells.stored import Stored
from manyview.io.cells.views import WHOLE, is_annotated, parts_of, tables_of
from manyview.io.endings import TABLE_ENDINGS
from manyview.io.opening import parquet, read_npz, read_parquet
from manyview.io.tables.delimited import read_text, read_workbook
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


def open_tables(
    data: Any, id_column: str | None, wanted: Collection[str] = ()
) -> tuple[list[Table], np.ndarray | None]:
    """Return the tables, and the labels that a file holds beside them, in the order of its samples.

    Args:
        wanted: The names of the views that will be used, if they are known. A layer or an `obsm` entry is read only
            if it is among them, or if its `Slot.entry` is.
    """
    if not holds_views(data):
        return _views_of_frame(as_pandas(data), id_column), None
    if is_annotated(data):
        return tables_of(data, "", None, wanted), None
    named = isinstance(data, Mapping)
    items = data if named else {f"view{number + 1}": item for number, item in enumerate(data)}
    files = {name: Path(item) for name, item in items.items() if isinstance(item, str | Path)}

    def open_one(name: Any) -> tuple[list[Table], np.ndarray | None]:
        if holds_cells(files[name]):
            return _open_cells(files[name], str(name) if named else None, len(items) == 1, wanted), None
        return open_file(files[name], id_column)

    opened = dict(zip(files, _open_all(files, open_one), strict=True))
    tables: list[Table] = []
    labels = None
    for name, item in items.items():
        if name in files:
            found, file_labels = opened[name]
        elif is_annotated(item):
            found = [
                replace(table, is_named=named or table.name != name)
                for table in tables_of(item, "", str(name), wanted, split=False)
            ]
            file_labels = None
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
            remedy = f" {SEVERAL_SAMPLES}" * all(table.slot is not None for table in tables)
            raise InputError(f"{origins} would both be the view {name!r}. Give each its own name.{remedy}")
    return tables, labels


def _views_of_frame(data: Any, id_column: str | None) -> list[Table]:
    """Return the views of a long frame. Any other single matrix does not say what its views are."""
    if isinstance(data, pd.DataFrame):
        table = replace(from_memory("view1", "The frame", data), is_named=False)
        if (views := pivoted(table, id_column))[0] is not table:
            return [replace(view, is_part=True) for view in views]
    raise InputError(ONE_MATRIX)


def _open_all(files: Mapping[Any, Path], job: Callable[[Any], Any]) -> list[Any]:
    """Large files side by side, since their parsers release the interpreter's lock."""
    if sum(path.stat().st_size > THREADED_FROM_BYTES for path in files.values() if path.exists()) < 2:
        return list(map(job, files))
    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        return list(pool.map(job, files))


def _open_cells(path: Path, name: str | None, is_alone: bool, wanted: Collection[str]) -> list[Table]:
    """Among other sources, a file of one view gives that its name, unless Cell Ranger has said what the view is."""
    if any(part.startswith(("raw_feature_bc", "raw_gene_bc", "raw_peak_bc")) for part in path.parts[-3:]):
        note(f"{path}: a raw matrix has every barcode, and most are empty droplets. The filtered one has the cells.")
    stem = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    with open_cells(path) as data:
        is_declared = not isinstance(data, Stored) and WHOLE not in parts_of(data)
        takes_stem = stem.casefold() in map(str.casefold, wanted) or not (is_alone or is_declared)
        return tables_of(data, str(path), name or (stem if takes_stem else None), wanted)


def holds_views(data: Any) -> bool:
    """Whether `data` is a file or a collection of views, and not one matrix."""
    if isinstance(data, list | tuple):
        return not data or isinstance(data[0], str | Path) or np.ndim(data[0]) >= 2 or hasattr(data[0], "obs")
    return is_annotated(data) or (isinstance(data, Mapping | str | Path) and not sparse.issparse(data))


def open_file(path: Path, id_column: str | None, has_text: bool = False) -> tuple[list[Table], np.ndarray | None]:
    if holds_cells(path):
        return _open_cells(path, None, False, ()), None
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


_BINARY_READERS = {".npy": _read_npy, ".npz": _read_npz, ".parquet": _read_parquet}
