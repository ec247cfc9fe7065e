"""The run folder's files, and replacing them all at once."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError, reading
from manyview.core.files import DRAFT_PREFIX, check_writable, digest, replace_file, tensor_metadata

FORMAT_VERSION = 2
CONFIG, WEIGHTS, STATE, METRICS = "run.json", "weights.safetensors", "state.safetensors", "metrics.jsonl"
CHECKPOINT = "checkpoint.safetensors"
VIEWS_DIGEST_LENGTH = 8  # the characters that format 2 added to a model's digest
# A new run's files arrive here in one rename, and count from then on. They are then moved up one by one.
INCOMING = ".incoming"
DAMAGED = "The run is damaged: copy it again from where it was made, or fit it anew."


def _file(folder: Path, name: str) -> Path:
    return path if (path := folder / INCOMING / name).exists() else folder / name


def is_run(folder: Path) -> bool:
    return _file(folder, CONFIG).is_file() and _file(folder, WEIGHTS).is_file()


def is_part_of_run(path: Path) -> bool:
    """Whether a finished or unfinished run keeps one of its files under this name."""
    is_own_name = path.name.lower() in (CONFIG, WEIGHTS, STATE, METRICS, CHECKPOINT)
    return is_own_name and any(_file(path.parent, name).is_file() for name in (CONFIG, CHECKPOINT))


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
            replace_file(file, folder / file.name)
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


def read_log(folder: Path) -> list[dict[str, float]]:
    return read_file(folder, METRICS, lambda file: list(map(json.loads, file.read_text().splitlines())))


def checksums(folder: Path) -> dict[str, str]:
    """Of the files beside run.json. Those of tensors come from their headers, which `read_tensors` verifies."""
    found = {name: read_file(folder, name, lambda file: tensor_metadata(file)["checksum"]) for name in (WEIGHTS, STATE)}
    return found | {METRICS: digest(read_log(folder))}


def check_one_run(folder: Path, belongs: dict[str, bool]) -> None:
    """Name the files that run.json does not describe. If it describes none of them, it is itself the stranger."""
    if strangers := [name for name, is_own in belongs.items() if not is_own]:
        name = CONFIG if len(strangers) == len(belongs) else strangers[0]
        other = "the other files" if name == CONFIG else CONFIG
        raise InputError(f"{folder / name}: does not match {other}, so one of them comes from another run. {DAMAGED}")


def check_checksums(folder: Path, config: dict[str, Any]) -> None:
    with reading(folder / CONFIG, "part of a run", DAMAGED):
        check_one_run(folder, {name: config["checksums"][name] == found for name, found in checksums(folder).items()})


def read_config(folder: Path) -> dict[str, Any]:
    if not _file(folder, CONFIG).is_file():
        if (folder / CHECKPOINT).is_file():
            raise InputError(f"{folder}: its run has not finished. Run its command again with --resume.")
        raise InputError(f"{folder}: not a run, as it has no {CONFIG}. Give a folder made by `fit` or `save`.")
    return read_file(folder, CONFIG, lambda file: checked_version(json.loads(file.read_text()), folder))
