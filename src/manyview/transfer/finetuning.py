"""Training a run's encoders further, under a term that sees labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyview import data, recipes
from manyview.core.contracts import Job
from manyview.core.errors import InputError, examples, unknown
from manyview.core.hardware import choose_device
from manyview.core.samples import Samples, note_skipped
from manyview.evaluation.targets import task_of
from manyview.runs import fitting
from manyview.runs.claims import Claim
from manyview.runs.labels import no_labels
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe

TERMS = {"classify": "supervised", "detect": "detector"}
UNTRAINED_SPEEDUP = 5  # of the encoders' rates, where there is nothing to forget
ANCHOR_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)


def task_of_run(model: Model) -> str | None:
    """What a run was fine-tuned for, if it was."""
    return model.recipe.method if model.recipe.method in TERMS else None


def recipe_for(start: Model, task: str, settings: Mapping[str, Any]) -> Recipe:
    if task not in TERMS:
        raise unknown("task", task, TERMS)
    own, wanted = start.recipe.table(), recipes.load("transfer", task, None)
    kind = wanted["data"].pop("kind", start.recipe.kind)
    own["data"] = own["data"] if kind == start.recipe.kind else {}
    known = data.kind_named(kind).settings.__struct_fields__
    wanted["data"] = own["data"] | {key: value for key, value in wanted["data"].items() if key in known}
    if not start.history.steps and not start.encoders[0].pretrained:
        wanted["training"] |= {key: UNTRAINED_SPEEDUP * wanted["training"][key] for key in ("rate", "muon_rate")}
    recipe = Recipe.from_table(kind, task, {**wanted, "encoder": own["encoder"]}).changed(settings)
    if recipe.encoder != start.recipe.encoder:
        raise InputError("Fine-tuning keeps the run's encoder. To change it, fit a new run.")
    return recipe


def read_for(start: Model, recipe: Recipe, source: Any) -> Samples:
    schema = start.views.schema if recipe.kind == start.recipe.kind else None
    return note_skipped(data.read(recipe.kind, source, recipe.data, schema))


def finetune(
    start: Model,
    samples: Samples,
    recipe: Recipe,
    seed: int = 0,
    device: str = "auto",
    deadline: float | None = None,
    verbose: bool = False,
    claim: Claim | None = None,
) -> Model:
    """Train on the samples that have labels, but for those that the data's own split keeps for testing."""
    if samples.labels is None:
        raise no_labels("The samples", samples)
    term, classes = f"terms.{TERMS[recipe.method]}", samples.class_names()
    changes: dict[str, Any] = {f"{term}.classes": classes}
    if recipe.method == "detect":
        job = Job(seed, choose_device(device))
        source = data.kind_named(recipe.kind).views.adopt(start.views, samples).source(samples, recipe.data, job)
        changes[f"{term}.anchors"] = np.unique(
            np.quantile(source.box_sides(), ANCHOR_QUANTILES).round().clip(4)
        ).tolist()
    elif (
        samples.labels.ndim > 1
        or len(classes) < 2
        or (task_of(samples.labels) == "regress" and "." in "".join(classes))
    ):
        raise InputError(
            f"Classifying needs one column of two or more classes, and the labels are {examples(classes, 3)}. "
            "Put samples in a folder for each class, or pass --labels FILE. For boxes, pass --task detect."
        )
    recipe = recipe.changed(changes)
    return fitting.fit(
        samples, recipe, seed, device, deadline, verbose, start=start, claim=claim, interface=start.interface
    )
