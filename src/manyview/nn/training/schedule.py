"""What happens at each step: a function of the seed and the step alone."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from manyview.core.errors import InputError
from manyview.core.randomness import seed_for
from manyview.nn.training.settings import Training

LARGEST_BATCH = 8192


@dataclass
class Schedule:
    settings: Training
    samples: int
    seed: int
    rows: Tensor | None = None  # the samples to train on, if not all
    _shuffled: dict[int, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.batch_size > LARGEST_BATCH:
            raise InputError(
                f"Terms compare every pair in a batch, so it may hold at most {LARGEST_BATCH:,} samples, and this "
                f"one has {self.batch_size:,}. Set training.batch_size, to 1024 for example."
            )

    @property
    def batch_size(self) -> int:
        size = self.settings.batch_size
        return self.samples if size == "all" else min(size, self.samples)

    @property
    def steps_per_epoch(self) -> int:
        """Only whole batches are taken; the few samples left over differ in each epoch."""
        return self.samples // self.batch_size

    @property
    def steps(self) -> int:
        return max(self.settings.steps, math.ceil(self.settings.epochs * self.steps_per_epoch))

    def index(self, step: int) -> Tensor:
        epoch, place = divmod(step, self.steps_per_epoch)
        if epoch not in self._shuffled:
            order = torch.randperm(
                self.samples, generator=torch.Generator().manual_seed(seed_for(self.seed, "epoch", epoch))
            )
            self._shuffled = {epoch: order if self.rows is None else self.rows[order]}
        return self._shuffled[epoch][place * self.batch_size : (place + 1) * self.batch_size]

    def rate_scale(self, step: int) -> float:
        warmup = self.settings.warmup * self.steps
        if step + 1 <= warmup:
            return (step + 1) / warmup
        if self.settings.schedule == "constant":
            return 1.0
        return min(1.0, (self.steps - step) / (self.steps - warmup))
