"""The one way from a user's data and options to a fitted run, for the command line and the estimators alike."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from manyview import data as kinds
from manyview.core.errors import InputError
from manyview.nn.training.loop import Callback
from manyview.runs import budget, claims, fitting
from manyview.runs.defaults import choose_recipe, narrowed
from manyview.runs.metadata import with_metadata
from manyview.runs.model import Model, read_samples
from manyview.runs.recipe import Recipe
from manyview.views.frozen import featurising_on


class Fitted(NamedTuple):
    """A model, how many samples it was fitted on, and whether its folder held the finished run already."""

    model: Model
    samples: int
    was_finished: bool


def fit_data(
    data: Any,
    *,
    kind: str | None = None,
    method: str | None = None,
    recipe: Any = None,
    settings: Mapping[str, Any],
    seed: int = 0,
    is_seed_drawn: bool = False,
    minutes: float | None = None,
    started: float | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = False,
    callback: Callback | None = None,
    interface: Mapping[str, Any] | None = None,
    metadata: Any = None,
) -> Fitted:
    """Choose the recipe, hold the run folder, read the data and train. Most arguments are those of `manyview.fit`.

    Args:
        kind: The kind of data. By default it is told from the data.
        is_seed_drawn: Whether the seed was drawn at random, so that a run that is resumed keeps its own.
        started: When the time for `minutes` began, by `time.perf_counter`. By default it begins now.
        interface: What an estimator keeps in the run.
        metadata: A table of further columns about the samples, in which the batches may be.

    Raises:
        InputError: If the data, the settings or the folder cannot be used.
    """
    deadline = budget.deadline_for(minutes, settings, started or time.perf_counter())
    kind = kind or kinds.kind_of(data, settings, method)
    resolved, is_pretrained = choose_recipe(data, kind, method, recipe, settings)
    requested_seed = None if is_seed_drawn else seed
    with claims.claimed(out, resolved, overwrite, resume, seed=requested_seed, minutes=minutes) as claim:
        planned = claim and claim.planned()  # a run that is resumed reads its data as it did
        if is_pretrained and deadline:  # the time goes into the images' size, since longer training would not help
            resolved, deadline = planned or _sized(resolved, data, settings, deadline, device), None
        samples = with_metadata(read_samples(planned or resolved, data, device, verbose), metadata)
        samples = samples.without_listed_tests()
        if is_pretrained:
            resolved = narrowed(resolved, len(samples.ids), settings)
        model = fitting.fit(
            samples, resolved, seed, device, deadline, verbose, callback=callback, claim=claim, interface=interface
        )
    return Fitted(model, len(samples.ids), bool(claim and claim.is_finished))


def _sized(recipe: Recipe, data: Any, settings: Mapping[str, Any], deadline: float, device: str) -> Recipe:
    if any(key.endswith("image_size") for key in settings):
        raise InputError("Both image_size and minutes set the images' size. Give one of them.")
    with featurising_on(device):
        changes = kinds.kind_named(recipe.kind).settings_within(kinds.files_of(data) or [], recipe.data, deadline)
    return recipe.changed(changes)
