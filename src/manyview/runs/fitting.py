"""From samples and a recipe to a trained model."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise, product, starmap
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from manyview.core.contracts import UNLABELLED, Batch, Encoder, Features, Job, Layout, Shape, Source, Views
from manyview.core.errors import InputError, note
from manyview.core.hardware import choose_device, seeded
from manyview.core.samples import Samples
from manyview.data import kind_module
from manyview.evaluation.targets import task_of
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe
from manyview.training.loop import seconds_per_step, train
from manyview.training.schedule import Schedule
from manyview.training.trainer import Trainer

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
    if deadline is not None:
        recipe = recipe.changed({"training.steps": _steps_within(setup, recipe, deadline)})
    recipe = recipe.grown(len(samples.ids))
    trainer = setup.trainer(recipe)
    history = train(trainer, setup.classes, verbose, callback)
    with torch.no_grad():
        _settle_batch_norm(trainer.encoders, setup.overview, trained=history.steps > 0)
        setup.views.finish(setup.source, trainer.encoders)
    return Model(recipe, setup.views, trainer.encoders, seed, history, trainer.state_dict(), samples.digest(rows))


class Setup:
    """Builds trainers on one set of samples, and fits the views again only if their settings change."""

    def __init__(self, samples: Samples, job: Job, start: Model | None = None) -> None:
        self.samples, self.job, self.classes = samples, job, _classes(samples, job.device, asked=start is not None)
        self.start, self.rows = start, torch.from_numpy(samples.taught()) if start else None
        self.data_settings, self.seconds = None, 0.0

    def trainer(self, recipe: Recipe) -> Trainer:
        started = time.perf_counter()
        if recipe.data != self.data_settings:
            kind = kind_module(recipe.kind).VIEWS
            if self.start is None:
                self.views, self.source = kind.fit(self.samples, recipe.data, self.job)
            else:
                self.views = kind.adopt(self.start.views, self.samples)
                self.source = self.views.source(self.samples, recipe.data, self.job)
            self.overview, self.data_settings = self.source.overview(), recipe.data
        trainer = build_trainer(
            recipe, self.views, self.source, self.overview, self.job.seed, self.classes, self.start, self.rows
        )
        self.seconds = max(self.seconds, time.perf_counter() - started)
        return trainer


def _classes(samples: Samples, device: torch.device, asked: bool) -> torch.Tensor | None:
    """The labels as numbers, for the progress line and the supervised reference."""
    if samples.labels is None or samples.labels.ndim > 1 or not (asked or task_of(samples.labels) == "classify"):
        return None
    numbers = {name: number for number, name in enumerate(samples.class_names())}
    return torch.tensor([numbers.get(label, UNLABELLED) for label in samples.labels], device=device)


def build_trainer(
    recipe: Recipe,
    views: Views,
    source: Source,
    overview: Batch,
    seed: int,
    classes: torch.Tensor | None = None,
    start: Model | None = None,
    rows: torch.Tensor | None = None,
) -> Trainer:
    """With new encoders, or copies of those of `start`. It trains on all the samples, or on these `rows`."""
    device = overview.index.device
    with seeded(seed), torch.no_grad():
        encoders = [encoder.to(device).eval() for encoder in recipe.build_encoders(views.shapes)]
        if start is None:
            type(encoders[0]).start(encoders, overview)
        else:
            nn.ModuleList(encoders).load_state_dict(nn.ModuleList(start.encoders).state_dict())
        example = source.batch(torch.arange(2) if rows is None else rows[:2], torch.Generator().manual_seed(seed))
        layout = replace(layout_of(encoders, views, example, source), classes=classes)
        terms = {name: term.to(device) for name, term in recipe.build_terms(layout).items()}
    schedule = Schedule(recipe.training, len(source) if rows is None else len(rows), seed, rows)
    return Trainer([encoder.train() for encoder in encoders], terms, source, schedule)


def layout_of(encoders: list[Encoder], views: Views, example: Batch, source: Source) -> Layout:
    outputs = list(map(_try_out, encoders, example.inputs, views.shapes))
    inputs = [
        tuple(view.shape[1:]) if torch.is_tensor(view) else own
        for view, own in zip(example.inputs, views.shapes, strict=True)
    ]
    low = [tuple(features.low.shape[1:]) for features in outputs]
    stages = [[tuple(maps.shape[1:]) for maps in features.stages] for features in outputs]
    return Layout(len(source), inputs, low, outputs[0].high.shape[1], source.paired, stages=stages)


def _try_out(encoder: Encoder, inputs: Any, shape: Shape) -> Features:
    try:
        return encoder(inputs)
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"The encoder cannot take views of the shape {shape}: {error}. Choose another, or larger crops."
        ) from error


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
