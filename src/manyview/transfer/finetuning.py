"""Training a run's encoders further, under a term that sees labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manyview import data, recipes
from manyview.core.contracts import Job
from manyview.core.errors import InputError, note, unknown
from manyview.core.files import real_path
from manyview.core.hardware import choose_device
from manyview.core.samples import Samples, note_skipped
from manyview.runs import fitting
from manyview.runs.claims import Claim
from manyview.runs.labels import drop_coded_labels, no_labels, refuse_label_among_features
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe
from manyview.transfer import classifying, detecting

TASKS = {"classify": classifying, "detect": detecting}
UNTRAINED_SPEEDUP = 5  # of the encoders' rates, where there is nothing to forget


def task_of_run(model: Model) -> str | None:
    """What a run was fine-tuned for, if it was."""
    return model.recipe.method if model.recipe.method in TASKS else None


def classes_of(model: Model) -> list[str]:
    return list(model.recipe.terms[TASKS[model.recipe.method].TERM].classes)


def check_apart(start: Path, out: Path) -> None:
    if real_path(out) == real_path(start):
        raise InputError(f"{out}: is the run to start from, and would be lost. Choose another name for --out.")


def recipe_for(start: Model, task: str, settings: Mapping[str, Any]) -> Recipe:
    if task not in TASKS:
        raise unknown("task", task, TASKS)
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
    schema = start.inputs.schema if recipe.kind == start.recipe.kind else None
    return note_skipped(data.read(recipe.kind, source, recipe.data, schema, str(start.encoders[0].device)))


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
    if sentence := drop_coded_labels(samples):
        note(sentence)
    refuse_label_among_features(samples, start.feature_names, are_amounts=False)
    task, job = TASKS[recipe.method], Job(seed, choose_device(device))
    inputs = data.kind_named(recipe.kind).inputs
    found = task.term_settings(samples, lambda: inputs.adopt(start.inputs, samples).source(samples, recipe.data, job))
    found["classes"] = samples.class_names()
    recipe = recipe.changed({f"terms.{task.TERM}.{key}": value for key, value in found.items()})
    return fitting.fit(
        samples, recipe, seed, device, deadline, verbose, start=start, claim=claim, interface=start.interface
    )
