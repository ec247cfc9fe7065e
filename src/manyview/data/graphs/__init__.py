"""Graphs: molecules from SMILES, and PyTorch Geometric datasets."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.data._kind import Evidence, Kind
from manyview.io.endings import MOLECULE_ENDINGS, SHEET_ENDINGS, TABLE_ENDINGS, ending_of
from manyview.io.opening import HEAD_LINES
from manyview.io.smiles import SMILES, file_has_smiles, look_like_smiles, table_has_smiles
from manyview.io.tables.table import as_pandas


def _evidence(paths: list[Path]) -> Evidence:
    if any(ending_of(path) in MOLECULE_ENDINGS for path in paths):
        return Evidence.FORM
    is_sheet = len(paths) == 1 and paths[0].is_file() and ending_of(paths[0]) in SHEET_ENDINGS
    return Evidence.CONTENT if is_sheet and file_has_smiles(paths[0]) else Evidence.NONE


def _holds_graphs(data: Any) -> bool:
    """Whether data in memory is SMILES, RDKit's molecules or PyTorch Geometric's graphs."""
    if isinstance(data := as_pandas(data), pd.DataFrame):
        return table_has_smiles(data.head(HEAD_LINES).to_csv(index=False).splitlines())
    if isinstance(data, Mapping) or not hasattr(data, "__getitem__") or len(getattr(data, "shape", ())) > 1:
        return False
    items = list(islice(data, HEAD_LINES if isinstance(data, Sequence | pd.Series | np.ndarray) else 0)) or _first(data)
    return look_like_smiles(items) or any(
        hasattr(item, "GetNumAtoms") or hasattr(type(item), "edge_index") for item in items
    )


def _first(data: Any) -> list[Any]:
    try:
        return [data[0]]
    except (LookupError, TypeError):
        return []


def _is_smiles(data: Any) -> bool:
    """Text that names no file: one SMILES, or a list of mostly SMILES."""
    items = data[:HEAD_LINES] if isinstance(data, list | tuple) else [data]
    if not items or not isinstance(items[0], str) or ending_of(Path(items[0])) in MOLECULE_ENDINGS | TABLE_ENDINGS:
        return False
    is_smiles = bool(SMILES.fullmatch(items[0])) or look_like_smiles(items)
    return is_smiles and not all(map(os.path.exists, map(str, items)))  # Path would fail on long names


def _are_molecules(data: Any) -> bool:
    """Whether data of this kind will be read from SMILES, as all is but graphs with features of their own."""
    from manyview.data.graphs import datasets

    if hasattr(data, "to_data_list"):
        data = data.to_data_list()
    first = _first(data) if not isinstance(data, pd.DataFrame) and not hasattr(type(data), "edge_index") else [data]
    return not (first and hasattr(type(first[0]), "edge_index")) or datasets.has_smiles(first)


KIND = Kind(
    __name__,
    "coconet",
    takes=lambda paths: ending_of(paths[0]) in MOLECULE_ENDINGS | SHEET_ENDINGS,
    evidence=_evidence,
    evidence_in_memory=lambda data: Evidence.CONTENT if _holds_graphs(data) else Evidence.NONE,
    is_text_sample=_is_smiles,
    own_settings=("smiles_column",),
    untrained_method="kernel",
    suits_untrained=_are_molecules,
    augmenting=("augmentations", "node_share", "share"),
    after_reading=("views", "augmentations", "node_share", "share", "linear_views"),
    plain={"data.views": []},
)
