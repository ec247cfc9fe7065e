"""Putting a model's results where scanpy and muon look for them: in `obsm`, `varm` and `uns`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import examples, note
from manyview.io.cells.views import Part, is_mudata, parts_of
from manyview.io.tables.columns import column_positions
from manyview.io.tables.table import Slot, Table, names


@dataclass(frozen=True)
class Results:
    """What a model found in some samples.

    Attributes:
        ids, embedding: The samples, and a row for each.
        views: Each view as it was read, with the row of it that holds each sample, or -1.
        loadings: For each view, its columns by the components.
        about: What goes into `uns`.
    """

    ids: pd.Index
    embedding: np.ndarray
    views: dict[str, tuple[Table, np.ndarray]]
    loadings: dict[str, pd.DataFrame]
    about: dict[str, Any]


def annotate(data: Any, results: Results, key: str = "manyview") -> None:
    """Write the results into an AnnData or a MuData, in memory or in an open file, and into each of its modalities.

    Args:
        key: Names the entries, which are obsm["X_KEY"], varm["KEY_loadings"] and uns["KEY"].
    """
    samples = _samples_by_name(results)
    for holder in (data, *(data.mod.values() if is_mudata(data) else ())):
        rows = samples.reindex(names(holder.obs_names), fill_value=-1).to_numpy()
        holder.obsm[f"X_{key}"] = np.where(rows[:, None] >= 0, results.embedding[rows], np.nan)
        holder.uns[key] = dict(results.about)
        if holder is data and (rows < 0).any():
            note(
                f"{(rows < 0).sum():,} sample(s) have none of the model's views, so their rows of X_{key} are NaN: "
                f"{examples(holder.obs_names[rows < 0], 3)}. Remove them before you compute neighbours."
            )
    _write_loadings(data, results, f"{key}_loadings")


def _samples_by_name(results: Results) -> pd.Series:
    """Return each sample's row in the embedding, under every spelling that the views have for its id."""
    found = [pd.Series(range(len(results.ids)), results.ids)]
    for table, rows in results.views.values():
        if table.slot and table.rows is not None:
            found.append(pd.Series(np.flatnonzero(rows >= 0), names(table.rows[rows[rows >= 0]])))
    samples = pd.concat(found)
    return samples[~samples.index.duplicated()]


def _write_loadings(data: Any, results: Results, key: str) -> None:
    """A feature that the model does not use gets zeros, as it does in scanpy's PCA."""
    parts, width = parts_of(data), results.embedding.shape[1]
    overall: dict[str, np.ndarray] = {}
    for view, (table, _) in results.views.items():
        slot = table.slot or Slot(view, "")
        if view not in results.loadings or slot.part not in parts or (slot.entry and not slot.is_layer):
            continue
        name = f"{key}_{slot.entry.partition('/')[2]}" if slot.entry else key
        loadings = _for_features(results.loadings[view], parts[slot.part])
        everything = overall.setdefault(name, np.zeros((len(data.var), width), np.float32))
        if not is_mudata(data):
            everything[slice(None) if (own := parts[slot.part].features) is None else own] = loadings
            continue
        data.mod[slot.part].varm[name] = loadings
        places = np.ravel(data.varmap[slot.part])  # each feature's row in the modality, from 1, or 0 if it has none
        everything[places > 0] = loadings[places[places > 0] - 1]
    for name, loadings in overall.items():
        data.varm[name] = loadings


def _for_features(loadings: pd.DataFrame, part: Part) -> np.ndarray:
    values = loadings.to_numpy(np.float32)
    if isinstance(loadings.index, pd.RangeIndex):  # the model's columns have no names, so they are these in order
        return values
    positions = column_positions(loadings.index, names(part.var.index))
    placed = np.zeros((len(part.var), values.shape[1]), np.float32)
    placed[positions[positions >= 0]] = values[positions >= 0]
    return placed
