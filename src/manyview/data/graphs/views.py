"""Graphs as the encoders see them, and the encoders' outputs as one embedding."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Encoder, Job, Portable, Shape, Source, Views, primed
from manyview.core.errors import InputError
from manyview.core.randomness import shuffled
from manyview.data.graphs.augment import augment
from manyview.data.graphs.fusion import Fusion
from manyview.data.graphs.packed import Coding
from manyview.data.graphs.reading import Graphs, Schema, schema_for
from manyview.data.graphs.settings import GRAPH_VIEWS, Settings
from manyview.views.molecules import probes

DESCRIPTOR_LIMIT = 3  # standard deviations; a rare fragment's count would otherwise outweigh all the rest
OVERVIEW_NODES = 30_000
FUSED_SAMPLES = 6000
NODES_AT_ONCE = 8192


@dataclass
class GraphViews(Views):
    crude = ("graph",)
    schema: Schema
    shown: list[str]
    node_coding: Coding
    edge_coding: Coding
    descriptor_coding: Coding
    components: int  # asked for; 0 leaves the views side by side
    width: int = 0
    fusion: Fusion | None = None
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
        views = cls(
            samples.schema, settings.view_names(samples.schema.molecular), nodes, edges, descriptors, job.components
        )
        views.probed = probes.record(*views._from_rdkit) if samples.schema.molecular else None
        views.finishing_seconds = min(len(samples.ids), FUSED_SAMPLES) * 1e-3
        return views, views.source(samples, settings, job)

    @classmethod
    def adopt(cls, views: Any, samples: Graphs) -> Views:
        """Later files need not have the columns that were named for fine-tuning either."""
        adopted: GraphViews = copy.deepcopy(views)
        adopted.schema = replace(adopted.schema, headings=samples.schema.headings)
        return adopted

    @property
    def _from_rdkit(self) -> tuple[bool, int, list[str]]:
        return bool(set(GRAPH_VIEWS) & set(self.shown)), self.schema.bits, self.schema.descriptors

    def source(self, samples: Graphs, settings: Settings, job: Job) -> Source:
        return GraphSource(self, samples.meeting(self.schema), settings, job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        nodes, edges, descriptors = (Coding(**coding) for coding in description["codings"])
        schema = Schema(**{"format_1_marks": True, **description["schema"]})
        views = cls(
            schema,
            description["shown"],
            nodes,
            edges,
            descriptors,
            description["components"],
            description["width"],
            Fusion(**arrays) if arrays else None,
            probes.Probes(**description["probes"]) if description.get("probes") else None,
        )
        if schema.molecular:
            probes.check(views.probed, *views._from_rdkit)
        return views

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        codings = [asdict(coding) for coding in (self.node_coding, self.edge_coding, self.descriptor_coding)]
        description = {
            "schema": asdict(self.schema),
            "shown": self.shown,
            "codings": codings,
            "components": self.components,
            "width": self.width,
            "probes": self.probed and asdict(self.probed),
        }
        return description, vars(self.fusion) if self.fusion else {}

    @property
    def shapes(self) -> list[Shape]:
        rows = {"fingerprint": (self.schema.bits,), "descriptors": (len(self.schema.descriptors),)}
        return [rows.get(name, (self.node_coding.width, self.edge_coding.width)) for name in self.shown]

    def unlearned(self, inputs: list[Any]) -> dict[str, Tensor]:
        views = dict(zip(self.shown, inputs, strict=True))
        return {
            name: view.sum(view.nodes) if name == "graph" else view
            for name, view in views.items()
            if name != "augmented"
        }

    def portable(self, encoders: Sequence[Encoder]) -> Portable:
        raise InputError(
            "A run on graphs cannot be exported: a molecule's features come from RDKit, which ONNX cannot hold, and "
            "graphs have no fixed shape. Use `manyview embed`, or `manyview.load` in Python."
        )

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

    def finish(self, source: "GraphSource", encoders: Sequence[Encoder]) -> None:
        if self.components:
            parts = self._gathered(source.samples, shuffled(len(source), source.job.seed)[:FUSED_SAMPLES], encoders)
            self.fusion = Fusion.fit(*_dense_and_counts(parts), self.components, source.job.seed)
        self.width = self._fused(next(self._parts(source.samples, torch.arange(1), encoders))).shape[1]

    def embedding_width(self, encoders: Sequence[Encoder]) -> int:
        return self.width

    def embed(self, samples: Graphs, encoders: Sequence[Encoder]) -> np.ndarray:
        return np.vstack(
            [self._fused(parts) for parts in self._parts(samples, torch.arange(len(samples.ids)), encoders)]
        )

    def embed_views(self, samples: Graphs, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        return self._gathered(samples, torch.arange(len(samples.ids)), encoders)

    def _fused(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        return self.fusion(*_dense_and_counts(parts)) if self.fusion else np.hstack(list(parts.values()))

    def _gathered(self, samples: Graphs, index: Tensor, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        batches = list(self._parts(samples, index, encoders))
        return {name: np.vstack([parts[name] for parts in batches]) for name in batches[0]}

    def _parts(self, samples: Graphs, index: Tensor, encoders: Sequence[Encoder]) -> Iterator[dict[str, np.ndarray]]:
        """Batch by batch. Without augmentation, a view through an encoder already used would add nothing."""
        source = self.source(samples, Settings(), Job(0, encoders[0].device))
        for rows in source.chunks(index):
            inputs = source.plain(rows).inputs
            yield {
                self.names[view]: encoder.embed(inputs[view]).cpu().numpy()
                for view, encoder in enumerate(encoders)
                if encoder not in encoders[:view]
            }


def _dense_and_counts(parts: dict[str, np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    counts = [name for name in parts if name == "fingerprint"]
    return [part for name, part in parts.items() if name not in counts], [parts[name] for name in counts]


@dataclass
class GraphSource(Source):
    views: GraphViews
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


VIEWS = GraphViews
