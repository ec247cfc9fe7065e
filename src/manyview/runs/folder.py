"""The run folder: JSON and safetensors only, so that opening one never runs code."""

import json
import shutil
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from safetensors.torch import save as serialise
from torch import nn

from manyview import __version__
from manyview.core.errors import InputError, reading
from manyview.core.files import DRAFT_PREFIX, check_writable, staged
from manyview.core.hardware import choose_device, seeded
from manyview.data import kind_module
from manyview.runs.model import Model, under
from manyview.runs.recipe import Recipe
from manyview.training.loop import History

FORMAT_VERSION = 1
CONFIG, WEIGHTS, STATE, METRICS = "run.json", "weights.safetensors", "state.safetensors", "metrics.jsonl"
CHECKPOINT = "checkpoint.safetensors"
# A new run's files arrive here in one rename, and count from then on. They are then moved up one by one.
INCOMING = ".incoming"
DAMAGED = "The run is damaged: copy it again from where it was made, or fit it anew."


def _file(folder: Path, name: str) -> Path:
    return path if (path := folder / INCOMING / name).exists() else folder / name


def is_run(folder: Path) -> bool:
    return _file(folder, CONFIG).is_file() and _file(folder, WEIGHTS).is_file()


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a place that holds anything, except an earlier run when told to replace it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and a run is a folder. Choose another name.")
    if folder.exists() and any(not entry.name.startswith(DRAFT_PREFIX) for entry in folder.iterdir()):
        unfinished = (folder / CHECKPOINT).is_file()
        if not (unfinished or is_run(folder)):
            raise InputError(f"{folder}: is not empty, and is not a run. Choose a new or empty folder.")
        if not overwrite:
            remedy = "Go on with --resume" if unfinished else "Choose another folder"
            raise InputError(
                f"{folder}: already holds a run. {remedy}, or replace it with --overwrite (overwrite=True in Python)."
            )
    check_writable(folder)


def tidy(folder: Path) -> None:
    """Finish what a process that was killed there had begun."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(draft)
    if (folder / INCOMING).is_dir():
        (folder / CHECKPOINT).unlink(missing_ok=True)
        for file in (folder / INCOMING).iterdir():
            file.replace(folder / file.name)
        (folder / INCOMING).rmdir()


def record_of(recipe: Recipe, request: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a checkpoint and a finished run both say of themselves."""
    names = {"format_version": FORMAT_VERSION, "kind": recipe.kind, "method": recipe.method}
    return {**names, "recipe": recipe.table(), "request": request}


def recipe_of(record: Mapping[str, Any]) -> Recipe:
    return Recipe.from_table(record["kind"], record["method"], record["recipe"], foreign=record["recipe"]["terms"])


def save(model: Model, folder: Path, overwrite: bool = False, request: Mapping[str, Any] | None = None) -> None:
    check_free(folder, overwrite)
    description, arrays = model.views.state()
    libraries = {name: version(name) for name in ("torch", "numpy", "scipy", "pandas", "pillow")}
    config = {
        **record_of(model.recipe, request),
        "versions": {"manyview": __version__, **libraries},
        "seed": model.seed,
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


def write_tensors(tensors: Mapping[str, torch.Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    # Copies, because safetensors refuses tensors that share memory, as a shared encoder's do.
    copies = {key: one.to("cpu", memory_format=torch.contiguous_format, copy=True) for key, one in tensors.items()}
    path.write_bytes(serialise(copies, metadata))


def checked_version(record: dict[str, Any], origin: Path) -> dict[str, Any]:
    if (saved := record["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{origin}: was saved by a newer manyview (format {saved}, not {FORMAT_VERSION}). Upgrade to open it."
        )
    return record


def _read(folder: Path, name: str, parse: Callable[[Path], Any]) -> Any:
    with reading(folder / name, "part of a run", DAMAGED):
        return parse(_file(folder, name))


def read_config(folder: Path) -> dict[str, Any]:
    if not _file(folder, CONFIG).is_file():
        if (folder / CHECKPOINT).is_file():
            raise InputError(f"{folder}: its run has not finished. Run its command again with --resume.")
        raise InputError(f"{folder}: not a run, as it has no {CONFIG}. Give a folder made by `fit` or `save`.")
    return _read(folder, CONFIG, lambda file: checked_version(json.loads(file.read_text()), folder))


def load(folder: Path, device: str = "auto", layer: str | None = None) -> Model:
    config, target = read_config(folder), choose_device(device)
    weights, state = (_read(folder, name, load_file) for name in (WEIGHTS, STATE))
    log = _read(folder, METRICS, lambda file: list(map(json.loads, file.read_text().splitlines())))
    with reading(folder, "a run", DAMAGED):
        recipe = recipe_of(config)
        if layer is not None:
            if not hasattr(recipe.encoder, "layer"):
                raise InputError(f"{folder}: its {recipe.encoder_kind} encoder has no layers to choose. Name none.")
            recipe = recipe.changed({"encoder.layer": layer})
        arrays = {name: tensor.numpy() for name, tensor in under("views.", weights).items()}
        views = kind_module(recipe.kind).VIEWS.restore(config["views"], arrays)
        with seeded(0):
            encoders = recipe.build_encoders(views.shapes)
        nn.ModuleList(encoders).to(target).eval().load_state_dict(under("encoders.", weights))
        history = History(config["steps"], config["converged"], log)
        return Model(recipe, views, encoders, config["seed"], history, state, config["trained_on"], config["interface"])
