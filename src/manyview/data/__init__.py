"""One folder for each kind of data. Each defines `Settings`, `VIEWS`, `DEFAULT_METHOD` and `read`.

It may also define `PLAIN`, the settings of the plain baseline, and `AFTER_READING`, the settings that `read` ignores.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from manyview.core.errors import InputError
from manyview.core.samples import Samples
from manyview.core.settings import plugin
from manyview.data._folders import stamps
from manyview.data._sniffing import as_paths, kind_of, kinds_of_files, names_files

__all__ = ["as_labels", "as_paths", "kind_module", "kind_of", "names_files", "read", "read_labels", "stamps"]


def kind_module(kind: str) -> ModuleType:
    return plugin(__name__, kind, "kind of data")


def as_labels(values: Iterable[Any]) -> np.ndarray:
    """Labels as text, with None for a missing one."""
    from manyview.data.tables.inputs.table import as_labels

    return as_labels(values)


def read_labels(
    path: Path, ids: Sequence[Any], label_column: str | None, aliases: Iterable[Sequence[str]] = ()
) -> np.ndarray:
    """Each sample's label from a table, or None where it has none."""
    from manyview.data.tables.inputs.label_files import labels_from_file

    as_paths(path)
    return labels_from_file(path, ids, label_column, aliases)


def read(kind: str, data: Any, settings: Any, schema: Any = None) -> Samples:
    """Read files, or take data in memory, as samples: for training, or to meet fitted views' `schema`."""
    paths = None if kind == "graphs" and not names_files(data) else as_paths(data)
    if paths and kind not in (kinds := kinds_of_files(paths[:1] if kind == "graphs" else paths)):
        raise InputError(f"{paths[0]}: this model takes {kind}, and that would be read as {kinds[0]}.")
    return kind_module(kind).read(paths or data, settings, schema)
