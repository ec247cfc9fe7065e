"""One folder for each kind of data. Each defines `Settings`, `VIEWS`, `DEFAULT_METHOD` and `read`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from manyview.core.contracts import Samples
from manyview.core.errors import InputError
from manyview.core.settings import plugin
from manyview.data._endings import IMAGE_ENDINGS, PACKED_IMAGES


def kind_module(kind: str) -> ModuleType:
    return plugin(__name__, kind, "kind of data")


def as_paths(data: Any) -> list[Path] | None:
    """The existing files or folders that `data` names, or None if it is data in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    paths = [Path(item).expanduser() for item in items]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    return paths


def as_labels(values: Iterable[Any]) -> np.ndarray:
    """Labels as text, with None for a missing one."""
    from manyview.data.tables.inputs.table import as_labels

    return as_labels(values)


def read_labels(path: Path, ids: Sequence[Any], label_column: str | None) -> np.ndarray:
    """Each sample's label from a table, or None where it has none."""
    from manyview.data.tables.inputs.label_files import labels_from_file

    as_paths(path)
    return labels_from_file(path, ids, label_column)


def kind_of(data: Any) -> str:
    """The kind of data that `data` holds."""
    if paths := as_paths(data):
        return "images" if any(map(_is_folder_or_image, paths)) else "tables"
    if isinstance(getattr(data, "mod", data), Mapping):
        return "tables"
    first = data[0] if isinstance(data, Sequence) and len(data) else None
    if len(getattr(first, "shape", ())) in (1, 2) or len(getattr(data, "shape", (0, 0, 0))) <= 2:
        return "tables"
    return "images"


def _is_folder_or_image(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in IMAGE_ENDINGS or bool(PACKED_IMAGES.fullmatch(path.name))


def read(kind: str, data: Any, settings: Any, schema: Any = None) -> Samples:
    """Read files, or take data in memory, as samples: for training, or to meet fitted views' `schema`."""
    paths = as_paths(data)
    if paths and kind_of(paths) != kind:
        raise InputError(f"{paths[0]}: this model takes {kind}, and that would be read as {kind_of(paths)}.")
    return kind_module(kind).read(paths or data, settings, schema)
