"""Opening any single-cell file or folder as an object with the attributes of an AnnData or a MuData."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError, examples, optional, reading
from manyview.io.cells.cell_ranger import read_h5, read_mtx
from manyview.io.cells.finding import matrices_in
from manyview.io.cells.stored import Stored
from manyview.io.endings import ending_of
from manyview.io.tables.limits import check_size

SEVERAL_SAMPLES = "To embed several samples together, join them first with `cellranger aggr` or `anndata.concat`."


@contextmanager
def open_cells(path: Path) -> Iterator[Any]:
    """Open a path for which `holds_cells` is true. An HDF5 file's content decides how it is read, not its ending.

    Yields:
        Cell Ranger's matrix, or a `Stored`, whose matrices can be read until the block ends.

    Raises:
        InputError: If it cannot be read, or is a folder of several matrices.
    """
    if path.is_dir():
        first, *others = matrices_in(path)
        if others:
            listed = examples(file.relative_to(path) for file in (first, *others))
            raise InputError(f"{path}: holds several matrices: {listed}. Give one of those files. {SEVERAL_SAMPLES}")
        path = first
    if ending_of(path) == ".mtx":
        yield read_mtx(path)
        return
    if path.suffix.lower() == ".gz":
        raise InputError(f"{path}: is compressed as a whole. Unpack it with gunzip.")
    check_size(path, 0, 0, path.stat().st_size)
    h5py = optional("h5py", "cells", f"{path}: reading HDF5")
    with reading(path, f"a {path.suffix.lower()} file"), h5py.File(path) as file:
        yield Stored(file) if "obs" in file else read_h5(file, path)
