"""A backbone's features as the encoder's input, which passes them on until it is fine-tuned."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Inputs, Job, Shape, Source, State
from manyview.data._readout import SideBySide
from manyview.data.tables.samples import Tables
from manyview.io.tables.schema import Schema


@dataclass
class FeatureRows(Source):
    """Batches of the one view's features."""

    values: Tensor
    job: Job

    def __len__(self) -> int:
        return len(self.values)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        return self.plain(index)

    def plain(self, index: Tensor) -> Batch:
        return Batch([self.values[index].to(self.job.device)], index.to(self.job.device))


@dataclass
class BackboneInputs(Inputs):
    """It learns nothing from the samples, so it keeps only how they were read."""

    schema: Schema

    def __post_init__(self) -> None:
        self.names = self.schema.names

    @classmethod
    def fit(cls, samples: Tables, settings: Any, job: Job) -> tuple[Self, Source]:
        return cls(samples.schema), FeatureRows(_features(samples), job)

    def source(self, samples: Tables, settings: Any, job: Job) -> Source:
        return FeatureRows(_features(samples), job)

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(Schema(**{key: value for key, value in description.items() if key != "width"}))

    def state(self) -> State:
        return asdict(self.schema), {}

    @property
    def shapes(self) -> list[Shape]:
        return [(width,) for width in self.schema.widths.values()]


def _features(samples: Tables) -> Tensor:
    """Return the view's matrix. Where a sample lacks one of several photos, that one's features are zero."""
    ((name, table),) = samples.tables.items()
    return torch.from_numpy(np.nan_to_num(table.values[samples.rows[name]]))


class BackboneReadout(SideBySide):
    """The one view's features, as they are."""

    comparable = True


INPUTS, READOUT = BackboneInputs, BackboneReadout
