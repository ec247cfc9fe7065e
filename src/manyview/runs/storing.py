"""A model in a run folder: JSON and safetensors only, so that opening one never runs code."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import nn

from manyview import __version__
from manyview.core.errors import InputError, note, reading
from manyview.core.files import staged
from manyview.core.hardware import choose_device
from manyview.core.randomness import seeded
from manyview.core.tensor_files import read_tensors, write_tensors
from manyview.data import kind_named
from manyview.runs.folder import (
    CHECKPOINT,
    CONFIG,
    DAMAGED,
    FORMAT_VERSION,
    INCOMING,
    METRICS,
    STATE,
    WEIGHTS,
    check_free,
    read_config,
    read_file,
    tidy,
)
from manyview.runs.model import Model, under
from manyview.runs.recipe import Recipe
from manyview.training.loop import History


def record_of(recipe: Recipe, seed: int, request: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a checkpoint and a finished run both say of themselves."""
    names = {"format_version": FORMAT_VERSION, "kind": recipe.kind, "method": recipe.method}
    return {**names, "seed": seed, "recipe": recipe.table(), "request": request}


def recipe_of(record: Mapping[str, Any]) -> Recipe:
    return Recipe.from_table(record["kind"], record["method"], record["recipe"], foreign=record["recipe"]["terms"])


def save(model: Model, folder: Path, overwrite: bool = False, request: Mapping[str, Any] | None = None) -> None:
    check_free(folder, overwrite)
    description, arrays = model.views.state()
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "pandas", "pillow")}
    config = {
        **record_of(model.recipe, model.seed, request),
        "versions": {"manyview": __version__, **libraries},
        "width": model.width,
        "digest": model.digest(),
        "steps": model.history.steps,
        "trained_on": model.trained_on,
        "converged": model.history.converged,
        "views": description,
        "interface": model.interface,
    }
    weights = nn.ModuleList(model.encoders).state_dict(prefix="encoders.")
    weights |= {f"views.{name}": torch.from_numpy(array) for name, array in arrays.items()}
    tidy(folder)
    with staged(folder / INCOMING if folder.exists() else folder) as draft:
        draft.mkdir()
        (draft / CONFIG).write_text(json.dumps(config, indent=1) + "\n")
        (draft / METRICS).write_text("".join(json.dumps(record) + "\n" for record in model.history.log))
        write_tensors(weights, draft / WEIGHTS)
        write_tensors(model.training_state, draft / STATE)
    tidy(folder)


def load(folder: Path, device: str = "auto", layer: str | None = None) -> Model:
    config, target = read_config(folder), choose_device(device)
    if (folder / CHECKPOINT).exists() and not (folder / INCOMING).exists():
        note(f"{folder}: the run that is to replace this one has not finished, so the earlier one is opened.")
    weights, state = (read_file(folder, name, read_tensors) for name in (WEIGHTS, STATE))
    log = read_file(folder, METRICS, lambda file: list(map(json.loads, file.read_text().splitlines())))
    with reading(folder, "a run", DAMAGED):
        recipe = recipe_of(config)
        if layer is not None:
            if not hasattr(recipe.encoder, "layer"):
                raise InputError(f"{folder}: its {recipe.encoder_kind} encoder has no layers to choose. Name none.")
            recipe = recipe.changed({"encoder.layer": layer})
        arrays = {name: tensor.numpy() for name, tensor in under("views.", weights).items()}
        views = kind_named(recipe.kind).views.restore(config["views"], arrays)
        with seeded(0):
            encoders = recipe.build_encoders(views.shapes)
        nn.ModuleList(encoders).to(target).eval().load_state_dict(under("encoders.", weights))
        history = History(config["steps"], config["converged"], log)
        return Model(recipe, views, encoders, config["seed"], history, state, config["trained_on"], config["interface"])
