"""Tables as the encoders see them."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from manyview.core.contracts import Inputs, Job, Shape, Source, State
from manyview.core.products import blas_threads_for
from manyview.core.randomness import shuffled
from manyview.data.tables.batches import Rows
from manyview.data.tables.portable import portable
from manyview.data.tables.readout import TableReadout
from manyview.data.tables.samples import Tables
from manyview.data.tables.saving import as_arrays, as_parts
from manyview.data.tables.screening import fit_screens, measured, screened, steady_values
from manyview.data.tables.settings import Settings
from manyview.data.tables.space.correcting import Batches
from manyview.data.tables.space.extremes import Screen
from manyview.data.tables.space.preprocessing import Findings, Preprocessing
from manyview.data.tables.space.reduction import Reduction
from manyview.data.tables.space.scale import Scale
from manyview.fusion.completion import Completion
from manyview.io.tables.schema import Schema

REFERENCE_SAMPLES = 6000  # neighbours are sought among at most this many


@dataclass
class TableInputs(Inputs):
    """values -> `screens` -> `before` -> the encoders."""

    schema: Schema
    before: Preprocessing
    screens: dict[str, Screen]  # by view; runs of format 1 have neither these nor `scales`
    scales: dict[str, Scale]

    def __post_init__(self) -> None:
        self.names = self.schema.names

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
        checked = screened(samples, self.screens, self.scales)
        return self.before.batches.mapped(checked) if self.before.batches and not samples.is_screened else checked

    def source(self, samples: Tables, settings: Settings, job: Job) -> Source:
        samples = self.checked(samples)
        found = Findings(self.before.completed(samples, reference := _reference(samples, job)), [], None)
        return Rows(samples, self.before, reference, found, 0, job)

    @property
    def shapes(self) -> list[Shape]:
        return [(mixing.shape[1],) for mixing in self.before.mixing]

    def state(self) -> State:
        parts: dict[str, dict[str, Any]] = {"completion": vars(self.before.completion)}
        parts["fused"] = {"common": self.before.common, "weights": self.before.weights}
        for kind, by_view in (("screen", self.screens), ("scale", self.scales)):
            parts |= {f"{kind}{self.names.index(name)}": vars(part) for name, part in by_view.items()}
        for number, mixing in enumerate(self.before.mixing):
            parts[f"reduction{number}"] = vars(self.before.reductions[number])
            parts["fused"][f"mixing{number}"] = mixing
        parts |= self.before.batches.state() if self.before.batches else {}
        return asdict(self.schema), as_arrays(parts)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        schema, parts = Schema(**description), as_parts(arrays)
        numbers, fused = range(len(schema.names)), parts["fused"]
        reductions = [Reduction(**parts[f"reduction{number}"]) for number in numbers]
        mixing = [fused[f"mixing{number}"] for number in numbers]
        before = Preprocessing(schema.names, reductions, Completion(**parts["completion"]), mixing, fused["common"])
        before.weights = fused.get("weights", before.weights)
        before.batches = Batches.restore(parts, schema.names, reductions)

        def by_view(build: Any, kind: str) -> dict[str, Any]:
            return {name: build(**parts[key]) for n, name in enumerate(schema.names) if (key := f"{kind}{n}") in parts}

        return cls(schema, before, by_view(Screen, "screen"), by_view(Scale, "scale"))


def _reference(samples: Tables, job: Job) -> np.ndarray:
    return shuffled(len(samples.ids), job.seed)[:REFERENCE_SAMPLES].numpy()


INPUTS, READOUT = TableInputs, TableReadout
__all__ = ["INPUTS", "READOUT", "portable"]
