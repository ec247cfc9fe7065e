"""Writing that leaves a whole result or nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manyview.core.errors import InputError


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
    with tempfile.TemporaryDirectory(prefix=".manyview-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_dir() and target.is_dir():
            # The folder itself stays: it may be a mount point or the working directory.
            for entry in draft.iterdir():
                entry.replace(target / entry.name)
        else:
            draft.replace(target)
