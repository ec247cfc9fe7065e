"""Graphs as the encoders see them."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Encoder, Inputs, Job, Portable, Shape, Source, State, primed
from manyview.core.errors import InputError
from manyview.core.randomness import shuffled
from manyview.data.graphs.augment import augment
from manyview.data.graphs.packed import Coding
from manyview.data.graphs.reading import Graphs, Schema, schema_for
from manyview.data.graphs.readout import GraphReadout
from manyview.data.graphs.settings import GRAPH_VIEWS, Content, Settings
from manyview.views.molecules import probes

DESCRIPTOR_LIMIT = 3  # standard deviations; a rare fragment's count would otherwise outweigh all the rest
OVERVIEW_NODES = 30_000
NODES_AT_ONCE = 8192


@dataclass
class GraphInputs(Inputs):
    schema: Schema
    shown: list[str]
    node_coding: Coding
    edge_coding: Coding
    descriptor_coding: Coding
    components: int  # asked for; 0 leaves the views side by side
    linear_views: dict[Content, float]
    probed: probes.Probes | None = None  # for molecules

    def __post_init__(self) -> None:
        self.names = primed(self.shown)

    @classmethod
    def fit(cls, samples: Graphs, settings: Settings, job: Job) -> tuple[Self, Source]:
        samples = samples.meeting(schema_for(settings)) if samples.schema.molecular else samples
        known = np.ma.masked_invalid(samples.descriptors)
        mean, spread = known.mean(0, float).filled(0), known.std(0, float).filled(0)
        descriptors = Coding(mean=mean.tolist(), spread=np.where(spread > 1e-5, spread, 1).tolist())
        nodes, edges = samples.codings or (Coding.fit(samples.packed.nodes), Coding.fit(samples.packed.edges))
        shown = settings.view_names(samples.schema.molecular)
        views = cls(samples.schema, shown, nodes, edges, descriptors, job.components, settings.linear_views)
        views.probed = probes.record(*views._from_rdkit) if samples.schema.molecular else None
        return views, views.source(samples, settings, job)

    @classmethod
    def adopt(cls, earlier: Any, samples: Graphs) -> Inputs:
        """Later files need not have the columns that were named for fine-tuning either."""
        adopted: GraphInputs = copy.deepcopy(earlier)
        adopted.schema = replace(adopted.schema, headings=samples.schema.headings)
        return adopted

    @property
    def _from_rdkit(self) -> tuple[bool, int, list[str]]:
        return bool(set(GRAPH_VIEWS) & set(self.shown)), self.schema.bits, self.schema.descriptors

    def source(self, samples: Graphs, settings: Settings | None, job: Job) -> Source:
        return GraphSource(self, samples.meeting(self.schema), settings or Settings(), job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        nodes, edges, descriptors = (Coding(**coding) for coding in description["codings"])
        schema = Schema(**{"format_1_marks": True, **description["schema"]})
        probed = probes.Probes(**description["probes"]) if description.get("probes") else None
        linear = description.get("linear_views", Settings().linear_views)
        views = cls(schema, description["shown"], nodes, edges, descriptors, description["components"], linear, probed)
        if schema.molecular:
            probes.check(views.probed, *views._from_rdkit)
        return views

    def state(self) -> State:
        codings = [asdict(coding) for coding in (self.node_coding, self.edge_coding, self.descriptor_coding)]
        description = {
            "schema": asdict(self.schema),
            "shown": self.shown,
            "codings": codings,
            "components": self.components,
            "linear_views": self.linear_views,
            "probes": self.probed and asdict(self.probed),
        }
        return description, {}

    @property
    def shapes(self) -> list[Shape]:
        rows = {"fingerprint": (self.schema.bits,), "descriptors": (len(self.schema.descriptors),)}
        return [rows.get(name, (self.node_coding.width, self.edge_coding.width)) for name in self.shown]

    @property
    def contents(self) -> list[str]:
        return ["graph" if name in GRAPH_VIEWS else name for name in self.shown]

    def show(self, samples: Graphs, index: Tensor, device: torch.device) -> list[Any]:
        """Each view of these samples, without augmentation."""
        inputs: dict[str, Any] = {}
        if set(GRAPH_VIEWS) & set(self.shown):
            inputs = dict.fromkeys(GRAPH_VIEWS, samples.packed.take(index, self.node_coding, self.edge_coding, device))
        if "fingerprint" in self.shown:
            inputs["fingerprint"] = (
                torch.from_numpy(samples.fingerprints)[index].to(device, non_blocking=True).add(1.0).log_()
            )
        if "descriptors" in self.shown:
            standard = self.descriptor_coding(
                torch.from_numpy(samples.descriptors)[index].to(device, non_blocking=True)
            )
            inputs["descriptors"] = standard.nan_to_num_().clamp_(-DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT)
        return [inputs[name] for name in self.shown]


@dataclass
class GraphSource(Source):
    views: GraphInputs
    samples: Graphs
    settings: Settings
    job: Job

    def __len__(self) -> int:
        return len(self.samples.ids)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        plain = self.plain(index)
        pairs = zip(self.views.shown, plain.inputs, strict=True)
        inputs = [augment(view, self.settings, generator) if name == "augmented" else view for name, view in pairs]
        return Batch(inputs, plain.index)

    def plain(self, index: Tensor) -> Batch:
        return Batch(
            self.views.show(self.samples, index, self.job.device), index.to(self.job.device, non_blocking=True)
        )

    def chunks(self, index: Tensor) -> Sequence[Tensor]:
        numbers = self.samples.packed.node_counts[index].cumsum(0) // NODES_AT_ONCE
        return index.split(numbers.unique_consecutive(return_counts=True)[1].tolist())

    def overview_index(self) -> Tensor:
        order = shuffled(len(self), self.job.seed)
        return order[: max(64, int((self.samples.packed.node_counts[order].cumsum(0) <= OVERVIEW_NODES).sum()))]


def portable(readout: GraphReadout, encoders: Sequence[Encoder]) -> Portable:
    """Raise InputError, which says why there is no model to export."""
    raise InputError(
        "A run on graphs cannot be exported: a molecule's features come from RDKit, which ONNX cannot hold, and "
        "graphs have no fixed shape. Use `manyview embed`, or `manyview.load` in Python."
    )


INPUTS, READOUT = GraphInputs, GraphReadout
