"""The run folder's files, and replacing them all at once."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError, reading
from manyview.core.files import DRAFT_PREFIX, check_writable

FORMAT_VERSION = 2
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


def checked_version(record: dict[str, Any], origin: Path) -> dict[str, Any]:
    if (saved := record["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{origin}: was saved by a newer manyview (format {saved}, not {FORMAT_VERSION}). Upgrade to open it."
        )
    return record


def read_file(folder: Path, name: str, parse: Callable[[Path], Any]) -> Any:
    with reading(folder / name, "part of a run", DAMAGED):
        return parse(_file(folder, name))


def read_config(folder: Path) -> dict[str, Any]:
    if not _file(folder, CONFIG).is_file():
        if (folder / CHECKPOINT).is_file():
            raise InputError(f"{folder}: its run has not finished. Run its command again with --resume.")
        raise InputError(f"{folder}: not a run, as it has no {CONFIG}. Give a folder made by `fit` or `save`.")
    return read_file(folder, CONFIG, lambda file: checked_version(json.loads(file.read_text()), folder))
