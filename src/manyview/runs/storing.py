"""A model in a run folder: JSON and safetensors only, so that opening one never runs code."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from manyview import __version__
from manyview.core.errors import InputError, note, reading
from manyview.core.files import digest, staged
from manyview.core.hardware import choose_device
from manyview.core.randomness import seeded
from manyview.core.tensor_files import checksum, read_tensors, write_tensors
from manyview.data import kind_named
from manyview.nn.training.loop import History
from manyview.runs.folder import (
    CHECKPOINT,
    CONFIG,
    DAMAGED,
    FORMAT_VERSION,
    INCOMING,
    METRICS,
    STATE,
    VIEWS_DIGEST_LENGTH,
    WEIGHTS,
    check_checksums,
    check_free,
    check_one_run,
    checksums,
    read_config,
    read_file,
    read_log,
    tidy,
)
from manyview.runs.model import LEARNED, Model, under
from manyview.runs.recipe import Recipe


def record_of(recipe: Recipe, seed: int, request: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a checkpoint and a finished run both say of themselves."""
    names = {"format_version": FORMAT_VERSION, "kind": recipe.kind, "method": recipe.method}
    return {**names, "seed": seed, "recipe": recipe.table(), "request": request}


def recipe_of(record: Mapping[str, Any]) -> Recipe:
    return Recipe.from_table(record["kind"], record["method"], record["recipe"], foreign=record["recipe"]["terms"])


def save(model: Model, folder: Path, overwrite: bool = False, request: Mapping[str, Any] | None = None) -> None:
    check_free(folder, overwrite)
    description, arrays = model.views_state()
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
        (draft / METRICS).write_text("".join(json.dumps(record) + "\n" for record in model.history.log))
        write_tensors(weights, draft / WEIGHTS)
        write_tensors(model.training_state, draft / STATE)
        (draft / CONFIG).write_text(json.dumps(config | {"checksums": checksums(draft)}, indent=1) + "\n")
    tidy(folder)


def load(folder: Path, device: str = "auto", layer: str | None = None) -> Model:
    config, target = read_config(folder), choose_device(device)
    if (folder / CHECKPOINT).exists() and not (folder / INCOMING).exists():
        note(f"{folder}: the run that is to replace this one has not finished, so the earlier one is opened.")
    weights, state = (read_file(folder, name, read_tensors) for name in (WEIGHTS, STATE))
    log = read_log(folder)
    with reading(folder, "a run", DAMAGED):
        if config["format_version"] > 1:
            check_checksums(folder, config)
        else:
            check_one_run(folder, _own_in_format_1(config, weights, state, log))
        recipe = recipe_of(config)
        if layer is not None:
            if not hasattr(recipe.encoder, "layer"):
                raise InputError(
                    f"{folder}: its {recipe.encoder_kind} encoder has no layers to choose. Name none, or fit "
                    "images with --method coconet."
                )
            recipe = recipe.changed({"encoder.layer": layer})
        arrays = {name: tensor.numpy() for name, tensor in under("views.", weights).items()}
        kind = kind_named(recipe.kind)
        inputs = kind.inputs.restore(config["views"], arrays)
        readout = kind.readout.restore(inputs, config["views"], arrays)
        with seeded(0):
            encoders = recipe.build_encoders(inputs.shapes)
        nn.ModuleList(encoders).to(target).eval().load_state_dict(under("encoders.", weights))
        history = History(config["steps"], config["converged"], log)
        model = Model(
            recipe, inputs, encoders, readout, config["seed"], history, state, config["trained_on"], config["interface"]
        )
        if config["format_version"] > 1:  # as saved, so that new settings in a later version do not change it
            model.views_digest = config["digest"][-VIEWS_DIGEST_LENGTH:]
        return model


def _own_in_format_1(
    config: Mapping[str, Any], weights: dict[str, Tensor], state: dict[str, Tensor], log: list[dict[str, float]]
) -> dict[str, bool]:
    """Which files agree with a run.json that has a checksum of the encoders alone, but says what was trained."""
    recipe, encoders = config["recipe"], under("encoders.", weights)
    terms = {name.split(".")[0] for name in under("term_state.", state)}
    slots = under("optimizer_state.", state)
    counts = [int(count) for name, count in slots.items() if ".count" in name]
    shapes = {tensor.shape for tensor in (*encoders.values(), *under("term_state.", state).values())}
    layers, numbers = (recipe["encoder"].get("layer"), "high", "low"), checksum(encoders)
    are_own_weights = config["digest"] in [digest(layer, numbers) for layer in layers]
    return {
        WEIGHTS: are_own_weights,
        STATE: terms <= recipe["terms"].keys()
        and (LEARNED in state) == (config["method"] in ("classify", "detect"))
        and max(counts, default=config["steps"]) == config["steps"]
        and (not are_own_weights or all(slot.shape in shapes for slot in slots.values() if slot.ndim)),
        METRICS: (log[-1]["step"] if log else 0) == config["steps"],
    }
