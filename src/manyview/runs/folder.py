"""The run folder: JSON and safetensors only, so that opening one never runs code."""

import json
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from manyview import __version__
from manyview.core.errors import InputError, reading
from manyview.core.files import check_writable, staged
from manyview.core.hardware import choose_device, seeded
from manyview.data import kind_module
from manyview.runs.model import Model, under
from manyview.runs.recipe import Recipe
from manyview.training.loop import History

FORMAT_VERSION = 1
CONFIG, WEIGHTS, STATE, METRICS = "run.json", "weights.safetensors", "state.safetensors", "metrics.jsonl"


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a place that holds anything, except an earlier run when told to replace it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and a run is a folder. Choose another name.")
    if folder.exists() and any(folder.iterdir()):
        if not ((folder / CONFIG).is_file() and (folder / WEIGHTS).is_file()):
            raise InputError(f"{folder}: is not empty, and is not a run. Choose a new or empty folder.")
        if not overwrite:
            raise InputError(
                f"{folder}: already holds a run. Choose another folder, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )
    check_writable(folder)


def save(model: Model, folder: Path, overwrite: bool = False) -> None:
    check_free(folder, overwrite)
    description, arrays = model.views.state()
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "pandas", "pillow")}
    config = {
        "format_version": FORMAT_VERSION,
        "versions": {"manyview": __version__, **libraries},
        "kind": model.recipe.kind,
        "method": model.recipe.method,
        "seed": model.seed,
        "steps": model.history.steps,
        "trained_on": model.trained_on,
        "converged": model.history.converged,
        "recipe": model.recipe.table(),
        "views": description,
        "interface": model.interface,
    }
    weights = nn.ModuleList(model.encoders).state_dict(prefix="encoders.")
    weights |= {f"views.{name}": torch.from_numpy(array) for name, array in arrays.items()}
    with staged(folder) as draft:
        draft.mkdir()
        (draft / CONFIG).write_text(json.dumps(config, indent=1) + "\n")
        (draft / METRICS).write_text("".join(json.dumps(record) + "\n" for record in model.history.log))
        for name, tensors in ((WEIGHTS, weights), (STATE, model.training_state)):
            save_file({key: _stored(tensor) for key, tensor in tensors.items()}, draft / name)
            (draft / name).chmod((draft / CONFIG).stat().st_mode)  # safetensors makes its files private


def _stored(tensor: torch.Tensor) -> torch.Tensor:
    """A copy, because safetensors refuses tensors that share memory, as a shared encoder's do."""
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)


def load(folder: Path, device: str = "auto", layer: str | None = None) -> Model:
    if not (folder / CONFIG).is_file():
        raise InputError(f"{folder}: not a run, as it has no {CONFIG}. Give a folder made by `fit` or `save`.")
    target = choose_device(device)
    with reading(folder, "a run"):
        config = json.loads((folder / CONFIG).read_text())
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: was saved by a newer manyview. Upgrade manyview to open it.")
        recipe = Recipe.from_table(
            config["kind"], config["method"], config["recipe"], foreign=config["recipe"]["terms"]
        )
        if layer is not None:
            if not hasattr(recipe.encoder, "layer"):
                raise InputError(f"{folder}: its {recipe.encoder_kind} encoder has no layers to choose. Name none.")
            recipe = recipe.changed({"encoder.layer": layer})
        weights = load_file(folder / WEIGHTS)
        arrays = {name: tensor.numpy() for name, tensor in under("views.", weights).items()}
        views = kind_module(recipe.kind).VIEWS.restore(config["views"], arrays)
        with seeded(0):
            encoders = recipe.build_encoders(views.shapes)
        nn.ModuleList(encoders).to(target).eval().load_state_dict(under("encoders.", weights))
        log = [json.loads(line) for line in (folder / METRICS).read_text().splitlines()]
        history = History(config["steps"], config["converged"], log)
        state = load_file(folder / STATE)
        return Model(
            recipe, views, encoders, config["seed"], history, state, config.get("trained_on", ""), config["interface"]
        )
