"""Files, SMILES and datasets, as featurised graphs."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from manyview.core.errors import InputError, note, optional
from manyview.core.samples import Samples
from manyview.data.graphs import datasets
from manyview.data.graphs.files import as_cells, open_molecules
from manyview.data.graphs.packed import Coding, PackedGraphs
from manyview.data.graphs.settings import Settings
from manyview.io.tables.table import as_labels, as_pandas, positions_of
from manyview.views.molecules.featuriser import FINGERPRINT_BITS


@dataclass
class Schema:
    """What a fitted model expects of new graphs."""

    molecular: bool
    bits: int = 0
    descriptors: list[str] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)  # of a dataset's node and edge features
    headings: list[str] = field(default_factory=list)  # named for the training file; later files need not have them
    found: dict[str, str] = field(default_factory=dict)  # the training file's headings of its "smiles" and its "id"
    format_1_marks: bool = False  # whether the run knows samples by their SMILES as written, or else by their ids


@dataclass
class Graphs(Samples):
    schema: Schema
    packed: PackedGraphs
    fingerprints: np.ndarray
    descriptors: np.ndarray
    smiles: list[str] = field(default_factory=list)
    codings: tuple[Coding, Coding] | None = None  # where the categories are known beforehand
    parents: list[str] = field(default_factory=list)  # each molecule without its counter-ions, solvents and charges
    aliases: list[Sequence[str]] = field(default_factory=list)

    def other_ids(self) -> list[Sequence[str]]:
        return self.aliases

    def arrays(self) -> Iterable[np.ndarray]:
        return [
            value.numpy()
            for name in ("node_counts", "nodes", "edges", "ends")
            if (value := getattr(self.packed, name)).numel()
        ]

    def identity(self, row: int) -> bytes:
        """The same for every spelling, salt, solvate and charge form of a molecule, and for copies of a graph."""
        if self.parents:
            return self.parents[row].encode()
        graph = self.packed.select(torch.tensor([row]))
        parts = (graph.node_counts, graph.nodes, graph.ends, graph.edges)
        return b"".join(part.double().numpy().tobytes() for part in parts)

    def marks(self, rows: Iterable[int]) -> list[int]:
        if not self.schema.format_1_marks:
            return super().marks(rows)
        return [zlib.crc32(self.smiles[row].encode() if self.smiles else Samples.identity(self, row)) for row in rows]

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        arrays = {"fingerprints": self.fingerprints[rows], "descriptors": self.descriptors[rows]}
        texts = {name: [getattr(self, name)[row] for row in rows] for name in ("smiles", "parents") if self.smiles}
        return {"packed": self.packed.select(torch.as_tensor(rows)), "aliases": [], **texts, **arrays}

    def meeting(self, schema: Schema) -> "Graphs":
        """With any fingerprints and descriptors that they were read without."""
        if schema.bits in (0, self.schema.bits) and schema.descriptors in ([], self.schema.descriptors):
            return self
        from manyview.views.molecules.chemistry import featurise

        found = featurise(self.smiles, schema.bits, schema.descriptors)
        schema = replace(schema, headings=self.schema.headings, found=self.schema.found)
        return replace(self, schema=schema, fingerprints=found.fingerprints, descriptors=found.descriptors)

    def picture(self, row: int) -> Image.Image | None:
        if not self.smiles:
            return None
        from manyview.views.molecules.chemistry import draw

        return draw(self.smiles[row])

    def scaffolds(self) -> Sequence[str] | None:
        if not self.smiles:
            return None
        from manyview.views.molecules.chemistry import scaffolds

        return scaffolds(self.parents)


def schema_for(settings: Settings) -> Schema:
    """Of molecules: only what the views need is computed."""
    from manyview.views.molecules import descriptors

    views = settings.view_names(molecular=True)
    return Schema(True, FINGERPRINT_BITS * ("fingerprint" in views), descriptors.FAST * ("descriptors" in views))


def read(data: Any, settings: Settings, schema: Schema | None) -> Graphs:
    data = [data] if isinstance(data, str) or hasattr(data, "GetNumAtoms") or _is_one_graph(data) else as_pandas(data)
    if not isinstance(data, pd.DataFrame | pd.Series):
        data = list(data.to_data_list() if hasattr(data, "to_data_list") else data)
    if not len(data):
        raise InputError("No molecules or graphs were given.")
    if isinstance(data, list) and _is_one_graph(data[0]):
        return _from_dataset(data, settings, schema)
    if schema and not schema.molecular:
        raise InputError("The model was fitted on graphs with features of their own. Give it such graphs.")
    optional("rdkit", "molecules", "Reading molecules")
    if isinstance(data, pd.DataFrame):
        return _from_cells(as_cells(data), "The DataFrame", settings, schema)
    if isinstance(data, list) and isinstance(data[0], Path):
        if len(data) > 1:
            raise InputError(f"Got {len(data)} files of molecules. Join them into one, or pass the second as --test.")
        return _from_cells(open_molecules(data[0], settings.smiles_column), str(data[0]), settings, schema)
    ids = data.index if isinstance(data, pd.Series) else pd.RangeIndex(len(data))
    smiles = list(map(_as_smiles, data))
    return replace(
        _from_smiles(smiles, list(ids), None, settings, schema), aliases=[smiles], numbered=isinstance(data, list)
    )


def _is_one_graph(data: Any) -> bool:
    # A dataset also answers for `edge_index`, with all of its graphs' at once.
    return hasattr(type(data), "edge_index") and not hasattr(data, "to_data_list")


def _as_smiles(item: Any) -> str:
    from rdkit import Chem

    from manyview.views.molecules.stereo import to_smiles

    if isinstance(item, Chem.Mol):
        return to_smiles(item)
    if isinstance(item, str) or pd.isna(item) is True:
        return item.strip() if isinstance(item, str) else ""
    raise InputError(f"Expected SMILES, RDKit molecules or PyTorch Geometric graphs; got {type(item).__name__}.")


def _from_cells(cells: pd.DataFrame, origin: str, settings: Settings, schema: Schema | None) -> Graphs:
    from manyview.data.graphs import columns

    def wanted(*names: str | None) -> list[str]:
        optional_names = set(schema.headings if schema else ()) - set(cells.columns.str.casefold())
        return [name for name in names if name and name.casefold() not in optional_names]

    label_names = settings.label_column if isinstance(settings.label_column, tuple) else (settings.label_column,)
    # A few new rows may leave a doubt that the training file settled, so its columns come before any new guess.
    earlier = {role: name for role, name in (schema.found if schema else {}).items() if name in cells.columns}
    smiles = columns.smiles_position(cells, next(iter(wanted(settings.smiles_column)), earlier.get("smiles")), origin)
    id_name = next(iter(wanted(settings.id_column)), None)
    id_position, ids = columns.row_ids(cells, id_name, earlier.get("id"), smiles, origin)
    grouping = positions_of(settings.group_column, cells.columns)[:1] if settings.group_column else []
    try:
        positions, doubt = columns.label_positions(cells, wanted(*label_names), [smiles, id_position, *grouping])
    except InputError as error:
        if not schema:
            raise
        positions, doubt = [], f"{origin}: {error}"  # new molecules need no labels to be embedded or classified
    try:
        labels = columns.labels_at(cells, positions, origin) if positions else None
    except InputError as error:  # labels matter only to scoring
        labels, doubt = None, str(error)
    samples = _from_smiles(cells.iloc[:, smiles].tolist(), ids, labels, settings, schema, origin)
    for position in grouping:
        samples.declared_groups = as_labels(cells.iloc[:, position])[[str(id_) not in samples.skipped for id_ in ids]]
    named = (settings.smiles_column, settings.id_column, *(() if schema else label_names))
    headings = {*samples.schema.headings, *(name.casefold() for name in named if name)}
    found = {role: cells.columns[n] for role, n in (("smiles", smiles), ("id", id_position)) if n is not None}
    found = {role: name for role, name in found.items() if name and not name.isdigit()}  # those are only positions
    samples.schema = replace(samples.schema, headings=sorted(headings), found=schema.found if schema else found)
    samples.aliases = [column.tolist() for _, column in cells.items() if column.nunique() > len(cells) / 2]
    return replace(samples, label_names=list(cells.columns[positions]), label_doubt=doubt)


def _from_smiles(
    smiles: list[str],
    ids: list[Any],
    labels: np.ndarray | None,
    settings: Settings,
    schema: Schema | None,
    origin: str = "The SMILES",
) -> Graphs:
    from manyview.views.molecules import chemistry, descriptors

    schema = schema or schema_for(settings)
    descriptors.check_available(schema.descriptors)
    found = chemistry.featurise(smiles, schema.bits, schema.descriptors)
    if found.failures.all():
        raise InputError(f"{origin}: no molecule can be read. For example, {smiles[0][:80]!r}: {found.failures[0]}.")
    atom_counts, atoms, bond_counts, bonds, ends = map(torch.from_numpy, found[:5])
    packed = PackedGraphs(atom_counts, atoms, bond_counts, bonds, ends, both_ways=True)
    atom_coding, bond_coding = (
        Coding([len(values) for _, values in features])
        for features in (chemistry.ATOM_FEATURES, chemistry.BOND_FEATURES)
    )
    readable = [text for text, failure in zip(smiles, found.failures, strict=True) if not failure]
    codings, parents = (atom_coding, bond_coding), found.parents.tolist()
    samples = Graphs(
        ids, schema, packed, found.fingerprints, found.descriptors, readable, codings, parents, labels=labels
    )
    return samples.without({number: cause for number, cause in enumerate(found.failures) if cause})


def _from_dataset(graphs: list[Any], settings: Settings, schema: Schema | None) -> Graphs:
    ids, labels = list(range(len(graphs))), datasets.labels_of(graphs)
    if schema.molecular if schema else datasets.has_smiles(graphs):
        if not all(isinstance(getattr(graph, "smiles", None), str) for graph in graphs):
            raise InputError("The model was fitted on SMILES. Give it SMILES, or graphs that have a `smiles`.")
        optional("rdkit", "molecules", "Reading molecules")
        if not schema:
            note("The graphs have a `smiles`, so they are read from it, with fingerprints and descriptors.")
        return replace(
            _from_smiles([graph.smiles.strip() for graph in graphs], ids, labels, settings, schema), numbered=True
        )
    packed, failures = datasets.pack(graphs)
    columns = [packed.nodes.shape[1], packed.edges.shape[1]]
    if schema and not len(packed.edges):
        columns[1], packed.edges = schema.columns[1], packed.edges.new_zeros(0, schema.columns[1])
    if schema and columns != schema.columns:
        raise InputError(
            f"The model takes {schema.columns} columns of x and edge_attr, and these graphs have {columns}."
        )
    nothing = np.zeros((len(packed), 0), np.float32)
    schema = schema or Schema(False, columns=columns)
    return Graphs(ids, schema, packed, nothing, nothing, labels=labels, numbered=True).without(failures)
