"""From samples and a recipe to a trained model."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real

import torch
from torch import nn

from manyview.core.contracts import UNLABELLED, Batch, Encoder, Features, Job, Layout, Samples, Shape, Source, Views
from manyview.core.errors import InputError, note
from manyview.core.hardware import choose_device
from manyview.data import kind_module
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
) -> Model:
    """Train for the recipe's length, or for as many steps as end by `deadline` on `time.perf_counter`."""
    if len(samples.ids) < 2:
        raise InputError(f"Training compares samples, so it needs at least 2; got {len(samples.ids)} sample(s).")
    job = Job(seed, choose_device(device), getattr(recipe.encoder, "n_components", 0))
    started = time.perf_counter()
    views, source = kind_module(recipe.kind).VIEWS.fit(samples, recipe.data, job)
    overview, classes = source.overview(), _classes(samples, job.device)
    if deadline is not None:
        trial = build_trainer(recipe.changed({"training.steps": 1000}), views, source, overview, seed, classes)
        # Building again and finishing also repeat some of what preparing has cost.
        steps = _steps_within(trial, deadline - (time.perf_counter() - started))
        recipe = recipe.changed({"training.steps": steps})
        del trial
    trainer = build_trainer(recipe, views, source, overview, seed, classes)
    history = train(trainer, classes, verbose)
    with torch.no_grad():
        _settle_batch_norm(trainer.encoders, overview, trained=history.steps > 0)
        views.finish(source, trainer.encoders)
    return Model(recipe, views, trainer.encoders, seed, history, trainer.state_dict())


def _classes(samples: Samples, device: torch.device) -> torch.Tensor | None:
    """The labels as numbers, for the progress line and the supervised reference."""
    if samples.labels is None:
        return None
    numbers = {name: number for number, name in enumerate(sorted(set(samples.labels) - {None}))}
    return torch.tensor([numbers.get(label, UNLABELLED) for label in samples.labels], device=device)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the layers' initialisation without disturbing the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def build_trainer(
    recipe: Recipe, views: Views, source: Source, overview: Batch, seed: int, classes: torch.Tensor | None = None
) -> Trainer:
    device = overview.index.device
    with seeded(seed), torch.no_grad():
        encoders = [encoder.to(device).eval() for encoder in recipe.build_encoders(views.shapes)]
        type(encoders[0]).start(encoders, overview)
        outputs = [_try_out(encoder, shape, device) for encoder, shape in zip(encoders, views.shapes, strict=True)]
        low_shapes = [tuple(features.low.shape[1:]) for features in outputs]
        layout = Layout(len(source), views.shapes, low_shapes, outputs[0].high.shape[1], source.paired, classes)
        terms = {name: term.to(device) for name, term in recipe.build_terms(layout).items()}
    schedule = Schedule(recipe.training, len(source), seed)
    return Trainer([encoder.train() for encoder in encoders], terms, source, schedule)


def _try_out(encoder: Encoder, shape: Shape, device: torch.device) -> Features:
    try:
        return encoder(torch.zeros(1, *shape, device=device))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"The encoder cannot take views of the shape {shape}: {error}. Choose another, or larger crops."
        ) from error


def _steps_within(trial: Trainer, deadline: float) -> int:
    pace = seconds_per_step(trial, TIMING_SHARE * (deadline - time.perf_counter()))
    steps = int((1 - SAFETY_SHARE) * (deadline - time.perf_counter()) / pace) - FINISHING_STEPS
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
        if norms:
            for parts in zip(*(view.tensor_split(max(1, len(view) // 128)) for view in inputs), strict=True):
                encoder(torch.cat(parts))
        encoder.eval()
