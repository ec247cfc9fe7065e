"""Which kind of data a path or an object holds, told without importing any reader."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, note
from manyview.data._endings import (
    IMAGE_ENDINGS,
    MOLECULE_ENDINGS,
    PACKED_IMAGES,
    SHEET_ENDINGS,
    TABLE_ENDINGS,
    VIDEO_ENDINGS,
    ending_of,
)
from manyview.data._folders import ending, walk
from manyview.data._smiles import HEAD_LINES, SMILES, file_has_smiles, look_like_smiles, table_has_smiles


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


def kind_of(data: Any, settings: Iterable[str] = ()) -> str:
    """The kind of data that `data` holds. `settings` are the keys that the user has set."""
    if any(key.endswith("smiles_column") for key in settings) or _holds_graphs(data):
        return "graphs"
    if paths := as_paths(data):
        kinds = kinds_of_files(paths)
        if kinds == ("scenes",):
            raise InputError(
                f"{paths[0]}: boxes are learned by `finetune --task detect`. First `fit` on the pictures' folder."
            )
        if len(kinds) > 1 and "video" in kinds and _mostly_clips(paths):
            return "video"
        return "graphs" if kinds == ("tables", "graphs") and file_has_smiles(paths[0]) else kinds[0]
    if isinstance(getattr(data, "mod", data), Mapping):
        return "tables"
    first = data[0] if isinstance(data, Sequence) and len(data) else None
    if len(getattr(first, "shape", ())) in (1, 2) or len(getattr(data, "shape", (0, 0, 0))) <= 2:
        return "tables"
    return "images"


def kinds_of_files(paths: list[Path]) -> tuple[str, ...]:
    """The kinds that their names allow."""
    if any(path.suffix.lower() in VIDEO_ENDINGS for path in paths):
        return ("video",)
    if any(path.is_dir() for path in paths):
        return ("images", "video", "scenes")
    if any(path.suffix.lower() in IMAGE_ENDINGS or PACKED_IMAGES.fullmatch(path.name) for path in paths):
        return ("images", "scenes")
    if paths[0].suffix.lower() == ".json":
        return ("scenes",)
    if any(ending_of(path) in MOLECULE_ENDINGS for path in paths):
        return ("graphs",)
    return ("tables", "graphs") if len(paths) == 1 and ending_of(paths[0]) in SHEET_ENDINGS else ("tables",)


def _mostly_clips(paths: list[Path]) -> bool:
    """Clips often have a thumbnail each, and a phone's photos have some clips among them."""
    endings = Counter(ending(file) for path in paths if path.is_dir() for file in walk(str(path)))
    clips, images = (sum(endings[name] for name in known) for known in (VIDEO_ENDINGS, IMAGE_ENDINGS))
    if clips and images:
        used = "clips" if clips >= images else "images"
        note(f"{paths[0]}: has {clips:,} clips and {images:,} images, and only the {used} are used.")
    return clips >= max(1, images)


def _holds_graphs(data: Any) -> bool:
    """Whether data in memory is SMILES, RDKit's molecules or PyTorch Geometric's graphs."""
    if isinstance(data, pd.DataFrame):
        return table_has_smiles(data.head(HEAD_LINES).to_csv(index=False).splitlines())
    if (
        isinstance(data, Mapping | str | os.PathLike)
        or not hasattr(data, "__getitem__")
        or len(getattr(data, "shape", ())) > 1
    ):
        return False
    items = list(islice(data, HEAD_LINES if isinstance(data, Sequence | pd.Series | np.ndarray) else 0)) or _first(data)
    if any(hasattr(item, "GetNumAtoms") or hasattr(type(item), "edge_index") for item in items):
        return True
    return look_like_smiles(items) and not all(os.path.exists(str(item)) for item in items)  # noqa: PTH110 - long names


def _first(data: Any) -> list[Any]:
    try:
        return [data[0]]
    except (LookupError, TypeError):
        return []


def names_files(data: Any) -> bool:
    """Whether it is one path or several, where text could also be SMILES."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    if not isinstance(first, str):
        return isinstance(first, os.PathLike)
    if ending_of(Path(first)) in MOLECULE_ENDINGS | TABLE_ENDINGS:
        return True
    return not SMILES.fullmatch(first) and (first is data or os.path.exists(first))  # noqa: PTH110 - long names
