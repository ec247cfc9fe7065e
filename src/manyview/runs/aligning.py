"""Training the heads of `--align`: the one trainer and the papers' terms, starting from the closed form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Job, Layout, Shape, Source
from manyview.core.randomness import seeded
from manyview.fusion.alignment import Head
from manyview.nn.encoders._aligner import Aligner, dropped
from manyview.nn.terms import feature, recovery, sample
from manyview.nn.training.loop import train
from manyview.nn.training.schedule import Schedule
from manyview.nn.training.settings import Training
from manyview.nn.training.trainer import Trainer

HIDDEN = 512
INPUT_DROPOUT, HIDDEN_DROPOUT = 0.1, 0.5
TRAINING = Training(steps=150, epochs=16, batch_size=512, rate=6e-3, weight_decay=0.1, precision="float32")
# A term without weight is one that did not help; benchmarks/alignment.py measures what each adds.
TERMS: dict[type, Any] = {
    sample.Sample: sample.Settings(temperature=0.15),
    feature.Feature: feature.Settings(weight=0),
    recovery.Recovery: recovery.Settings(weight=0, solver="least_squares"),
}


@dataclass
class Matrices(Source):
    """Views that are rows of numbers, of which each batch drops some at random."""

    views: list[Tensor]
    job: Job

    def __len__(self) -> int:
        return len(self.views[0])

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        plain = self.plain(index)
        return Batch([dropped(view, INPUT_DROPOUT, generator) for view in plain.inputs], plain.index)

    def plain(self, index: Tensor) -> Batch:
        return Batch([view[index].to(self.job.device) for view in self.views], index.to(self.job.device))


def train_heads(views: list[np.ndarray], axes: list[np.ndarray], job: Job, verbose: bool = False) -> list[Head]:
    """Return a trained head for each view.

    Args:
        views: Whitened views of the same samples, whose columns have sums of squares of at most 1.
        axes: The closed form's map of each view, from which its head starts.
        job: The seed and the device.
        verbose: Whether to show progress.
    """
    scale = len(views[0]) ** 0.5  # the optimiser's rate suits inputs of unit variance
    source = Matrices([torch.from_numpy(view * scale) for view in views], job)
    shapes: list[Shape] = [view.shape[1:] for view in views]
    layout = Layout(len(source), shapes, shapes, axes[0].shape[1], paired=False)
    with seeded(job.seed, job.device):
        heads = [Aligner(torch.from_numpy(own / scale), HIDDEN, HIDDEN_DROPOUT).to(job.device) for own in axes]
        terms = {term.__name__.lower(): term(own, layout) for term, own in TERMS.items() if own.weight}
    train(Trainer(heads, terms, source, Schedule(TRAINING, len(source), job.seed)), None, verbose, None, None)

    def array(weights: Tensor) -> np.ndarray:
        return weights.detach().cpu().contiguous().numpy()

    return [
        Head(
            array(head.linear * scale),
            hidden=array(head.hidden.weight.T * scale),
            bias=array(head.hidden.bias),
            output=array(head.output),
        )
        for head in heads
    ]
