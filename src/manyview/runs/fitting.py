"""From samples and a recipe to a trained model."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import pairwise, product, starmap
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from manyview.core.contracts import Batch, Encoder, Job
from manyview.core.errors import InputError, note
from manyview.core.hardware import choose_device
from manyview.core.samples import Samples
from manyview.runs.building import Setup
from manyview.runs.checkpoints import Checkpoints
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe
from manyview.training.loop import seconds_per_step, train

TIMING_SHARE = 0.02  # of a time budget, spent on timing the first steps
SAFETY_SHARE = 0.05  # of a time budget, kept for saving and for steps that run slower
FINISHING_STEPS = 12  # the passes over the overview after training cost about this many
NOT_CONVERGED = "Training reached its last step before the loss settled. Raise training.steps to go on."


def deadline_for(minutes: float | None, settings: Iterable[str], started: float) -> float | None:
    """When a fit must end, if it is given minutes. `settings` are the keys that the user has set."""
    lengths = [key for key in settings if key.rpartition(".")[2] in ("epochs", "steps")]
    lengths += [] if minutes is None else ["minutes"]
    if len(lengths) > 1:
        raise InputError(f"Both {lengths[0]} and {lengths[1]} set how long training lasts. Give one of them.")
    if minutes is None:
        return None
    if not (isinstance(minutes, Real) and 0 < minutes < math.inf):
        raise InputError(f"The minutes must be a number above 0; got {minutes!r}.")
    return started + 60 * minutes


def fit(
    samples: Samples,
    recipe: Recipe,
    seed: int = 0,
    device: str = "auto",
    deadline: float | None = None,
    verbose: bool = False,
    start: Model | None = None,
    callback: Callable[[dict[str, float]], Any] | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Train for the recipe's length, or for as many steps as end by `deadline` on `time.perf_counter`.

    From a `start`, training goes on with its views and encoders, on the samples that have labels.
    """
    if start is None and samples.is_listed and samples.held_out is not None:
        samples = samples.take(np.flatnonzero(~samples.held_out))
    rows = samples.taught() if start else range(len(samples.ids))
    if len(rows) < 2:
        raise InputError(f"Training compares samples, so it needs at least 2; got {len(rows)} sample(s).")
    job = Job(seed, choose_device(device), getattr(recipe.encoder, "n_components", 0))
    setup = Setup(samples, job, start)
    if planned := checkpoints and checkpoints.planned(samples):
        recipe = planned
    elif deadline is not None:
        recipe = recipe.changed({"training.steps": _steps_within(setup, recipe, deadline)})
    recipe = recipe.grown(len(samples.ids))
    trainer = setup.trainer(recipe)
    with checkpoints.watching(trainer, recipe) if checkpoints else nullcontext() as earlier:
        history = train(
            trainer, setup.classes, verbose, callback, earlier, checkpoints.after_step if checkpoints else None
        )
    with torch.no_grad():
        _settle_batch_norm(trainer.encoders, setup.overview, trained=history.steps > 0)
        setup.views.finish(setup.source, trainer.encoders)
    return Model(recipe, setup.views, trainer.encoders, seed, history, trainer.state_dict(), samples.digest(rows))


def _steps_within(setup: Setup, recipe: Recipe, deadline: float) -> int:
    """The most steps that end in time, given that more steps may call for a larger model."""
    steps, count = 0, len(setup.samples.ids)
    starts = [stage.steps for stage in recipe.growth_for(count)]
    for start, end in zip(starts, [*starts[1:], math.inf], strict=True):
        trial = setup.trainer(recipe.changed({"training.steps": start or min(1000, end - 1)}).grown(count))
        pace = seconds_per_step(trial, TIMING_SHARE * (deadline - time.perf_counter()))
        # Building again and finishing also repeat some of what preparing has cost.
        left = deadline - time.perf_counter() - setup.seconds - setup.views.finishing_seconds
        affordable = int((1 - SAFETY_SHARE) * left / pace) - FINISHING_STEPS
        steps = int(min(affordable, end - 1)) if affordable >= start else steps
        if affordable < end:
            break
    if steps < 1:
        note("Reading and preparing the data used up the time allowed, so training takes a single step.")
    return max(1, steps)


def _settle_batch_norm(encoders: list[Encoder], overview: Batch, trained: bool) -> None:
    """Take batch norm's statistics from plain samples, as embedding will see them, and stop training."""
    for encoder in dict.fromkeys(encoders):
        inputs = [view for owner, view in zip(encoders, overview.inputs, strict=True) if owner is encoder]
        norms = [layer for layer in encoder.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
        norms = [] if encoder.pretrained and not trained else norms
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # an even average over the batches
        count = len(overview.index)
        bounds = [count * part // max(1, count // 128) for part in range(max(1, count // 128) + 1)]
        for view, rows in product(inputs if norms else [], starmap(slice, pairwise(bounds))):
            encoder(view[rows])
        encoder.eval()
