"""Tables as the encoders see them, and the encoders' outputs as one ordered embedding."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from manyview.core.algebra import stable_signs
from manyview.core.contracts import Encoder, Job, Portable, Shape, Source, Views
from manyview.core.errors import examples
from manyview.core.products import blas_threads_for, one_blas_thread
from manyview.core.randomness import shuffled
from manyview.data.tables.batches import Rows
from manyview.data.tables.portable import PortableTables, PortableView
from manyview.data.tables.samples import Tables
from manyview.data.tables.screening import fit_screens, measured, screened, steady_values
from manyview.data.tables.settings import Settings
from manyview.data.tables.space.extremes import Screen
from manyview.data.tables.space.loadings import Loadings
from manyview.data.tables.space.preprocessing import Findings, Preprocessing
from manyview.data.tables.space.reduction import Reduction
from manyview.data.tables.space.scale import Scale
from manyview.fusion.completion import Completion
from manyview.fusion.sharing import sharing
from manyview.io.tables.schema import Schema

REFERENCE_SAMPLES = 6000  # neighbours are sought among at most this many
ENCODED_AT_ONCE = 8192


@dataclass
class TableViews(Views):
    """values -> `screens` -> `before` -> encoders -> their sum -> `rotation`."""

    comparable = True
    schema: Schema
    before: Preprocessing
    screens: dict[str, Screen]  # by view; runs of format 1 have neither these nor `scales`
    scales: dict[str, Scale]
    rotation: np.ndarray = field(default_factory=lambda: np.zeros(0))
    loadings: list[Loadings] = field(default_factory=list)
    sharing: np.ndarray = field(default_factory=lambda: np.zeros(0))  # for each component

    def __post_init__(self) -> None:
        self.names = self.schema.names
        self._folds: dict[tuple[str, ...], tuple[dict[str, np.ndarray], np.ndarray]] = {}

    @classmethod
    def fit(cls, samples: Tables, settings: Settings, job: Job) -> tuple[Self, Source]:
        reference = _reference(samples, job)
        screens = fit_screens(samples) if settings.robust and settings.scaling == "auto" else {}
        given, samples = samples, screened(samples, screens, {})
        with blas_threads_for(table.values for table in samples.tables.values()):
            before, found = Preprocessing.fit(samples, settings, reference, job.components, job.seed)
        scales = {
            name: Scale.fit(
                steady_values(given.tables[name]),
                steady_values(samples.tables[name]),
                screens.get(name),
                bool(len(reduction.rarity)),
            )
            for name, reduction in zip(before.names, before.reductions, strict=True)
            if name in measured(samples)
        }
        views = cls(samples.schema, before, screens, scales)
        return views, Rows(samples, before, reference, found, settings.noise, job)

    def checked(self, samples: Tables) -> Tables:
        return screened(samples, self.screens, self.scales)

    def source(self, samples: Tables, settings: Settings, job: Job) -> Source:
        samples = self.checked(samples)
        found = Findings(self.before.completed(samples, reference := _reference(samples, job)), [], None)
        return Rows(samples, self.before, reference, found, 0, job)

    def finish(self, source: Rows, encoders: Sequence[Encoder]) -> None:
        """Turn the embedding to its principal axes, which changes no distance, and relate it to the columns."""
        width = _encode(encoders[0], np.zeros((1, *self.shapes[0]), np.float32)).shape[1]
        self.rotation = np.eye(width, dtype=np.float32)
        embedding = self.embed(source.samples, encoders)
        deviations = embedding - embedding.mean(0, dtype=float).astype(np.float32)
        axes = np.linalg.eigh((deviations.T @ deviations).astype(float))[1][:, ::-1].astype(np.float32)
        embedding = embedding @ axes
        if len(source.samples.tables) < len(self.names):  # after fine-tuning on only some views
            for view in self.loadings:
                view.correlations = np.zeros(0)  # they are outdated, so `explain` finds them anew
            self.rotation, self._folds = np.ascontiguousarray(axes), {}
            return
        self.loadings = list(self._related(source.samples, embedding).values())
        flips = stable_signs(np.vstack([view.correlations / len(view.slopes) ** (1 / 3) for view in self.loadings]))
        for view in self.loadings:
            view.flip(flips)
        self.rotation, self._folds = (axes * flips).astype(np.float32, "C"), {}
        reference = source.reference.numpy()
        present = np.array([source.samples.rows[name][reference] >= 0 for name in self.names])
        with one_blas_thread():
            self.sharing = sharing([view.numpy() for view in source.cached], present, embedding[reference])

    @property
    def shapes(self) -> list[Shape]:
        return [(mixing.shape[1],) for mixing in self.before.mixing]

    def embedding_width(self, encoders: Sequence[Encoder]) -> int:
        return len(self.rotation)

    def embed(self, samples: Tables, encoders: Sequence[Encoder]) -> np.ndarray:
        samples = self.checked(samples)
        given = tuple(name for name in self.names if name in samples.tables)
        if encoders[0].matrix() is None:
            fused, unfinished = (
                np.empty((len(samples.ids), len(self.rotation)), np.float32),
                np.arange(len(samples.ids)),
            )
        else:
            matrices, constant = self._folded(given, encoders)
            fused, *others = (self.before.projected(samples, name, matrices[name]) for name in given)
            for part in others:
                fused += part
            if len(given) < len(self.names):
                fused += constant
            unfinished = np.flatnonzero(np.isnan(fused[:, 0]))
        for start in range(0, len(unfinished), ENCODED_AT_ONCE):
            index = unfinished[start : start + ENCODED_AT_ONCE]
            fused[index] = self._fuse(self.before.completed(samples, index), encoders)
        return fused

    def embed_views(self, samples: Tables, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        samples, outputs = self.checked(samples), {}
        for name in samples.tables:
            number, absent = self.names.index(name), samples.rows[name] < 0
            if (
                self.before.common
            ):  # there the views' parts complement each other, so take what each implies of the whole
                outputs[name] = self.embed(samples.only([name]), encoders)
            else:
                coordinates = self.before.projected(samples, name, self.before.reductions[number].basis)
                outputs[name] = self._from_coordinates(number, coordinates, encoders)
            outputs[name][absent] = np.nan
        return outputs

    def explain(self, samples: Tables, embedding: np.ndarray) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        views = dict(zip(self.names, self.loadings, strict=True))
        if not self.loadings[0].correlations.size:
            views = self._related(self.checked(samples), embedding)
        components = [f"z{number}" for number in range(embedding.shape[1])]
        explained = pd.DataFrame([view.explained for view in views.values()], list(views), components)
        return explained, {
            name: pd.DataFrame(view.correlations, self.schema.columns[name], components) for name, view in views.items()
        }

    def _related(self, samples: Tables, embedding: np.ndarray) -> dict[str, Loadings]:
        """Return the loadings of each view that the samples have."""
        loadings = {}
        for name, reduction in zip(self.names, self.before.reductions, strict=True):
            if name in samples.tables:
                table, holders = samples.held(name)
                loadings[name] = Loadings.fit(table.values, embedding[holders], reduction)
        return loadings

    def portable(self, encoders: Sequence[Encoder]) -> Portable:
        parts = zip(
            map(self.screens.get, self.names), self.before.reductions, self.before.mixing, encoders, strict=True
        )
        inputs = {name: torch.ones(2, width) for name, width in self.schema.widths.items()}
        usage = (
            "Each view is an input of its name: float32 rows, with the columns in the order that the file's metadata "
            "lists, and NaN for a gap. A sample that lacks a whole view gets NaN."
        )
        if self.schema.plans:
            usage += (
                f" ONNX cannot hold how {examples(self.schema.plans)} become numbers, so their inputs are those "
                "numbers: features, counts or indicators, with the names that the metadata lists."
            )
        module = PortableTables([PortableView(*part, self.rotation) for part in parts])
        return Portable(module, inputs, usage, facts={"columns": self.schema.columns})

    def feature_names(self) -> list[str]:
        return self.schema.feature_names

    def _folded(self, given: tuple[str, ...], encoders: Sequence[Encoder]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """With linear encoders, the whole way from the given views is one matrix for each, and a constant."""
        if given not in self._folds:
            widths = [reduction.basis.shape[1] for reduction in self.before.reductions]
            edges = np.cumsum([0, *widths])
            has = np.isin(self.names, given)
            # Feed in each coordinate alone, and last of all nothing.
            probes = np.eye(edges[-1] + 1, edges[-1], dtype=np.float32) * np.repeat(has, widths)
            coordinates = np.split(probes, edges[1:-1], axis=1)
            with one_blas_thread():
                self.before.completion.fill(coordinates, np.tile(has[:, None], len(probes)))
            outputs = self._fuse(coordinates, encoders)
            slopes = zip(
                self.names, self.before.reductions, np.split(outputs[:-1] - outputs[-1], edges[1:-1]), strict=True
            )
            self._folds[given] = {name: view.basis @ part for name, view, part in slopes if name in given}, outputs[-1]
        return self._folds[given]

    def _fuse(self, coordinates: list[np.ndarray], encoders: Sequence[Encoder]) -> np.ndarray:
        return np.sum([self._from_coordinates(n, view, encoders) for n, view in enumerate(coordinates)], axis=0)

    def _from_coordinates(self, number: int, coordinates: np.ndarray, encoders: Sequence[Encoder]) -> np.ndarray:
        with one_blas_thread():
            return _encode(encoders[number], coordinates @ self.before.mixing[number]) @ self.rotation

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        parts: dict[str, dict[str, Any]] = {
            "completion": vars(self.before.completion),
            "fused": {"rotation": self.rotation, "common": self.before.common, "sharing": self.sharing},
        }
        for kind, by_view in (("screen", self.screens), ("scale", self.scales)):
            parts |= {f"{kind}{self.names.index(name)}": vars(part) for name, part in by_view.items()}
        for number, mixing in enumerate(self.before.mixing):
            parts[f"reduction{number}"] = vars(self.before.reductions[number])
            parts[f"loadings{number}"] = vars(self.loadings[number])
            parts["fused"][f"mixing{number}"] = mixing
        arrays = {f"{part}.{key}": np.array(value) for part in parts for key, value in parts[part].items()}
        return asdict(self.schema), arrays

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        parts: dict[str, dict[str, Any]] = {}
        for name, array in arrays.items():
            part, key = name.split(".")
            parts.setdefault(part, {})[key] = array if array.ndim else array.item()
        schema = Schema(**description)
        numbers = range(len(schema.names))
        reductions = [Reduction(**parts[f"reduction{number}"]) for number in numbers]
        fused, loadings = parts["fused"], [Loadings.restore(parts[f"loadings{n}"], reductions[n]) for n in numbers]
        mixing = [fused[f"mixing{number}"] for number in numbers]
        before = Preprocessing(schema.names, reductions, Completion(**parts["completion"]), mixing, fused["common"])

        def by_view(build: Any, kind: str) -> dict[str, Any]:
            return {name: build(**parts[key]) for n, name in enumerate(schema.names) if (key := f"{kind}{n}") in parts}

        checks = by_view(Screen, "screen"), by_view(Scale, "scale")
        return cls(schema, before, *checks, fused["rotation"], loadings, fused.get("sharing", np.zeros(0)))


def _reference(samples: Tables, job: Job) -> np.ndarray:
    return shuffled(len(samples.ids), job.seed)[:REFERENCE_SAMPLES].numpy()


def _encode(encoder: Encoder, inputs: np.ndarray) -> np.ndarray:
    parts = torch.from_numpy(inputs).split(ENCODED_AT_ONCE)
    return torch.cat([encoder.embed(part.to(encoder.device)).cpu() for part in parts]).numpy()


VIEWS = TableViews
