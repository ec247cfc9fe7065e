"""Writing that leaves a whole result or nothing, and the user's cache."""

import errno
import hashlib
import json
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from manyview.core.errors import InputError

DRAFT_PREFIX = ".manyview-"
# These end Python without running its `finally` blocks. Windows has no SIGHUP.
FATAL_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_drafts: set[Path] = set()


def real_path(path: str | Path) -> Path:
    """With `~` and links resolved. pathlib raises RuntimeError for a looping link, or a name such as `~$a.csv`."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def check_writable(target: Path) -> None:
    """Fail now, not after the work, if nothing can be created at `target`."""
    try:
        with suppress(FileNotFoundError):
            target.stat()  # fails for a looping link, or a name that is too long
        parent = next(folder for folder in real_path(target).parents if folder.exists())
        tempfile.TemporaryFile(dir=parent).close()
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror}. Choose another place.") from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at, then move it to `target`."""
    destination = real_path(target)
    scratch = destination.with_name(DRAFT_PREFIX + secrets.token_hex(8))
    with handling([number for number in FATAL_SIGNALS if signal.getsignal(number) == signal.SIG_DFL], _drop_drafts):
        _drafts.add(scratch)
        try:
            scratch.mkdir(0o700, parents=True)
            yield (draft := scratch / (target.name or destination.name))
            replace_file(draft, destination)
        except OSError as error:
            shown = destination.parent if destination.name.startswith(".") else destination
            cause = f"{error.strerror or error}. Nothing that was there has changed"
            raise OSError(error.errno, cause, str(shown)) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            _drafts.discard(scratch)


def replace_file(new: Path, old: Path) -> None:
    """Move `new` to `old`. A file that was there passes on its permissions, and its owner and group if it can."""
    if old.is_file():
        for user, group in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError, AttributeError):  # only root may give a file away, and Windows has no owners
                os.chown(new, user, group)
        with suppress(OSError):  # some file systems have no permissions
            shutil.copymode(old, new)
    new.replace(old)


@contextmanager
def handling(signals: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Let `handler` take these signals meanwhile. Python allows that only in the main thread."""
    with ExitStack() as stack:
        for number in signals if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _drop_drafts(number: int, frame: Any) -> None:
    """Remove the unfinished files, and then let the signal end the process as it would have."""
    for scratch in list(_drafts):
        shutil.rmtree(scratch, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the first process of a container is not ended by a signal that it does not handle


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drafts.clear)  # a worker that is stopped must leave its parent's drafts alone


def cache_folder(name: str) -> Path:
    """A folder in the user's cache, or among the temporary files if that is read-only, full or damaged."""
    cache = real_path(os.environ.get("MANYVIEW_CACHE") or user_cache_path("manyview"))
    try:
        return _usable(cache / name)
    except OSError as error:
        with suppress(OSError):
            return _usable(_private_temporary_folder() / name)
        raise InputError(
            f"{cache}: the cache cannot be written: {error.strerror}. Set MANYVIEW_CACHE to a folder that can."
        ) from error


def _usable(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)  # what it holds comes from the user's data
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(bytes(4096))  # a full disk still takes an empty file
    return folder


def _private_temporary_folder() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else 0
    (folder := Path(tempfile.gettempdir(), f"manyview-cache-{user}")).mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid != user:
        raise PermissionError(errno.EACCES, "It belongs to another user", str(folder))
    return folder


def tensor_metadata(path: Path) -> dict[str, str]:
    """The text in a safetensors file's header, read without importing torch."""
    with path.open("rb") as file:
        length = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
        return json.loads(file.read(length))["__metadata__"]


def digest(*parts: object) -> str:
    """A short name for plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
