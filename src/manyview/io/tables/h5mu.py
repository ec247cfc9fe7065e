"""MuData files, read by their on-disk specification.

The mudata package is not used: it loads much that no view needs, fails on files from R, and its releases depend
closely on anndata's.
"""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import optional
from manyview.io.tables.table import names


def read_h5mu(path: Path) -> SimpleNamespace:
    """Read the parts of a MuData file that views are made from.

    Args:
        path: An .h5mu file.

    Returns:
        An object with a MuData's `mod`, `obs` and `obs_names`. Each modality has an AnnData's `X`, `obs`,
        `obs_names` and `var_names`, and its `layers` if it has no `X`.

    Raises:
        InputError: If h5py is not installed.
    """
    with optional("h5py", "tables", f"{path}: reading MuData").File(path) as file:
        obs, modalities = _frame(file["obs"]), file["mod"]
        listed = modalities.attrs.get("mod-order", modalities.attrs.get("order", []))  # the second is R's
        order = dict.fromkeys([*(name for name in listed if name in modalities), *modalities])
        mod = {name: _modality(modalities[name], obs.index, file.get(f"obsmap/{name}")) for name in order}
    return SimpleNamespace(mod=mod, obs=obs, obs_names=obs.index)


def _modality(group: Any, samples: pd.Index, places: Any) -> SimpleNamespace:
    """`places` has each of the study's samples' row in this modality, from 1, or 0 if it has none."""
    obs, matrix = _frame(group["obs"]), _element(group.get("X"))
    if places is not None and not obs.index.isin(samples).any():
        # From a MultiAssayExperiment, each assay has its own name for a sample.
        rows, ids = np.ravel(places[()]), obs.index.to_numpy(object, copy=True)
        ids[rows[rows > 0] - 1] = samples[rows > 0]
        obs.index = pd.Index(ids)
    layers = {name: _element(layer) for name, layer in group.get("layers", {}).items() if matrix is None}
    return SimpleNamespace(X=matrix, layers=layers, obs=obs, obs_names=obs.index, var_names=_index(group["var"]))


def _index(group: Any) -> pd.Index:
    name = group.attrs["_index"]
    return names(_element(group[name])).rename(None if name == "_index" else name)


def _frame(group: Any) -> pd.DataFrame:
    columns = np.atleast_1d(group.attrs.get("column-order", [])).tolist()
    return pd.DataFrame({name: _element(group[name]) for name in columns}, _index(group))


def _element(node: Any) -> Any:
    """A dense or sparse matrix, or a column as an array with None for its missing values."""
    encoding = "null" if node is None else node.attrs.get("encoding-type", "")
    if encoding == "null":
        return None
    if encoding in ("csr_matrix", "csc_matrix"):
        parts = tuple(node[part][()] for part in ("data", "indices", "indptr"))
        return (sparse.csr_array if encoding == "csr_matrix" else sparse.csc_array)(parts, tuple(node.attrs["shape"]))
    if encoding.startswith("nullable"):
        return np.where(node["mask"][()], np.array(None), _element(node["values"]).astype(object))
    if encoding == "categorical":
        return _decoded(node["codes"], node["categories"])
    if "categories" in node.attrs:  # as anndata stored them before version 0.8
        return _decoded(node, node.file[node.attrs["categories"]])
    return node.asstr("utf-8")[()] if node.dtype.kind in "OS" else node[()]


def _decoded(codes: Any, categories: Any) -> np.ndarray:
    """The code -1 is a missing value."""
    return np.append(_element(categories).astype(object), [None])[codes[()]]
