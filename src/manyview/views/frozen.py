"""Running a pretrained model over many cells: where its weights come from, the cache, and progress."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import torch

from manyview.core.errors import InputError, is_out_of_memory, or_cause
from manyview.core.hardware import choose_device, choose_dtype
from manyview.core.parallel import in_chunks
from manyview.core.processes import team
from manyview.core.randomness import seeded
from manyview.io.folders import stamps
from manyview.views import cache

FEATURES_VERSION = 1  # raise it when decoding or pooling changes, so that cached features are made anew
SECONDS_BETWEEN_LINES = 15
_device, _is_verbose = ContextVar("device", default="auto"), ContextVar("is_verbose", default=True)


class Loaded(NamedTuple):
    """A model that is ready for use, with the fields of `Weights` that identify it."""

    model: Any
    checksum: str
    revision: str
    width: int


Loader = Callable[[str, str, torch.device], Loaded]  # from a model's name or folder, a revision or "", and a device
_in_memory: dict[Loader, tuple[Any, Loaded]] = {}


def downloaded_revision(repository: str, file: str) -> str:
    """Return the commit at which a repository of the Hugging Face Hub last gave this file, or "" if it never did."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, file)
    return Path(path).parent.name if isinstance(path, str) else ""


@contextmanager
def featurising_on(device: str, verbose: bool = True) -> Iterator[None]:
    """Have pretrained models run on this device while data is read, and show their progress if `verbose`."""
    tokens = _device.set(device), _is_verbose.set(verbose)
    try:
        yield
    finally:
        _device.reset(tokens[0])
        _is_verbose.reset(tokens[1])


class Weights(msgspec.Struct):
    """A pretrained model, as a run names it. The run does not hold its weights.

    Attributes:
        name: On the Hugging Face Hub, or a folder.
        checksum: Of the weights that the run was fitted with, and of how the model prepares its input.
        revision: Their commit on the Hub, so that the run outlasts a change there. A folder has none.
        width: Of the model's features.
    """

    name: str
    checksum: str = ""
    revision: str = ""
    width: int = 0

    @classmethod
    def named(cls, name: str, loader: Loader) -> Self:
        """Identify a model. One that was used before is not loaded, as the cache may hold all that is asked of it."""
        self = cls(str(Path(name).expanduser().absolute()) if Path(name).expanduser().is_dir() else name)
        if known := cache.look_up([self._alias()]).get(self._alias()):
            self.checksum, self.revision, self.width = msgspec.json.decode(known)
        else:
            _, self.checksum, self.revision, self.width = self._load(loader)
        return self

    def model(self, loader: Loader) -> Any:
        """Return the model.

        Raises:
            InputError: If it cannot be loaded, or has other weights than the run was fitted with.
        """
        loaded = self._load(loader)
        if loaded.checksum != self.checksum:
            raise InputError(
                f"The weights of {self.name} are not those that were used before, so samples would get other "
                "embeddings. Fit again, or set MANYVIEW_WEIGHTS to a folder that holds the earlier ones."
            )
        return loaded.model

    def key(self, featuriser: str) -> str:
        """Return all that decides a cell's features beside its content."""
        precision = choose_dtype("auto", choose_device(_device.get()))
        return ascii([FEATURES_VERSION, featuriser, self._alias(), self.checksum, self.revision, str(precision)])

    def _source(self) -> str:
        folder = os.environ.get("MANYVIEW_WEIGHTS")
        own = Path(folder or ".", Path(self.name).name).expanduser()
        return str(own.absolute()) if folder and own.is_dir() else self.name

    def _alias(self) -> bytes:
        source = self._source()
        return cache.key_of("weights", ascii([source, stamps([Path(source)] * Path(source).is_dir())]).encode())

    def _load(self, loader: Loader) -> Loaded:
        device, source = choose_device(_device.get()), self._source()
        revision = "" if Path(source).is_dir() else self.revision
        try:
            loaded = _loaded(loader, source, revision, device, self._alias())
        except Exception as error:  # hubs and loaders raise errors of every type
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            raise InputError(
                f"The model {self.name} cannot be loaded: {cause}. Check its name, and connect to huggingface.co "
                f"for the first use. Or download it elsewhere to FOLDER/{Path(self.name).name}, and set "
                "MANYVIEW_WEIGHTS=FOLDER."
            ) from error
        if loaded[1:] != (self.checksum, self.revision, self.width):  # and so not at every batch
            cache.keep({self._alias(): msgspec.json.encode(loaded[1:])})
        return loaded


def _loaded(loader: Loader, source: str, revision: str, device: torch.device, alias: bytes) -> Loaded:
    """Keep one model of each loader in memory. The `alias` changes when a folder's files do."""
    key, loaded = _in_memory.get(loader, (None, None))
    if not loaded or key != (alias, device) or revision not in ("", loaded.revision):
        with seeded(0):  # building a network draws random numbers
            loaded = loader(source, revision, device)
        _in_memory[loader] = (alias, device), loaded
    return loaded


def described(
    cells: Sequence[str],
    model: str,
    content: Callable[[str], bytes],
    describe: Callable[[list[str]], Sequence[np.ndarray | str]],
    at_once: int,
    title: str,
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the features of each distinct cell that is not empty, and the cause for each that has none.

    Args:
        cells: Paths or texts.
        model: All that decides the features beside a cell's content.
        content: Gives the bytes that a cell stands for.
        describe: Gives each of some cells' features, or the cause of its having none.
        at_once: How many cells are described together. Each such batch is stored as soon as it is done.
        title: For the progress line.
    """
    distinct = list(filter(None, dict.fromkeys(cells)))

    def batch(numbers: range) -> dict[str, np.ndarray | str]:
        keys = {distinct[n]: or_cause(lambda cell: cache.key_of(model, content(cell)), distinct[n]) for n in numbers}
        readable = {key: cell for cell, key in keys.items() if isinstance(key, bytes)}
        found: dict[Any, Any] = {key: np.frombuffer(own, "<f4") for key, own in cache.look_up(list(readable)).items()}
        if new := [key for key in readable if key not in found]:
            found |= zip(new, describe([readable[key] for key in new]), strict=True)
            cache.keep({key: found[key].astype("<f4").tobytes() for key in new if not isinstance(found[key], str)})
        return {cell: found.get(key, key) for cell, key in keys.items()}

    features, failures = dict[str, np.ndarray](), dict[str, str]()
    for results in _with_progress(in_chunks(batch, len(distinct), at_once, "none"), len(distinct), title):
        features |= {cell: result for cell, result in results.items() if not isinstance(result, str)}
        failures |= {cell: result for cell, result in results.items() if isinstance(result, str)}
    return features, failures


def stacked(cells: Sequence[str], features: dict[str, np.ndarray], width: int) -> np.ndarray:
    """Return a row for each cell, of NaN where it has no features."""
    lacking = np.full(width, np.nan, np.float32)
    return np.array([features.get(cell, lacking) for cell in cells], np.float32).reshape(len(cells), width)


def _with_progress[Batch: dict](batches: Iterable[Batch], total: int, title: str) -> Iterator[Batch]:
    """Show a bar on a terminal, and a line now and then in a log file."""
    from rich.console import Console
    from rich.progress import Progress

    console, done, last_line = Console(stderr=True), 0, time.perf_counter()
    is_shown = team.leads and _is_verbose.get()
    is_live = is_shown and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not is_live) as bar:
        task = bar.add_task("Describing samples", total=total)
        for batch in batches:
            bar.update(task, completed=(done := done + len(batch)))
            if is_shown and not is_live and time.perf_counter() - last_line > SECONDS_BETWEEN_LINES:
                print(f"{title}: described {done:,} of {total:,}", file=sys.stderr)
                last_line = time.perf_counter()
            yield batch
