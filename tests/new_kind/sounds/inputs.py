from dataclasses import dataclass

import numpy as np
import torch

from manyview.core.contracts import Batch, Inputs, Job, Source
from manyview.data._readout import SideBySide


@dataclass
class Rows(Source):
    values: np.ndarray
    job: Job

    def __len__(self):
        return len(self.values)

    def batch(self, index, generator):
        return self.plain(index)

    def plain(self, index):
        return Batch(torch.from_numpy(self.values)[index].to(self.job.device).unbind(1), index.to(self.job.device))


@dataclass
class SoundInputs(Inputs):
    names = ("loudness", "spectrum")
    schema: int

    @classmethod
    def fit(cls, samples, settings, job):
        return cls(samples.schema), Rows(samples.values, job)

    def source(self, samples, settings, job):
        return Rows(samples.values, job)

    @classmethod
    def restore(cls, description, arrays):
        return cls(description["bins"])

    def state(self):
        return {"bins": self.schema}, {}

    @property
    def shapes(self):
        return [(self.schema,)] * 2


INPUTS, READOUT = SoundInputs, SideBySide
