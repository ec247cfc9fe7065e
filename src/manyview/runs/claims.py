"""Holding a folder for one run, and what an earlier try at that run has left there."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manyview import recipes
from manyview.core.errors import InputError, note
from manyview.core.processes import agreed, by_leader, team
from manyview.core.samples import Samples
from manyview.data import kind_named
from manyview.nn.training.loop import History
from manyview.nn.training.trainer import Trainer
from manyview.runs import checkpoints, storing
from manyview.runs import folder as runs
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe


@dataclass
class Claim:
    """`request` is what was asked for, by dotted key. `earlier` is the record of a checkpoint or a finished run."""

    folder: Path
    request: dict[str, Any]
    earlier: dict[str, Any]
    overwrite: bool

    @property
    def is_finished(self) -> bool:
        return bool(self.earlier) and "history" not in self.earlier

    def check_request(self) -> None:
        before = self.earlier.get("request") or {}
        if self.earlier and not before:
            self._differs("holds a run that `save` wrote")
        if not self.earlier:
            return
        if self.earlier["format_version"] == 1 and before.get("data.neighbours") and not self.is_finished:
            # The common space is fitted again on resuming, and the checkpoint's projection belongs to the old one.
            self._differs("was begun by manyview 0.1, whose fusion was another, so it cannot be resumed")
            return
        before = {**_new_settings(self.earlier), **before}
        if self.earlier["format_version"] == 1:
            before |= {key: self.request.get(key) for key in self._changed_since_format_1(before)}
        for key in sorted((before.keys() | self.request.keys()) - {"samples", "fingerprint"}):
            if self.earlier and before.get(key) != self.request.get(key):
                self._differs(f"was begun with {key} = {before.get(key)}, and now it is {self.request.get(key)}")

    def _changed_since_format_1(self, before: dict[str, Any]) -> list[str]:
        """Return the keys in which the same command now makes another request than it did then."""
        keys = list(kind_named(self.earlier["kind"]).format_1)  # which `planned` sets, whatever is asked for
        if self.request.get("start", "").startswith(before.get("start", " ")):
            keys.append("start")  # a model's digest was shorter
        if self.request.get("training.steps_if_changed") == (before.get("training.steps") or None):
            keys += ["training.steps", "training.steps_if_changed"]  # the default for tables took these steps
        return keys

    def take(self, samples: Samples) -> None:
        """Only the same data may go on."""
        count, fingerprint = len(samples.ids), agreed(samples.fingerprint() if team.leads else "")
        self.request |= {"samples": count, "fingerprint": fingerprint}
        if self.earlier and (before := self.earlier["request"])["fingerprint"] != fingerprint:
            change = "their ids, labels or values differ" if before["samples"] == count else f"now there are {count:,}"
            self._differs(f"was begun on {before['samples']:,} samples, and {change}")

    def _differs(self, how: str) -> None:
        if not self.overwrite:
            raise InputError(
                f"{self.folder}: {how}. Give the same, choose another folder, or replace it with --overwrite."
            )
        note(f"{self.folder}: {how}, so it will be replaced.")
        self.earlier = {}

    def planned(self) -> Recipe | None:
        """The recipe of the run that is going on, with its length fixed."""
        if not self.earlier:
            return None
        recipe = storing.recipe_of(self.earlier)
        return recipe.changed(kind_named(recipe.kind).format_1) if self.earlier["format_version"] == 1 else recipe

    def watching(self, trainer: Trainer, recipe: Recipe) -> AbstractContextManager[checkpoints.Checkpoints]:
        history = History(**self.earlier["history"]) if self.earlier else None
        record = storing.record_of(recipe, trainer.schedule.seed, self.request)
        return checkpoints.Checkpoints(self.folder / runs.CHECKPOINT, trainer, record, history).watching()

    def model(self, device: str) -> Model:
        return by_leader(lambda: storing.load(self.folder, "cpu" if team.is_joined else device))

    def finish(self, model: Model) -> None:
        by_leader(lambda: storing.save(model, self.folder, overwrite=True, request=self.request))


def _new_settings(record: dict[str, Any]) -> dict[str, Any]:
    """The settings that have been added since a run was begun, at the defaults that it will go on with."""
    saved, now = recipes.flat(record["recipe"]), recipes.flat(storing.recipe_of(record).table())
    return json.loads(json.dumps({key: value for key, value in now.items() if key not in saved}))


@contextmanager
def claimed(
    folder: str | Path | None, recipe: Recipe, overwrite: bool, resume: bool, **options: Any
) -> Iterator[Claim | None]:
    """Only the leader touches the folder. `options` are what else decides the result, such as the seed."""
    if folder is None:
        if overwrite or resume:
            raise InputError("`resume` and `overwrite` are about a run folder. Name one as `out`.")
        yield None
        return
    folder = Path(folder).expanduser()
    request = json.loads(json.dumps({"method": recipe.method, **options, **recipes.flat(recipe.table())}))
    resume = resume or team.is_restarted
    with ExitStack() as stack:

        def earlier() -> dict[str, Any]:
            stack.enter_context(_held(folder, overwrite or resume))
            if resume and (folder / runs.CHECKPOINT).exists():
                return checkpoints.read_record(folder / runs.CHECKPOINT)
            return runs.read_config(folder) if resume and runs.is_run(folder) else {}

        claim = Claim(folder, request, by_leader(earlier), overwrite)
        claim.check_request()
        yield claim


@contextmanager
def _held(folder: Path, may_hold_run: bool) -> Iterator[None]:
    runs.check_free(folder, may_hold_run)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        runs.tidy(folder)
        try:
            yield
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
