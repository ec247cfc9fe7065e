"""AnnData and MuData files, read by their on-disk specification.

The mudata package is not used to read: it loads much that no view needs, and fails on files from R and from old muon.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.io.tables.table import names

SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array}


class Entries(Mapping[str, Any]):
    """A group such as `layers` or `obsm`, whose entries are read only when they are asked for."""

    def __init__(self, parent: Any, name: str) -> None:
        self.parent, self.name = parent, name

    def __iter__(self) -> Iterator[str]:
        node = self.parent.get(self.name, {})
        return iter(node if isinstance(node, Mapping) else node.dtype.names or ())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, key: str) -> Any:
        node = self.parent[self.name]
        return _element(node[key]) if isinstance(node, Mapping) else node[key]

    def __setitem__(self, key: str, value: Any) -> None:
        from anndata.io import write_elem

        if self.name not in self.parent:
            write_elem(self.parent, self.name, {})
        write_elem(self.parent[self.name], key, value)


class Stored:
    """An AnnData or MuData in an open HDF5 file, with the attributes that those classes have in memory."""

    def __init__(self, group: Any) -> None:
        self.group = group
        self.obs, self.var = _frame(group["obs"]), _frame(group["var"]) if "var" in group else pd.DataFrame()
        self.layers, self.uns = Entries(group, "layers"), Entries(group, "uns")
        self.obsm, self.varm = Entries(group, "obsm"), Entries(group, "varm")
        self.obsp, self.varp = Entries(group, "obsp"), Entries(group, "varp")
        self.varmap = Entries(group, "varmap")
        self.mod = self._modalities(group["mod"]) if "mod" in group else None

    @property
    def obs_names(self) -> pd.Index:
        return self.obs.index

    @property
    def var_names(self) -> pd.Index:
        return self.var.index

    @cached_property
    def X(self) -> Any:
        return _element(self.group.get("X"))

    @property
    def raw(self) -> dict[str, Any] | None:
        return _element(self.group.get("raw"))

    @property
    def is_current(self) -> bool:
        """Whether anndata or mudata wrote it in a form that they still read."""
        if self.mod is None:
            return _text(self.group, "encoding-type") == "anndata"
        return _text(self.group, "encoder") == "mudata" and all(view.is_current for view in self.mod.values())

    def _modalities(self, group: Any) -> dict[str, "Stored"]:
        listed = _texts(group, "mod-order") or _texts(group, "order")  # the second is R's
        order = dict.fromkeys([*(name for name in listed if name in group), *group])
        modalities = {name: Stored(group[name]) for name in order}
        for name, view in modalities.items():
            places = self.group.get(f"obsmap/{name}")  # each sample's row in this modality, from 1, or 0 if it has none
            if places is not None and not view.obs_names.isin(self.obs_names).any():
                # From a MultiAssayExperiment, each assay has its own name for a sample.
                rows, ids = np.ravel(places[()]), view.obs_names.to_numpy(object, copy=True)
                ids[rows[rows > 0] - 1] = self.obs_names[rows > 0]
                view.obs.index = pd.Index(ids)
        return modalities


def _texts(node: Any, attribute: str) -> list[str]:
    """Return an attribute as a list of text. R writes bytes, and makes no difference between one item and a list."""
    items = np.atleast_1d(node.attrs.get(attribute, [])).tolist()
    return [item.decode() if isinstance(item, bytes) else item for item in items if isinstance(item, str | bytes)]


def _text(node: Any, attribute: str) -> str:
    return "".join(_texts(node, attribute))


def _frame(node: Any) -> pd.DataFrame:
    if isinstance(node, Mapping):
        index = _text(node, "_index")
        columns = {name: _element(node[name]) for name in dict.fromkeys([index, *_texts(node, "column-order")])}
    else:  # before version 0.7, anndata stored a frame as records, and their categories in `uns`
        index, columns = node.dtype.names[0], {name: decoded(node[name]) for name in node.dtype.names}
        for name, codes in columns.items():
            if (categories := node.parent.get(f"uns/{name}_categories")) is not None:
                columns[name] = _categorical(codes, categories, node)
    rows = names(columns.pop(index)).rename(None if index in ("_index", "index") else index)
    return pd.DataFrame(columns, rows)


def _element(node: Any) -> Any:
    """Return a dense or sparse matrix, a column, a frame, a single value, or a dict of those."""
    encoding = "null" if node is None else _text(node, "encoding-type") or _text(node, "h5sparse_format")
    if encoding == "null":
        return None
    if layout := SPARSE.get(encoding.removesuffix("_matrix")):
        shape = node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"]
        matrix = layout(tuple(node[part][()] for part in ("data", "indices", "indptr")), tuple(shape))
        matrix.check_format()  # SciPy would crash later on an index that is out of range
        return matrix
    if encoding.startswith("nullable"):
        column = pd.array(_element(node["values"]))
        column[node["mask"][()].astype(bool)] = None  # R's masks are integers
        return column
    if encoding == "categorical":
        return _categorical(node["codes"][()], node["categories"], node)
    if encoding == "dataframe":
        return _frame(node)
    if isinstance(node, Mapping):
        return {name: _element(child) for name, child in node.items()}
    if "categories" in node.attrs:  # as anndata stored them before version 0.8
        categories = node.file[node.attrs["categories"]]
        return _categorical(node[()], categories, categories)
    return node.asstr("utf-8")[()] if node.dtype.kind in "OS" else node[()]


def _categorical(codes: np.ndarray, categories: Any, described: Any) -> pd.Categorical:
    """A negative code is a missing value: -1 from Python, and the least integer from R."""
    is_ordered = bool(np.any(described.attrs.get("ordered", False)))
    return pd.Categorical.from_codes(codes.astype(int).clip(-1), np.atleast_1d(_element(categories)), is_ordered)


def decoded(cells: np.ndarray) -> np.ndarray:
    """Return an array of UTF-8 bytes as text, and any other as it is."""
    return np.strings.decode(cells.astype(bytes), "utf-8").astype(object) if cells.dtype.kind in "OS" else cells
