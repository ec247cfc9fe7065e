"""Tables as the encoders see them, and the encoders' outputs as one ordered embedding."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from manyview.core.contracts import Encoder, Job, Shape, Source, Views
from manyview.data.tables.agreement import axis_gains, view_weights
from manyview.data.tables.batches import Rows
from manyview.data.tables.centred import signs
from manyview.data.tables.common_space import common_space
from manyview.data.tables.completion import Completion
from manyview.data.tables.loadings import Loadings
from manyview.data.tables.neighbours import Neighbours, typical
from manyview.data.tables.products import blas_threads_for
from manyview.data.tables.reading import Tables
from manyview.data.tables.reduction import Reduction, coordinates_of
from manyview.data.tables.schema import Schema
from manyview.data.tables.settings import Settings

REFERENCE_SAMPLES = 6000  # neighbours are sought among at most this many
ENCODED_AT_ONCE = 8192


@dataclass
class TableViews(Views):
    """values -> `reductions` -> `completion` -> `mixing` -> encoders -> their sum -> `rotation`."""

    comparable = True
    schema: Schema
    reductions: list[Reduction]
    completion: Completion
    mixing: list[np.ndarray]
    common: bool  # whether `mixing` leads into one common space
    rotation: np.ndarray = field(default_factory=lambda: np.zeros(0))
    loadings: list[Loadings] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names = self.schema.names
        self.width = len(self.rotation)
        self._folded: dict[int, np.ndarray] = {}

    @classmethod
    def fit(cls, samples: Tables, settings: Settings, job: Job) -> tuple[Self, Source]:
        with blas_threads_for(table.values for table in samples.tables.values()):
            return cls._fit(samples, settings, job)

    @classmethod
    def _fit(cls, samples: Tables, settings: Settings, job: Job) -> tuple[Self, Source]:
        rank = None if settings.rank == "all" else max(settings.rank, 2 * job.components)
        reductions = [Reduction.fit(samples.held(name)[0], settings.scaling, rank, job.seed) for name in samples.tables]
        reference = np.random.default_rng(job.seed).permutation(len(samples.ids))[:REFERENCE_SAMPLES]
        coordinates, present = coordinates_of(samples, samples.schema.names, reductions, reference)
        completion = Completion.fit(coordinates, present)
        completion.fill(coordinates, present)
        widths = [view.shape[1] for view in coordinates]
        if settings.neighbours:
            gains = axis_gains(coordinates)
            weights = view_weights([view * gain for view, gain in zip(coordinates, gains, strict=True)])
            neighbours = Neighbours(coordinates, weights, gains, settings.neighbours)
            mixing, spread = common_space(neighbours, weights, gains, rank or sum(widths))
            # The views are summed in that space, so noise on one of them is noise on the sum.
            noise = [torch.from_numpy(spread)]
        else:
            neighbours, mixing = None, [np.eye(width, dtype=np.float32) for width in widths]
            noise = [torch.tensor(typical(view.var(0)) ** 0.5) for view in coordinates]
        views = cls(samples.schema, reductions, completion, mixing, neighbours is not None)
        return views, Rows(
            samples,
            partial(views._completed, samples),
            torch.from_numpy(reference),
            list(map(torch.from_numpy, coordinates)),
            list(map(torch.from_numpy, mixing)),
            [settings.noise * scale for scale in noise] if settings.noise else [],
            neighbours,
            job.device,
        )

    def finish(self, source: Rows, encoders: Sequence[Encoder]) -> None:
        """Turn the embedding to its principal axes, which changes no distance, and relate it to the columns."""
        self.width = _encode(encoders[0], np.zeros((1, *self.shapes[0]), np.float32)).shape[1]
        self.rotation = np.eye(self.width, dtype=np.float32)
        embedding = self.embed(source.samples, encoders)
        deviations = embedding - embedding.mean(0, dtype=float).astype(np.float32)
        axes = np.linalg.eigh((deviations.T @ deviations).astype(float))[1][:, ::-1].astype(np.float32)
        embedding = embedding @ axes
        held = map(source.samples.held, self.names)
        self.loadings = [Loadings.fit(table.values, embedding[holders]) for table, holders in held]
        flips = signs(np.vstack([view.slopes / view.spread for view in self.loadings]))
        for view in self.loadings:
            view.flip(flips)
        self.rotation, self._folded = (axes * flips).astype(np.float32), {}

    @property
    def shapes(self) -> list[Shape]:
        return [(mixing.shape[1],) for mixing in self.mixing]

    def embed(self, samples: Tables, encoders: Sequence[Encoder]) -> np.ndarray:
        if samples.tables.keys() == set(self.names):
            fused, *others = self._parts(samples, encoders).values()
            for view in others:
                fused += view
        else:
            fused = np.full((len(samples.ids), self.width), np.nan, np.float32)
        incomplete = np.flatnonzero(np.isnan(fused[:, 0]))
        for start in range(0, len(incomplete), ENCODED_AT_ONCE):
            index = incomplete[start : start + ENCODED_AT_ONCE]
            views = enumerate(self._completed(samples, index))
            fused[index] = sum(self._from_coordinates(number, view, encoders) for number, view in views)
        return fused

    def embed_views(self, samples: Tables, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        if not self.common:
            return self._parts(samples, encoders)
        # In the common space the parts complement each other, so a view's own is what it implies of the whole.
        outputs = {name: self.embed(samples.only([name]), encoders) for name in samples.tables}
        for name, output in outputs.items():
            output[samples.rows[name] < 0] = np.nan
        return outputs

    def _parts(self, samples: Tables, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        """Each view's summand of the fused embedding."""
        outputs = {}
        for name, table in samples.tables.items():
            number, rows = self.names.index(name), samples.rows[name]
            reduction = self.reductions[number]
            if (matrix := encoders[number].matrix()) is None:
                output = self._from_coordinates(number, reduction.project(table, reduction.basis), encoders)
            else:
                if number not in self._folded:
                    tail = self.mixing[number] @ matrix.cpu().numpy() @ self.rotation
                    self._folded[number] = reduction.basis @ tail
                output = reduction.project(table, self._folded[number])
            if not samples.in_order(name):
                output = np.where(rows[:, None] < 0, np.float32("nan"), output[rows])
            outputs[name] = output
        return outputs

    def _from_coordinates(self, number: int, coordinates: np.ndarray, encoders: Sequence[Encoder]) -> np.ndarray:
        return _encode(encoders[number], coordinates @ self.mixing[number]) @ self.rotation

    def _completed(self, samples: Tables, index: np.ndarray) -> list[np.ndarray]:
        coordinates, present = coordinates_of(samples, self.names, self.reductions, index)
        self.completion.fill(coordinates, present)
        return coordinates

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        parts: dict[str, dict[str, Any]] = {
            "completion": vars(self.completion),
            "fused": {"rotation": self.rotation, "common": self.common},
        }
        for number, mixing in enumerate(self.mixing):
            parts[f"reduction{number}"] = vars(self.reductions[number])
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
        return cls(
            schema,
            [Reduction(**parts[f"reduction{number}"]) for number in numbers],
            Completion(**parts["completion"]),
            [parts["fused"][f"mixing{number}"] for number in numbers],
            parts["fused"]["common"],
            parts["fused"]["rotation"],
            [Loadings(**parts[f"loadings{number}"]) for number in numbers],
        )


def _encode(encoder: Encoder, inputs: np.ndarray) -> np.ndarray:
    device = next(encoder.parameters()).device
    parts = torch.from_numpy(inputs).split(ENCODED_AT_ONCE)
    return torch.cat([encoder.embed(part.to(device)).cpu() for part in parts]).numpy()
