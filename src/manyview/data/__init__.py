"""One folder for each kind of data, which describes itself with a `Kind`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from manyview.core.errors import InputError
from manyview.core.samples import Samples
from manyview.core.settings import plugin, plugins
from manyview.data._kind import Evidence, Kind
from manyview.io.folders import stamps
from manyview.io.opening import parquet
from manyview.io.paths import as_paths

__all__ = [
    "Evidence",
    "Kind",
    "files_of",
    "kind_named",
    "kind_of",
    "parquet",
    "read",
    "stamps",
]


def kind_named(name: str) -> Kind:
    return plugin(__name__, name, "kind of data").KIND


def _kinds() -> list[Kind]:
    return list(map(kind_named, plugins(__name__)))


def files_of(data: Any) -> list[Path] | None:
    """The existing files or folders that `data` names, or None if it is data in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    is_text = bool(items) and isinstance(items[0], str)
    return None if is_text and any(kind.is_text_sample(data) for kind in _kinds()) else as_paths(data)


def kind_of(data: Any, settings: Collection[str] = (), method: str | None = None) -> str:
    """The kind of data that `data` holds. `settings` are the keys that the user has set."""
    for kind in _kinds():
        if method and method.lower() in kind.own_methods:
            return kind.name
    for kind in _kinds():
        if any(key.rpartition(".")[2] in kind.own_settings for key in settings):
            return kind.name
    paths = files_of(data)
    return max(_kinds(), key=lambda kind: kind.evidence(paths) if paths else kind.evidence_in_memory(data)).name


def read(
    kind: str, data: Any, settings: Any, schema: Any = None, device: str = "auto", verbose: bool = True
) -> Samples:
    """Read files, or take data in memory, as samples: for training, or to meet fitted views' `schema`.

    Any pretrained models that describe them run on the `device`, and show their progress if `verbose`.
    """
    from manyview.views.frozen import featurising_on

    reader = kind_named(kind)
    paths = None if reader.is_text_sample(data) else as_paths(data)
    if paths and not reader.takes(paths) and (other := kind_of(paths)) != kind:
        raise InputError(f"{paths[0]}: this model takes {kind}, and that would be read as {other}.")
    with featurising_on(device, verbose):
        samples = reader.read(paths or data, settings, schema)
    samples.id_column = getattr(settings, "id_column", None)
    first = next(
        iter(data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else [data]), None
    )
    if isinstance(first, pd.DataFrame) and len(first) == len(samples.listed_ids or samples.ids):
        samples.frame_index = first.index
    return samples
