"""Writing the data that was embedded, with the results, as an .h5mu or .h5ad file."""

import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputWarning, examples, note, optional
from manyview.io.cells.annotating import Results, annotate
from manyview.io.cells.finding import holds_cells
from manyview.io.cells.opening import open_cells
from manyview.io.cells.stored import Stored
from manyview.io.cells.views import Part, is_mudata, parts_of, view_of_type
from manyview.io.tables.table import Slot, names

ANNOTATED_ENDINGS = (".h5mu", ".h5ad")


def check_libraries(path: Path) -> None:
    """Raise InputError unless the libraries that write such a file are installed."""
    optional("mudata", "cells", f"{path}: writing it")


def write_annotated(path: Path, sources: Sequence[Path], results: Results) -> None:
    """Write a copy of one single-cell source, or else the views as they were read, with the results in it."""
    as_mudata = path.suffix.lower() == ".h5mu"
    with _only_our_warnings():
        if len(sources) == 1 and holds_cells(sources[0]):
            with open_cells(sources[0]) as source:
                is_copied = isinstance(source, Stored) and source.is_current and is_mudata(source) == as_mudata
                data = None if is_copied else _in_memory(source, as_mudata)
        else:
            data, results = _from_views(results)
        if data is None:  # the file's bytes are copied, so that nothing is lost or loaded
            import h5py

            with h5py.File(shutil.copyfile(sources[0], path), "r+") as file:
                annotate(Stored(file), results)
            return
        if is_mudata(data) and not as_mudata:
            data, results = _side_by_side(data, results)
        annotate(data, results)
        data.write(path)


@contextmanager
def _only_our_warnings() -> Iterator[None]:
    """anndata and mudata warn of their own future, and of names that two modalities share, which is harmless here."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        if warning.category is InputWarning:
            note(str(warning.message))


def _in_memory(source: Any, as_mudata: bool) -> Any:
    """Return Cell Ranger's matrix or a stored object as a real AnnData or MuData."""
    if not (as_mudata or is_mudata(source)):
        return _anndata(Part(source), has_cells_entries=True)
    modalities = {name: _anndata(part, is_mudata(source)) for name, part in parts_of(source).items()}
    return _mudata(modalities, source)


def _anndata(part: Part, has_cells_entries: bool) -> Any:
    from anndata import AnnData

    holder = part.holder
    entries = {group: dict(getattr(holder, group, {})) for group in ("layers", "varm", "varp")}
    if (own := part.features) is not None:
        entries["layers"] = {key: part.columns_of(layer) for key, layer in entries["layers"].items()}
        entries["varm"] = {key: getattr(value, "iloc", value)[own] for key, value in entries["varm"].items()}
        entries["varp"] = {key: value[own][:, own] for key, value in entries["varp"].items()}
    if has_cells_entries:
        entries |= {group: dict(getattr(holder, group, {})) for group in ("obsm", "obsp", "uns")}
    raw = getattr(holder, "raw", None) if own is None else None
    return AnnData(part.columns_of(holder.X), obs=holder.obs.copy(), var=part.var.copy(), raw=raw, **entries)


def _mudata(modalities: dict[str, Any], study: Any) -> Any:
    """Return a MuData with what the study says of its samples. Samples that are in no modality are left out."""
    from mudata import MuData

    data = MuData(modalities)
    rows = study.obs_names.get_indexer(data.obs_names) if study.obs_names.is_unique else np.array([-1])
    if (rows >= 0).all():
        data.obs = study.obs.iloc[rows].copy()
        for key in study.obsm.keys() - modalities.keys():
            data.obsm[key] = getattr(value := study.obsm[key], "iloc", value)[rows]
        for key, value in getattr(study, "obsp", {}).items():
            data.obsp[key] = value[rows][:, rows]
    data.uns.update(getattr(study, "uns", {}))
    return data


def _from_views(results: Results) -> tuple[Any, Results]:
    """Return a MuData with a modality for each view, and the results as they lie in that."""
    from anndata import AnnData
    from mudata import MuData

    modalities, views = {}, {}
    for view, (table, rows) in results.views.items():
        name, held = view.replace("/", "_"), rows[rows >= 0]  # to HDF5, a slash means a group
        obs = pd.DataFrame(index=held) if table.annotations is None else table.annotations.iloc[held]
        var = pd.DataFrame(index=names(range(table.shape[1])) if table.columns is None else table.columns)
        modalities[name] = AnnData(table.values[held], obs=_writable(obs.set_axis(results.ids[rows >= 0])), var=var)
        views[view] = replace(table, slot=Slot(name, ""), rows=None), rows
    data = MuData(modalities or {"samples": AnnData(obs=pd.DataFrame(index=results.ids))})
    for view in modalities.values():  # a column that several views have is taken from the first
        for column in view.obs.columns.difference(data.obs.columns, sort=False):
            data.obs[column] = view.obs[column]
    data.obs = _writable(data.obs)
    return data, replace(results, views=views)


def _writable(obs: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with categories for every column that HDF5 cannot hold, such as dates or mixed cells."""
    obs = obs.rename(columns=lambda name: str(name).replace("/", "_") or "unnamed")
    for name, column in obs.items():
        if column.dtype.kind not in "biuf" and column.dtype != "category":
            obs[name] = pd.Categorical(names(column).where(names(column) != ""))
    return obs


def _side_by_side(data: Any, results: Results) -> tuple[Any, Results]:
    """Return a MuData's matrices as one AnnData whose feature types are the modalities, and the results for that."""
    from anndata import AnnData

    modalities = {name: view for name, view in data.mod.items() if view.X is not None}
    obs, blocks = data.obs.copy(), []
    for name, view in modalities.items():
        rows = view.obs_names.get_indexer(data.obs_names)
        # Where a sample lacks the modality, -1 picks a row of zeros, and a column of `obs` says so.
        blocks.append(
            sparse.vstack([sparse.csr_array(view.X), sparse.csr_array((1, view.n_vars), dtype=view.X.dtype)], "csr")[
                rows
            ]
        )
        if (rows < 0).any():
            obs[f"has_{view_of_type(name)}"] = rows >= 0
        for column in view.obs.columns.difference(data.obs.columns, sort=False):
            obs[f"{name}:{column}"] = view.obs[column]
    if lost := [name for name, view in data.mod.items() if any(view.layers) or view.obsm or view.raw is not None]:
        note(f"An .h5ad file gets only X, `obs` and `var` of the modalities {examples(lost)}. Write .h5mu to keep all.")
    var = [view.var.assign(feature_types=name) for name, view in modalities.items()]
    matrix, features = (sparse.hstack(blocks, "csr"), _writable(pd.concat(var))) if blocks else (None, None)
    obsm = {key: value for key, value in data.obsm.items() if key not in data.mod}
    joined = AnnData(matrix, obs=_writable(obs), var=features, obsm=obsm, obsp=dict(data.obsp), uns=data.uns)
    views = {
        view: (replace(table, slot=table.slot and table.slot._replace(part=view_of_type(table.slot.part))), rows)
        for view, (table, rows) in results.views.items()
    }
    return joined, replace(results, views=views)
