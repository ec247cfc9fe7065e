"""Telling single-cell files and Cell Ranger's folders from other data, without importing any reader."""

from importlib.util import find_spec
from pathlib import Path

from manyview.io.endings import CELL_ENDINGS, ending_of

MATRIX_MARKET = ("*matrix.mtx", "*matrix.mtx.gz")  # GEO puts a sample's name before those of the three files
# Where Cell Ranger keeps the matrix of the barcodes that are cells. Version 2 has a folder for each genome.
FILTERED_H5 = ("*filtered_feature_bc_matrix.h5", "*filtered_peak_bc_matrix.h5", "*filtered_gene_bc_matrices*.h5")
FILTERED_FOLDERS = ("*filtered_feature_bc_matrix", "*filtered_peak_bc_matrix", "filtered_gene_bc_matrices*/*")


def matrices_in(folder: Path) -> list[Path]:
    """Return the count matrices in a folder that Cell Ranger wrote: a matrix's own, `outs`, or the one above that."""
    if own := _matching(folder, MATRIX_MARKET):
        return own
    for outs in (folder, folder / "outs"):
        packed = _matching(outs, FILTERED_H5)
        plain = [file for found in _matching(outs, FILTERED_FOLDERS) for file in _matching(found, MATRIX_MARKET)]
        if packed or plain:
            return packed if packed and (not plain or find_spec("h5py")) else plain
    return []


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    """Return the paths that match, without hidden ones and without the packed copy of one that has been unpacked."""
    found = {path for pattern in patterns for path in folder.glob(pattern) if not path.name.startswith(".")}
    return sorted(path for path in found if path.suffix != ".gz" or path.with_suffix("") not in found)


def holds_cells(path: Path) -> bool:
    """Return whether it is an AnnData or MuData file, or a file or folder from Cell Ranger."""
    return bool(matrices_in(path)) if path.is_dir() else ending_of(path) in CELL_ENDINGS
