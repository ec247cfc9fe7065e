"""Cell Ranger's count matrices: the .h5 file, and the folder of a Matrix Market file with its barcodes and features."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, reading
from manyview.io.cells.stored import decoded
from manyview.io.opening import open_text
from manyview.io.tables.limits import check_size
from manyview.io.tables.table import made_unique, names

GENES = "Gene Expression"  # the only type of feature before version 3
MOST_TYPES = 20  # Cell Ranger knows fewer than ten
FEATURE_FILES = ("features.tsv", "genes.tsv", "peaks.bed")


def read_h5(file: Any, path: Path) -> SimpleNamespace:
    """Read an open .h5 file of Cell Ranger's, as an object with an AnnData's attributes.

    Raises:
        InputError: If it holds no count matrix.
    """
    # Before version 3, each genome has a group of its own, with the same barcodes.
    groups = [group for group in file.values() if hasattr(group, "keys") and {"barcodes", "indptr"} <= set(group)]
    if not groups:
        raise InputError(
            f"{path}: is neither AnnData, MuData nor a count matrix from Cell Ranger. Give its "
            "filtered_feature_bc_matrix.h5, or save the views as an .h5mu file or as tables."
        )
    barcodes = groups[0]["barcodes"][()]
    if not all(np.array_equal(group["barcodes"][()], barcodes) for group in groups[1:]):
        raise InputError(f"{path}: its genomes have different barcodes. Give the folder of one genome's matrix.")
    check_size(path, len(barcodes), 0, 8 * sum(len(group["data"]) for group in groups))
    parts = list(map(_counts, groups))
    counts = parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr")
    return _annotated(counts, decoded(barcodes), pd.concat(map(_features, groups)))


def _counts(group: Any) -> sparse.csr_array:
    """The file has features by cells in compressed columns, which are cells by features in compressed rows."""
    index = np.int32 if len(group["data"]) < 2**31 else np.int64
    parts = group["data"].astype(np.float32)[()], group["indices"].astype(index)[()], group["indptr"].astype(index)[()]
    counts = sparse.csr_array(parts, tuple(group["shape"][()][::-1]))
    counts.check_format()  # SciPy would crash later on an index that is out of range
    return counts


def _features(group: Any) -> pd.DataFrame:
    if "features" not in group:
        ids, symbols = decoded(group["genes"][()]), decoded(group["gene_names"][()])
        return pd.DataFrame({"gene_ids": ids, "feature_types": GENES}, symbols)
    stored = group["features"]
    headings = {"id": "gene_ids", "feature_type": "feature_types", "genome": "genome", "interval": "interval"}
    columns = {heading: decoded(stored[key][()]) for key, heading in headings.items() if key in stored}
    return pd.DataFrame(columns, decoded(stored["name"][()]))


def read_mtx(path: Path) -> SimpleNamespace:
    """Read a matrix.mtx with the barcodes and features beside it, as an object with an AnnData's attributes.

    Raises:
        InputError: If one of the three files is missing or damaged, or if their sizes disagree.
    """
    from scipy.io import mminfo, mmread

    barcodes_file, features_file = _beside(path, ("barcodes.tsv",)), _beside(path, FEATURE_FILES)
    barcodes, features = _lines(barcodes_file)[0], _listed_features(features_file)
    with reading(path, "a Matrix Market file"):
        rows, columns, entries, *_ = mminfo(path)
        if sorted([rows, columns]) != sorted([len(features), len(barcodes)]):
            raise InputError(
                f"{path}: has {rows:,} rows and {columns:,} columns, but {features_file.name} has {len(features):,} "
                f"lines and {barcodes_file.name} has {len(barcodes):,}. Give the three files of one matrix, with no "
                "header lines in those two."
            )
        check_size(path, len(barcodes), len(features), 24 * entries)
        counts = mmread(path, spmatrix=False).astype(np.float32)
    return _annotated(sparse.csr_array(counts.T if rows == len(features) else counts), barcodes, features)


def _beside(matrix: Path, choices: tuple[str, ...]) -> Path:
    prefix = re.sub(r"(matrix)?\.mtx(\.gz)?$", "", matrix.name, flags=re.IGNORECASE)
    for path in (matrix.with_name(prefix + name + ending) for name in choices for ending in ("", ".gz")):
        if path.is_file():
            return path
    raise InputError(f"{matrix}: has no {prefix}{choices[0]} or {prefix}{choices[0]}.gz beside it. Put that there.")


def _lines(path: Path) -> pd.DataFrame:
    with open_text(path, "a list of barcodes or features") as (text, _):
        cells = pd.read_csv(text, sep="\t", header=None, dtype=object, na_filter=False).apply(names)
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any()]
    cells = cells.set_axis(range(cells.shape[1]), axis=1)
    if cells.shape[1] == 1 and cells[0].str.contains("[,;| ]").all():
        raise InputError(f"{path}: its columns are not separated by tabs. Give the file as Cell Ranger wrote it.")
    return cells


def _listed_features(path: Path) -> pd.DataFrame:
    cells = _lines(path)
    if ".bed" in path.suffixes and cells.shape[1] >= 3:
        cells[0] = cells[1] = cells[0] + ":" + cells[1] + "-" + cells[2]
        cells[2] = "Peaks"
    elif cells.shape[1] == 2 and "genes.tsv" in path.name:
        cells[2] = GENES
    elif cells.shape[1] > 2 and len(untyped := cells[0][cells[2] == ""]):
        raise InputError(f"{path}: the feature {untyped.iloc[0]!r} has no type in the third column. Give it one.")
    elif cells.shape[1] > 2 and cells[2].nunique() > MOST_TYPES:
        raise InputError(f"{path}: its third column holds no feature types. Its columns must be id, name and type.")
    features = cells.set_axis(cells[min(1, cells.shape[1] - 1)].rename(None))
    return features.filter([0, 2]).rename(columns={0: "gene_ids", 2: "feature_types"})


def _annotated(counts: sparse.csr_array, barcodes: Any, features: pd.DataFrame) -> SimpleNamespace:
    """Features are named by their symbols, and those that repeat within a type are numbered, as in scanpy and muon."""
    counts.sum_duplicates()  # which also sorts the indices
    symbols = names(features.index).to_series(index=range(len(features)))
    types = features["feature_types"].to_numpy() if "feature_types" in features else np.zeros(len(features))
    var = features.set_axis(names(symbols.groupby(types).transform(lambda own: made_unique(pd.Index(own)).to_numpy())))
    obs = pd.DataFrame(index=names(barcodes))
    return SimpleNamespace(X=counts, obs=obs, var=var, obs_names=obs.index, var_names=var.index, layers={}, obsm={})
