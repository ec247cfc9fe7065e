"""Running a trainer: the stopping rule, the log, and the time budget."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from manyview.core.processes import agreed, team
from manyview.nn.training.monitor import vital_signs
from manyview.nn.training.progress import progress
from manyview.nn.training.trainer import Trainer

LOG_EVERY_STEPS = 10
MOST_RECORDS = 200  # a longer run logs less often: reading a value makes the host wait for a GPU

Callback = Callable[[dict[str, float]], Any]


@dataclass
class History:
    steps: int = 0
    converged: bool | None = None  # None where the recipe has no stopping rule
    log: list[dict[str, float]] = field(default_factory=list)
    last_loss: float | None = None  # kept for the stopping rule

    @property
    def seconds(self) -> float:
        return self.log[-1]["seconds"] if self.log else 0


class Keeper(Protocol):
    """Saves a run as it goes. `history` is where it stood."""

    history: History | None

    def is_due(self) -> bool: ...

    def save(self, history: History) -> None: ...


def train(
    trainer: Trainer, classes: Tensor | None, verbose: bool, callback: Callback | None, keeper: Keeper | None
) -> History:
    schedule, tolerance = trainer.schedule, trainer.schedule.settings.tolerance
    history = (keeper and keeper.history) or History(converged=False if tolerance and schedule.steps else None)
    started = time.perf_counter() - history.seconds
    interval = LOG_EVERY_STEPS * max(1, schedule.steps // (LOG_EVERY_STEPS * MOST_RECORDS))
    with progress(schedule.steps, schedule.batch_size, verbose and team.leads, history.steps) as show:
        while history.steps < schedule.steps and not history.converged:
            values, step = trainer.step(history.steps)
            history.steps += 1
            if tolerance:
                loss, before = agreed(float(values["loss"])), history.last_loss
                history.converged, history.last_loss = before is not None and abs(loss - before) <= tolerance, loss
            if history.steps % interval == 1 or history.steps == schedule.steps or history.converged:
                record = vital_signs(values, step, history.steps, classes)
                history.log.append({"step": history.steps, "seconds": time.perf_counter() - started, **record})
                if callback and team.leads:
                    callback(dict(history.log[-1]))
            show(history.steps, history.log[-1])
            if keeper and keeper.is_due():
                vital_signs(values, step, history.steps, None)  # a collapsed model must not replace a sound one
                keeper.save(history)
    return history


def seconds_per_step(trainer: Trainer, allowance: float) -> float:
    """Time a trainer's first steps for about `allowance` seconds. It is not fit for use afterwards."""
    durations: list[float] = []
    while len(durations) < (24 if trainer.replay else 2) or (
        agreed(sum(durations) < allowance) and len(durations) < 24
    ):
        started = time.perf_counter()
        float(trainer.step(len(durations))[0]["loss"])
        durations.append(time.perf_counter() - started)
    # The earliest steps also pay for allocating memory and choosing kernels.
    return statistics.mean(durations[len(durations) // 2 :])
