"""The table encoders' outputs as one ordered embedding, and what its components mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from manyview.core.algebra import stable_signs
from manyview.core.contracts import Encoder, Readout, State
from manyview.core.errors import InputError, examples, note
from manyview.core.products import blas_threads_for, one_blas_thread
from manyview.core.samples import factor_names
from manyview.data.tables.aligning import FEWEST_PAIRS, Alignment, HeadTraining, Pairs, Solution, Sources
from manyview.data.tables.batches import Rows
from manyview.data.tables.predicting import Predictor
from manyview.data.tables.samples import Tables
from manyview.data.tables.saving import as_arrays, as_parts
from manyview.data.tables.space.loadings import Loadings
from manyview.data.tables.space.preprocessing import Preprocessing
from manyview.fusion.sharing import sharing

ENCODED_AT_ONCE = 8192


@dataclass
class TableReadout(Readout):
    """The sum of the encoders' outputs, turned by `rotation`."""

    comparable = True
    inputs: Any
    rotation: np.ndarray
    loadings: list[Loadings] = field(default_factory=list)
    sharing: np.ndarray = field(default_factory=lambda: np.zeros(0))  # for each component
    alignment: Alignment | None = None  # runs of format 1 have neither this nor a predictor
    predictor: Predictor | None = None

    def __post_init__(self) -> None:
        self.names: list[str] = self.inputs.names
        self.before: Preprocessing = self.inputs.before
        self._folds: dict[tuple[str, ...], tuple[dict[str, np.ndarray], np.ndarray]] = {}

    @classmethod
    def fit(cls, inputs: Any, source: Rows, encoders: Sequence[Encoder], earlier: Any = None) -> Self:
        """Turn the embedding to its principal axes, which changes no distance, and relate it to the columns."""
        width = _encode(encoders[0], np.zeros((1, *inputs.shapes[0]), np.float32)).shape[1]
        self = cls(inputs, np.eye(width, dtype=np.float32))
        embedding = self.embed(source.samples, encoders)
        deviations = embedding - embedding.mean(0, dtype=float).astype(np.float32)
        axes = np.linalg.eigh((deviations.T @ deviations).astype(float))[1][:, ::-1].astype(np.float32)
        embedding = embedding @ axes
        kept = (earlier.alignment, earlier.predictor) if earlier else ()  # they do not depend on the encoders
        if len(source.samples.tables) < len(self.names):  # after fine-tuning on only some views
            # The correlations are outdated, so `explain` finds them anew.
            loadings = [replace(view, correlations=np.zeros(0)) for view in earlier.loadings]
            return cls(inputs, np.ascontiguousarray(axes), loadings, earlier.sharing, *kept)
        self.loadings = list(self._related(source.samples, embedding).values())
        flips = stable_signs(np.vstack([view.correlations / len(view.slopes) ** (1 / 3) for view in self.loadings]))
        for view in self.loadings:
            view.flip(flips)
        self.rotation, self._folds = (axes * flips).astype(np.float32, "C"), {}
        reference = source.reference.numpy()
        present = np.array([source.samples.rows[name][reference] >= 0 for name in self.names])
        with one_blas_thread():
            self.sharing = sharing([view.numpy() for view in source.cached], present, embedding[reference])
        self.alignment, self.predictor = kept or _across_views(Pairs.of(source, Sources.of(inputs)), width)
        return self

    @property
    def is_aligned(self) -> bool:
        return self.alignment is not None

    def train_alignment(self, source: Rows, train: HeadTraining) -> None:
        if self.alignment:
            self.alignment = self.alignment.trained(Pairs.of(source, self.alignment.sources), train)
        else:
            note("No heads are trained. Aligning needs two or more views, each with samples in common with another.")

    def embed_aligned(self, samples: Tables) -> dict[str, np.ndarray]:
        assert self.alignment
        return self.alignment.embed(self.inputs.checked(samples))

    def predict(self, view: str, samples: Tables, encoders: Sequence[Encoder]) -> np.ndarray:
        """Return a view's values, within their training range, from samples that hold only other views."""
        samples, loadings = self.inputs.checked(samples), self.loadings[self.names.index(view)]
        if self.predictor and (predicted := self.predictor.predict(view, samples)) is not None:
            return predicted.clip(*loadings.bounds)
        return loadings.predict(self.embed(samples, encoders))

    def width(self, encoders: Sequence[Encoder]) -> int:
        return len(self.rotation)

    def require_weight(self, views: Sequence[str]) -> None:
        if views and self.before.unused().issuperset(views):
            raise InputError(
                f"The view(s) {examples(views)} have a weight of 0 in this run, so alone they give every sample "
                f"the same embedding. Use another view, or fit again with --weight {views[0]}=1, or in Python "
                f"settings={{'weights': {{{views[0]!r}: 1}}}}."
            )

    def embed(self, samples: Tables, encoders: Sequence[Encoder]) -> np.ndarray:
        self.require_weight(samples.view_names())
        return self._embed(samples, encoders)

    def _embed(self, samples: Tables, encoders: Sequence[Encoder]) -> np.ndarray:
        samples = self.inputs.checked(samples)
        given = tuple(name for name in self.names if name in samples.tables)
        if encoders[0].matrix() is None or self.before.batches:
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
        self.require_weight(samples.view_names())
        samples, outputs = self.inputs.checked(samples), {}
        for name in samples.tables:
            number, absent = self.names.index(name), samples.rows[name] < 0
            if (
                self.before.common
            ):  # there the views' parts complement each other, so take what each implies of the whole
                outputs[name] = self._embed(samples.only([name]), encoders)
            elif self.before.batches:
                coordinates = self.before.completed(samples.only([name]), np.arange(len(samples.ids)))[number]
                outputs[name] = self._from_coordinates(number, coordinates, encoders)
            else:
                coordinates = self.before.projected(samples, name, self.before.reductions[number].basis)
                outputs[name] = self._from_coordinates(number, coordinates, encoders)
            outputs[name][absent] = np.nan
        return outputs

    def explain(self, samples: Tables, embedding: np.ndarray) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        """Return the variance explained, and each view's standardised loadings.

        They are those of the training samples. The samples given here serve a run that did not save them.
        """
        views = dict(zip(self.names, self.loadings, strict=True))
        if not self.loadings[0].correlations.size:
            views = self._related(self.inputs.checked(samples), embedding)
        components = factor_names(embedding.shape[1])
        explained = pd.DataFrame([view.explained for view in views.values()], list(views), components)
        return explained, {
            name: pd.DataFrame(view.correlations, self.inputs.schema.columns[name], components)
            for name, view in views.items()
        }

    def normalised(self, samples: Tables) -> Iterator[tuple[str, Any, pd.Index, np.ndarray]]:
        """Yield each view's name, normalised values and columns, and the position of the sample in each row."""
        samples = self.inputs.checked(samples)
        for name, reduction in zip(self.names, self.before.reductions, strict=True):
            if name in samples.tables and (samples.rows[name] >= 0).any():
                table, holders = samples.held(name)
                columns = pd.Index(self.inputs.schema.columns[name] or range(table.shape[1]))
                yield name, reduction.reshape(table.values), columns, np.arange(len(samples.ids))[holders]

    def _related(self, samples: Tables, embedding: np.ndarray) -> dict[str, Loadings]:
        """Return the loadings of each view that the samples have."""
        loadings = {}
        for name, reduction in zip(self.names, self.before.reductions, strict=True):
            if name in samples.tables:
                table, holders = samples.held(name)
                loadings[name] = Loadings.fit(table.values, embedding[holders], reduction)
        return loadings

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

    def state(self) -> State:
        parts = {f"loadings{number}": vars(view) for number, view in enumerate(self.loadings)}
        parts |= (self.alignment.state() if self.alignment else {}) | (self.predictor.state() if self.predictor else {})
        return {}, as_arrays(parts | {"fused": {"rotation": self.rotation, "sharing": self.sharing}})

    @classmethod
    def restore(cls, inputs: Any, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        parts = as_parts(arrays)
        loadings = [Loadings.restore(parts[f"loadings{n}"], view) for n, view in enumerate(inputs.before.reductions)]
        fused, sources = parts["fused"], Sources.of(inputs)
        across = Alignment.restore(sources, parts), Predictor.restore(sources, parts)
        return cls(inputs, fused["rotation"], loadings, fused.get("sharing", np.zeros(0)), *across)


def _across_views(pairs: Pairs, width: int) -> tuple[Alignment | None, Predictor | None]:
    """Learn how the views lead to each other, if each has samples in common with some other."""
    if pairs.present.sum(1).min() < FEWEST_PAIRS:
        return None, None
    with blas_threads_for(table.values for table in pairs.samples.tables.values()):
        first = Solution.fit(pairs, width)
        return Alignment.fit(pairs, first), Predictor.fit(pairs, first.heads())


def _encode(encoder: Encoder, inputs: np.ndarray) -> np.ndarray:
    parts = torch.from_numpy(inputs).split(ENCODED_AT_ONCE)
    return torch.cat([encoder.embed(part.to(encoder.device)).cpu() for part in parts]).numpy()
