"""Running a trainer: the stopping rule, the log, and the time budget."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from manyview.training.monitor import vital_signs
from manyview.training.progress import progress
from manyview.training.trainer import Trainer

LOG_EVERY_STEPS = 10


@dataclass
class History:
    steps: int = 0
    converged: bool | None = None  # None where the recipe has no stopping rule
    log: list[dict[str, float]] = field(default_factory=list)
    last_loss: float | None = None  # kept for the stopping rule

    @property
    def seconds(self) -> float:
        return self.log[-1]["seconds"] if self.log else 0


def train(
    trainer: Trainer,
    classes: Tensor | None,
    verbose: bool,
    callback: Callable[[dict[str, float]], Any] | None = None,
    history: History | None = None,
    after_step: Callable[[History], None] | None = None,
) -> History:
    """From the start, or from where `history` ends."""
    schedule, tolerance = trainer.schedule, trainer.schedule.settings.tolerance
    history = history or History(converged=False if tolerance and schedule.steps else None)
    started = time.perf_counter() - history.seconds
    with progress(schedule.steps, schedule.batch_size, verbose, history.steps) as show:
        while history.steps < schedule.steps and not history.converged:
            values, step = trainer.step(history.steps)
            history.steps += 1
            if tolerance:
                loss, before = float(values["loss"]), history.last_loss
                history.converged, history.last_loss = before is not None and abs(loss - before) <= tolerance, loss
            # Values are read only now and then, since reading one makes the host wait for a GPU.
            if history.steps % LOG_EVERY_STEPS == 1 or history.steps == schedule.steps or history.converged:
                record = vital_signs(values, step, history.steps, classes)
                history.log.append({"step": history.steps, "seconds": time.perf_counter() - started, **record})
                if callback:
                    callback(dict(history.log[-1]))
            show(history.steps, history.log[-1])
            if after_step:
                after_step(history)
    return history


def seconds_per_step(trainer: Trainer, allowance: float) -> float:
    """Time a trainer's first steps for about `allowance` seconds. It is not fit for use afterwards."""
    durations: list[float] = []
    while len(durations) < 2 or (sum(durations) < allowance and len(durations) < 24):
        started = time.perf_counter()
        float(trainer.step(len(durations))[0]["loss"])
        durations.append(time.perf_counter() - started)
    # The earliest steps also pay for allocating memory and choosing kernels.
    return statistics.mean(durations[len(durations) // 2 :])
