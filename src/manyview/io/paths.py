"""Telling files from data in memory."""

import os
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError
from manyview.io.endings import ARCHIVE_ENDINGS, ending_of


def as_paths(data: Any) -> list[Path] | None:
    """The existing files or folders that `data` names, or None if it is data in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    paths = [Path(os.path.expanduser(item)) for item in items]  # noqa: PTH111 - Path raises for a name such as ~$a.csv
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if ending_of(path) in ARCHIVE_ENDINGS and path.is_file():
            raise InputError(f"{path}: is an archive. Unpack it, and give the folder or the files that it holds.")
    return paths
