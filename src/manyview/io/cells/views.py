"""The views in an AnnData or a MuData: each modality or type of feature, and any layers and `obsm` entries."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, examples, note
from manyview.io.tables.table import Slot, Table, from_memory, names

WHOLE = "X"  # the view of an AnnData that declares no types of feature
FEATURE_TYPES = {"gene_expression": "rna", "antibody_capture": "prot", "peaks": "atac"}  # as muon names them
SAMPLE_TAGS = "multiplexing_capture"
# What was counted, by the words in a feature type or in a modality's name.
ASSAYS = {
    "rna": {"rna", "mrna", "mirna", "scrna", "snrna", "rnaseq", "gex"},
    "protein": {"prot", "protein", "proteins", "adt", "antibody", "antibodies"},
    "chromatin": {"atac", "scatac", "snatac", "peaks", "chromatin", "accessibility"},
    "other": {"capture", "hto", "crispr", "custom"},
}


class Part(NamedTuple):
    """A modality, or the features of one type: the AnnData that has them, and their positions unless they are all."""

    holder: Any
    features: np.ndarray | None = None

    @property
    def var(self) -> pd.DataFrame:
        return self.holder.var if self.features is None else self.holder.var.iloc[self.features]

    def columns_of(self, matrix: Any) -> Any:
        """Return this part of the holder's X or of one of its layers."""
        return matrix if self.features is None or matrix is None else matrix[:, self.features]


def is_mudata(data: Any) -> bool:
    """Return whether it has modalities, as a MuData does."""
    return isinstance(getattr(data, "mod", None), Mapping)


def is_annotated(data: Any) -> bool:
    """Return whether it is an AnnData or a MuData."""
    return hasattr(type(data), "obs_names") or is_mudata(data)


def parts_of(data: Any) -> dict[str, Part]:
    """Return a MuData's modalities, or an AnnData's features by type, under the names of their views."""
    if is_mudata(data):
        return {name: Part(view) for name, view in data.mod.items()}
    codes, types = pd.factorize(_feature_types(data.var))
    if len(types) < 2:
        return {next(iter(types), WHOLE): Part(data)}
    return {name: Part(data, np.flatnonzero(codes == code)) for code, name in enumerate(types)}


def _feature_types(var: pd.DataFrame) -> pd.Index:
    types = names(var.get("feature_types", var.get("feature_type", [])))
    return types.map({own: view_of_type(own) for own in types.unique()})


def view_of_type(feature_type: str) -> str:
    """Return the name of the view that has the features of this type."""
    name = "_".join(re.findall(r"\w+", feature_type.lower()))
    return FEATURE_TYPES.get(name, name) or WHOLE


def tables_of(data: Any, source: str, name: str | None, wanted: Collection[str], split: bool = True) -> list[Table]:
    """Return the views of an AnnData or a MuData. Each is annotated by its own `obs` and by the study's.

    Args:
        source: The file, for messages, or "" for data in memory.
        name: What to call an AnnData that is one view. Its layers and `obsm` entries are then called NAME:KEY.
        wanted: The layers and `obsm` entries to read as well, each by its view's name or by its `Slot.entry`.
        split: Whether an AnnData gives a view for each type of feature.

    Raises:
        InputError: If a matrix does not fit its cells and features, or if there is none.
    """
    parts = parts_of(data) if split or is_mudata(data) else {WHOLE: Part(data)}
    name = name if len(parts) == 1 and not is_mudata(data) else None
    offered = dict(_offered(data, parts, name))
    asked = set(map(str.casefold, wanted))
    chosen = {
        view: slot
        for view, slot in offered.items()
        if not slot.entry or {view.casefold(), slot.entry.casefold()} & asked
    }
    holders = {id(holder): holder for holder in (data, *(part.holder for part in parts.values()))}
    matrix_at = cache(lambda holder, entry: _matrix(holders[holder], entry))  # several types of feature share one
    tables = []
    for view, slot in chosen.items():
        part, origin = parts.get(slot.part, Part(data)), f"{source}, {view!r}" if source else f"View {view!r}"
        if is_mudata(data) and not len(part.holder.obs):  # as in a batch that was not given this assay
            continue
        entry = slot.entry
        if (matrix := matrix_at(id(part.holder), entry)) is None:
            layers = {other: own.entry for other, own in offered.items() if own.part == slot.part and own.is_layer}
            if layers.keys() & chosen.keys():
                continue
            if len(layers) != 1:
                remedy = f" To use a layer, name it in --views: {examples(layers)}." * bool(layers)
                note(f"{origin}: has no matrix X, so it is left out.{remedy}")
                continue
            (entry,) = layers.values()
            note(f"{origin}: has no matrix X, so its layer {entry.partition('/')[2]!r} is read.")
            matrix = matrix_at(id(part.holder), entry)
        table = _table(view, origin, matrix, part, slot)
        obs = part.holder.obs
        if part.holder is not data and data.obs_names.is_unique:
            obs = _with_study(obs, data.obs)
        tables.append(replace(table, annotations=obs, is_part=is_mudata(data), beside=tuple(offered)))
    if not tables:
        raise InputError(f"{source or 'The data'}: has no samples, or no matrix X. Put the values there.")
    if SAMPLE_TAGS in chosen and not wanted:
        note(f"The view {SAMPLE_TAGS!r} tells the pooled samples apart, not types of cell. Leave it out with --views.")
    return tables


def _offered(data: Any, parts: dict[str, Part], name: str | None) -> Iterator[tuple[str, Slot]]:
    """Yield everything that could be a view, with its name. If two have one name, the later one keeps it."""
    owners = {key: name or key for key in parts}
    for key, owner in owners.items():
        yield owner, Slot(key, "")
    # The cells' own entries belong to no type of feature, and to no modality.
    for key in data.obsm:
        if key not in parts or not is_mudata(data):  # there, a modality's name marks the cells that have it
            view = f"{name}:{key}" if name else key
            yield (f"obsm/{key}" if view in owners.values() else view), Slot("", f"obsm/{key}")
    for key, owner in owners.items():
        holder = parts[key].holder
        for group in ("obsm", "layers") if holder is not data else ("layers",):
            for entry in filter(None, getattr(holder, group, ())):  # anndata lists X among the layers, as None
                yield (entry if owner == WHOLE != entry else f"{owner}:{entry}"), Slot(key, f"{group}/{entry}")


def _matrix(holder: Any, entry: str) -> Any:
    """Return X, a layer or an `obsm` entry. One that is backed by a file is read into memory."""
    group, _, key = entry.partition("/")
    matrix: Any = getattr(holder, group)[key] if entry else getattr(holder, "X", None)
    matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)
    return matrix if matrix is None or isinstance(matrix, pd.DataFrame) else np.asarray(matrix)


def _table(view: str, origin: str, matrix: Any, part: Part, slot: Slot) -> Table:
    holder, has_features = part.holder, not slot.entry or slot.is_layer
    if matrix.shape[:1] != (len(holder.obs),) or (has_features and matrix.shape[1:] != (len(holder.var),)):
        raise InputError(
            f"{origin}: has the shape {matrix.shape}, but there are {len(holder.obs):,} samples and "
            f"{len(holder.var):,} features. Save the file again."
        )
    if has_features:
        table = replace(from_memory(view, origin, part.columns_of(matrix)), columns=names(part.var.index))
    else:
        table = from_memory(view, origin, matrix[:, None] if matrix.ndim == 1 else matrix)
        if isinstance(matrix, pd.DataFrame) and all(dtype.kind in "biuf" for dtype in matrix.dtypes):
            table = table.with_values(matrix.to_numpy(float, na_value=np.nan))  # so that no column is taken for ids
    declared = _feature_types(part.var).unique() if has_features else []
    # A modality's `obsm` entries are derived from it, so only their own names say what they hold.
    clues = [*declared, view] if has_features else [slot.entry.partition("/")[2]]
    counted = _counted(clues, table.values) if len(declared) < 2 else ""
    has = holder.obs.get(f"has_{slot.part}") if part.features is not None else None
    return replace(
        table, rows=pd.Index(holder.obs_names), slot=slot, counts_of=counted,
        absent=~has.to_numpy() if has is not None and has.dtype == bool else None,
    )  # fmt: skip


def _with_study(own: pd.DataFrame, study: pd.DataFrame) -> pd.DataFrame:
    """Return a modality's `obs`, with the study's columns where it has no value of its own."""
    merged = study.reindex(own.index)
    for name, column in own.items():
        merged[name] = (
            column.astype(object).where(column.notna(), merged[name].astype(object)) if name in merged else column
        )
    return merged


def _counted(clues: list[str], values: Any) -> str:
    """Return the assay that the first telling name declares, if the values are whole numbers and none is negative."""
    words = [set(re.findall("[a-z]+", clue.casefold())) for clue in clues]
    assay = next((assay for own in words for assay, known in ASSAYS.items() if own & known), "")
    if not assay or isinstance(values, pd.DataFrame) or values.dtype.kind not in "iuf":
        return ""
    numbers = values.data if sparse.issparse(values) else values
    blocks = np.array_split(numbers, 1 + numbers.size // 2**20)
    return "" if any((block < 0).any() or (block > np.floor(block)).any() for block in blocks) else assay
