"""A run's one checkpoint: what it holds, when it is saved, and what may go on from it."""

import json
import signal
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from manyview.core.errors import InputError, reading
from manyview.core.files import FATAL_SIGNALS, handling, staged, tensor_metadata
from manyview.core.processes import by_leader, copy_from_leader, from_each, team
from manyview.core.tensor_files import read_tensors, write_tensors
from manyview.nn.training.loop import History
from manyview.nn.training.trainer import Trainer
from manyview.runs import folder as runs

LEAST_SECONDS = 30.0  # between checkpoints
COST_SHARE = 0.01  # of the time, at most
IMPATIENT_SECONDS = 5.0  # after which a second signal does not wait; fingers and torchrun repeat the first sooner


def read_record(path: Path) -> dict[str, Any]:
    with _reading(path):
        return runs.checked_version(json.loads(tensor_metadata(path)["run"]), path)


def _reading(path: Path) -> Any:
    return reading(path, "a checkpoint", "To start again, pass --overwrite without --resume.")


def _stop_for(received: int) -> None:
    if received:
        raise KeyboardInterrupt if received == signal.SIGINT else SystemExit(128 + received)


@dataclass
class Checkpoints:
    path: Path
    trainer: Trainer
    record: Mapping[str, Any]  # what the run is, as `run.json` will say
    history: History | None
    due: float = 0
    received: int = 0  # a signal
    received_at: float = 0
    started_infinite: Collection[str] = ()  # tensors such as masks

    def _state(self) -> dict[str, Tensor]:
        """The trainer's own tensors, and not copies."""
        weights = nn.ModuleList(self.trainer.encoders).state_dict(prefix="encoders.")
        return weights | self.trainer.state_dict(prefix="training.")

    def _restore(self) -> None:
        with _reading(self.path):
            saved, state = read_tensors(self.path), self._state()
        for name in saved | state:
            if name not in saved or name not in state or saved[name].numel() != state[name].numel():
                raise InputError(
                    f"{self.path}: cannot be resumed, as {name} is not as the run built it. "
                    "A term must give each buffer its final shape at the start."
                )
            state[name].copy_(saved[name].view(state[name].shape))

    @contextmanager
    def watching(self) -> Iterator["Checkpoints"]:
        """Restore the trainer if there is a history. Meanwhile Ctrl-C, SIGTERM and SIGHUP wait for the next save."""
        self.started_infinite = [name for name, tensor in self._state().items() if tensor.isinf().any()]
        if self.history:
            by_leader(self._restore)
            if team.leads:
                print(f"Going on from step {self.history.steps:,}.", file=sys.stderr)
        copy_from_leader(self._state().values())
        self.due = time.perf_counter() + LEAST_SECONDS
        fatal = [number for number in FATAL_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
        with handling([signal.SIGINT, *fatal], self._receive):
            yield self
        _stop_for(self.received)

    def _receive(self, number: int, frame: Any) -> None:
        if not self.received:
            self.received, self.received_at = number, time.perf_counter()
        elif time.perf_counter() - self.received_at > IMPATIENT_SECONDS:
            raise KeyboardInterrupt

    def is_due(self) -> bool:
        return any(from_each(bool(self.received) or (team.leads and time.perf_counter() >= self.due)))

    def save(self, history: History) -> None:
        """And then stop, if any process was told to."""
        started = time.perf_counter()
        by_leader(lambda: self._write(history))
        self.due = time.perf_counter() + max(LEAST_SECONDS, (time.perf_counter() - started) / COST_SHARE)
        if received := max(from_each(self.received)):
            if team.leads:
                print(f"Stopped after step {history.steps:,}. Add --resume (resume=True) to go on.", file=sys.stderr)
            _stop_for(received)

    def _write(self, history: History) -> None:
        tensors = self._state()
        for name, tensor in tensors.items():
            if (tensor.isnan() if name in self.started_infinite else ~tensor.isfinite()).any():
                raise InputError(
                    f"Training diverged by step {history.steps}: {name} is not finite. Lower training.rate."
                )
        with staged(self.path) as draft:
            write_tensors(tensors, draft, run=json.dumps({**self.record, "history": asdict(history)}))
