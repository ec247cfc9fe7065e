"""A run folder while its run is going: locked, and holding one checkpoint to go on from."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from manyview import recipes
from manyview.core.errors import InputError, reading
from manyview.core.files import staged
from manyview.core.samples import Samples
from manyview.runs import folder as runs
from manyview.runs.model import Model, under
from manyview.runs.recipe import Recipe
from manyview.training.loop import History
from manyview.training.trainer import Trainer

LEAST_SECONDS = 30.0  # between checkpoints
COST_SHARE = 0.01  # of the time, at most
SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Checkpoints:
    """`request` is what was asked for, by dotted key. Only the same request on the same data may go on."""

    def __init__(self, folder: Path, request: Mapping[str, Any], overwrite: bool, resume: bool) -> None:
        self.folder, self.path, self.request = folder, folder / runs.CHECKPOINT, json.loads(json.dumps(request))
        self.saved: dict[str, Any] = {}
        self.data: str | None = None
        self.received: int | None = None
        if resume and self.path.exists():
            with reading(self.path, "a checkpoint"), safe_open(self.path, "pt") as file:
                self.saved = json.loads(file.metadata()["run"])
            runs.check_version(self.saved, self.path)
            self.check_request(self.saved["request"])
        self.earlier = runs.read_config(folder) if runs.is_run(folder) and not (overwrite or self.saved) else None
        if self.earlier:
            self.check_request(self.earlier.get("request") or {})

    def check_request(self, earlier: Mapping[str, Any]) -> None:
        for key in sorted(earlier.keys() | self.request.keys()):
            if earlier.get(key) != self.request.get(key):
                raise InputError(
                    f"{self.folder}: was begun with {key} = {earlier.get(key)}, and now it is {self.request.get(key)}. "
                    "Give the same options, or choose another folder."
                )

    def is_finished(self, samples: Samples) -> bool:
        """Whether the folder holds this very run, whole."""
        if self.earlier and self.earlier["trained_on"] not in map(samples.digest, _trained_rows(samples)):
            raise InputError(f"{self.folder}: holds a finished run on other samples. Choose another folder.")
        return bool(self.earlier)

    def finish(self, model: Model) -> None:
        runs.save(model, self.folder, overwrite=True, request=self.request)

    def planned(self, samples: Samples) -> Recipe | None:
        """The recipe of the run that is going on, with its length fixed."""
        self.samples = samples
        if not self.saved:
            return None
        if (count := self.saved["samples"]) != len(samples.ids) or self.saved["data"] != self._data():
            change = (
                "their ids, labels or values differ"
                if count == len(samples.ids)
                else f"now there are {len(samples.ids):,}"
            )
            raise InputError(f"{self.folder}: was begun on {count:,} samples, and {change}. Give the same data.")
        return Recipe.from_table(self.saved["kind"], self.saved["method"], self.saved["recipe"])

    def _data(self) -> str:
        self.data = self.data or self.samples.fingerprint()
        return self.data

    @contextmanager
    def watching(self, trainer: Trainer, recipe: Recipe) -> Iterator[History | None]:
        """Restore the trainer, and yield its history so far. Meanwhile Ctrl-C and SIGTERM wait for the step to end."""
        self.trainer, self.recipe, self.due = trainer, recipe, time.perf_counter() + LEAST_SECONDS
        if self.saved:
            with reading(self.path, "a checkpoint"):
                tensors = load_file(self.path)
                nn.ModuleList(trainer.encoders).load_state_dict(under("encoders.", tensors))
                trainer.load_state_dict(under("training.", tensors))
        with ExitStack() as stack:
            for number in SIGNALS if threading.current_thread() is threading.main_thread() else ():
                stack.callback(signal.signal, number, signal.signal(number, self._receive))
            yield History(**self.saved["history"]) if self.saved else None

    def _receive(self, number: int, frame: Any) -> None:
        if self.received:  # a second one does not wait
            raise KeyboardInterrupt
        self.received = number

    def after_step(self, history: History) -> None:
        # Only just after the vital signs, so that a collapsed model never replaces a sound one.
        checked = history.log[-1]["step"] == history.steps
        if self.received or (checked and time.perf_counter() >= self.due):
            self.save(history)
        if self.received:
            print(f"Stopped after step {history.steps:,}. Add --resume to go on.", file=sys.stderr)
            sys.exit(128 + self.received)

    def save(self, history: History) -> None:
        tensors = nn.ModuleList(self.trainer.encoders).state_dict(prefix="encoders.")
        tensors |= self.trainer.state_dict(prefix="training.")
        record = {
            "format_version": runs.FORMAT_VERSION,
            "request": self.request,
            "samples": len(self.samples.ids),
            "data": self._data(),
            "kind": self.recipe.kind,
            "method": self.recipe.method,
            "recipe": self.recipe.table(),
            "history": asdict(history),
        }
        started = time.perf_counter()
        if all(tensor.isfinite().all() for tensor in tensors.values()):
            with staged(self.path) as draft:
                runs.write_tensors(tensors, draft, {"run": json.dumps(record)})
        self.due = time.perf_counter() + max(LEAST_SECONDS, (time.perf_counter() - started) / COST_SHARE)


def _trained_rows(samples: Samples) -> list[Any]:
    """Those that a fit or a fine-tuning may have used."""
    rows = np.arange(len(samples.ids))
    return [rows, samples.taught(), rows if samples.held_out is None else rows[~samples.held_out]]


def request_of(recipe: Recipe, **options: Any) -> dict[str, Any]:
    return {"method": recipe.method, **options, **recipes.flat(recipe.table())}


@contextmanager
def claimed(folder: Path, request: Mapping[str, Any], overwrite: bool, resume: bool) -> Iterator[Checkpoints]:
    """Hold the folder for one run."""
    runs.check_free(folder, overwrite or resume)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        runs.tidy(folder)
        try:
            yield Checkpoints(folder, request, overwrite, resume)
        finally:
            if is_new:
                with suppress(OSError):  # it has content
                    folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system lifts the lock when the process ends, however it ends."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{folder}: another run is going on there. Wait for it, or choose another folder."
            ) from None
        except OSError:  # some network file systems have no locks
            pass
        yield
    finally:
        os.close(handle)
