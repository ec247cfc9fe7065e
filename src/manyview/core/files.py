"""Writing that leaves a whole result or nothing, and the user's cache."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from manyview.core.errors import InputError

DRAFT_PREFIX = ".manyview-"


def check_writable(target: Path) -> None:
    """Fail now, not after the work, if nothing can be created at `target`."""
    parent = next(folder for folder in target.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=parent).close()
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror}. Choose another place.") from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at, then move it to `target`."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        try:
            yield draft
        except OSError as error:
            shown = target.parent if target.name.startswith(".") else target
            cause = f"{error.strerror or error}. Nothing that was there has changed"
            raise OSError(error.errno, cause, str(shown)) from error
        draft.replace(target)


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("MANYVIEW_CACHE") or user_cache_path("manyview")).expanduser() / name
    folder.mkdir(0o700, parents=True, exist_ok=True)  # what it holds comes from the user's data
    return folder


def digest(*parts: object) -> str:
    """A short name for plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
