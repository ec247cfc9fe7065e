"""Running a trainer: the stopping rule, the log, and the time budget."""

import math
import statistics
import time
from dataclasses import dataclass, field

import torch

from manyview.core.contracts import Features
from manyview.core.errors import InputError
from manyview.training.progress import progress
from manyview.training.trainer import Trainer

LOG_EVERY_STEPS = 10


@dataclass
class History:
    steps: int = 0
    converged: bool | None = None  # None where the recipe has no stopping rule
    log: list[dict[str, float]] = field(default_factory=list)


def train(trainer: Trainer, verbose: bool) -> History:
    schedule, tolerance = trainer.schedule, trainer.schedule.settings.tolerance
    history = History(converged=False if tolerance and schedule.steps else None)
    started, previous_loss = time.perf_counter(), math.inf
    with progress(schedule.steps, schedule.batch_size, verbose) as show:
        while history.steps < schedule.steps and not history.converged:
            values, features = trainer.step(history.steps)
            history.steps += 1
            if tolerance:
                history.converged = abs(float(values["loss"]) - previous_loss) <= tolerance
                previous_loss = float(values["loss"])
            # Values are read only now and then, since reading one makes the host wait for a GPU.
            if history.steps % LOG_EVERY_STEPS == 1 or history.steps == schedule.steps or history.converged:
                record = {name: float(value) for name, value in values.items()}
                _check_finite(record, history.steps)
                record["effective_rank"] = effective_rank(features)
                history.log.append({"step": history.steps, "seconds": time.perf_counter() - started, **record})
            show(history.steps, history.log[-1])
    return history


def _check_finite(values: dict[str, float], step: int) -> None:
    if not math.isfinite(values["loss"]):
        terms = ", ".join(name for name, value in values.items() if not math.isfinite(value))
        raise InputError(
            f"Training diverged by step {step}: these are not finite: {terms}. "
            "Lower training.rate, or raise the terms' temperatures."
        )


def effective_rank(features: list[Features]) -> float:
    """exp(entropy) of the singular values of the views' summed features: near 1 when they have collapsed."""
    high = torch.stack([view.high for view in features]).sum(0)
    high = high - high.mean(0)
    singular = torch.linalg.eigvalsh((high.T @ high).double()).clamp_min(0).sqrt()
    return float(torch.special.entr(singular / singular.sum().clamp_min(1e-30)).sum().exp())


def seconds_per_step(trainer: Trainer, allowance: float) -> float:
    """Time a trainer's first steps for about `allowance` seconds. It is not fit for use afterwards."""
    durations: list[float] = []
    while len(durations) < 2 or (sum(durations) < allowance and len(durations) < 40):
        started = time.perf_counter()
        float(trainer.step(len(durations))[0]["loss"])
        durations.append(time.perf_counter() - started)
    # The earliest steps also pay for allocating memory and choosing kernels.
    return statistics.mean(durations[len(durations) // 2 :])
