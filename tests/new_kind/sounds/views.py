from dataclasses import dataclass

import numpy as np
import torch

from manyview.core.contracts import Batch, Job, Source, Views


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
class SoundViews(Views):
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

    def embedding_width(self, encoders):
        return 2 * encoders[0].settings.n_components

    def embed(self, samples, encoders):
        return np.hstack(list(self.embed_views(samples, encoders).values()))

    def embed_views(self, samples, encoders):
        inputs = torch.from_numpy(samples.values).to(encoders[0].device).unbind(1)
        return {name: encoders[view].embed(inputs[view]).cpu().numpy() for view, name in enumerate(self.names)}


VIEWS = SoundViews
