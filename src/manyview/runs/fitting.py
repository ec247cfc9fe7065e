"""From samples and a recipe to a trained model."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from itertools import pairwise, product, starmap
from typing import Any

import numpy as np
import torch

from manyview.core.contracts import Batch, Encoder, Job
from manyview.core.errors import InputError
from manyview.core.hardware import choose_device, exact_convolutions
from manyview.core.layers import batch_norms
from manyview.core.processes import check_same, team
from manyview.core.samples import Samples
from manyview.data import kind_named
from manyview.nn.training.loop import Callback, train
from manyview.runs.aligning import train_heads
from manyview.runs.budget import steps_within
from manyview.runs.building import Setup
from manyview.runs.claims import Claim
from manyview.runs.model import LEARNED, Model
from manyview.runs.recipe import Recipe
from manyview.runs.roster import Roster

NOT_CONVERGED = "Training reached its last step before the loss settled. Raise training.steps to go on."


def fit(
    samples: Samples,
    recipe: Recipe,
    seed: int = 0,
    device: str = "auto",
    deadline: float | None = None,
    verbose: bool = False,
    *,
    start: Model | None = None,
    callback: Callback | None = None,
    claim: Claim | None = None,
    interface: Mapping[str, Any] | None = None,
) -> Model:
    """Train for the recipe's length, or for as many steps as end by `deadline` on `time.perf_counter`.

    From a `start`, training goes on with its views and encoders, on the samples that have labels.
    With a `claim`, it goes on from that folder's checkpoint, and saves the run there.
    """
    samples = samples if start else samples.without_listed_tests()
    rows = samples.taught() if start else range(len(samples.ids))
    if len(rows) < 2:
        raise InputError(f"Training compares samples, so it needs at least 2; got {len(rows)} sample(s).")
    check_same(trained_on := samples.digest(rows), "samples")
    if claim:
        claim.take(samples)
        if claim.is_finished:
            return claim.model(device)
        seed = claim.earlier.get("seed", seed)  # the same, unless it was drawn at random
    job = Job(seed, choose_device(device), getattr(recipe.encoder, "n_components", 0))
    setup = Setup(samples, job, start)
    if planned := claim and claim.planned():
        recipe = planned
    elif deadline is not None and recipe.terms:  # without terms there are no steps to spend the time on
        recipe = recipe.changed({"training.steps": steps_within(setup, recipe, deadline)})
    recipe = recipe.grown(len(samples.ids))
    trainer = setup.trainer(recipe)
    if verbose and team.leads and not start and (read := setup.source.describe()):
        print(read, file=sys.stderr)
    with claim.watching(trainer, recipe) if claim else nullcontext() as keeper:
        history = train(trainer, setup.classes, verbose, callback, keeper)
        with torch.no_grad(), exact_convolutions(job.device):
            _settle_batch_norm(trainer.encoders, setup.overview, trained=history.steps > 0)
            readout = kind_named(recipe.kind).readout.fit(
                setup.inputs, setup.source, trainer.encoders, start and start.readout
            )
        if getattr(recipe.data, "align", False) and not start:
            readout.train_alignment(setup.source, partial(train_heads, job=job, verbose=verbose))
        state = trainer.state_dict() | _rosters(samples, recipe, start)
        model = Model(
            recipe, setup.inputs, trainer.encoders, readout, seed, history, state, trained_on, dict(interface or {})
        )
        if claim:
            claim.finish(model)
    return model


def _rosters(samples: Samples, recipe: Recipe, start: Model | None) -> dict[str, torch.Tensor]:
    """Return the part of the training state by which the run will know every sample that it was trained on."""
    is_supervised = "supervised" in recipe.terms and recipe.terms["supervised"].weight
    taught = samples.taught() if start else np.flatnonzero(samples.labelled()) if is_supervised else None
    state = {LEARNED: start.training_state[LEARNED]} if start and LEARNED in start.training_state else {}
    for number, roster in enumerate([*(start.rosters if start else []), Roster.of(samples, taught)]):
        state |= roster.state(number)
    return state


def _settle_batch_norm(encoders: list[Encoder], overview: Batch, trained: bool) -> None:
    """Take batch norm's statistics from plain samples, as embedding will see them, and stop training.

    A layer that was frozen during training keeps its statistics.
    """
    for encoder in dict.fromkeys(encoders):
        inputs = [view for owner, view in zip(encoders, overview.inputs, strict=True) if owner is encoder]
        norms = [] if encoder.pretrained and not trained else [norm for norm in batch_norms(encoder) if norm.training]
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # an even average over the batches
        count = len(overview.index)
        bounds = [count * part // max(1, count // 128) for part in range(max(1, count // 128) + 1)]
        for view, rows in product(inputs if norms else [], starmap(slice, pairwise(bounds))):
            encoder(view[rows])
        encoder.eval()
