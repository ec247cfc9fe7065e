"""A folder of images or clips as one view, with the labels and the split that its layout gives."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, or_cause
from manyview.core.samples import Samples
from manyview.data.images.published import validation_labels
from manyview.data.images.reading import images_in_memory
from manyview.data.video import split_files
from manyview.io.endings import IMAGE_ENDINGS, VIDEO_ENDINGS
from manyview.io.folders import ending, find_files, folder_labels, folder_split
from manyview.io.tables.schema import Schema
from manyview.views.featuriser import RawView
from manyview.views.images.decoding import decode_picture
from manyview.views.images.folders import images_in

FILE_COLUMN = "file"
FOLDER_LABELS, FOLDER_SPLIT = "class folder", "part of the folder"  # the view's annotations
TRAINING, TEST, LISTED_TEST = "training", "test", "listed test"


def are_one_view(paths: Sequence[Any], split: int) -> bool:
    """Return whether the paths are files of images or clips, or one folder of clips with the lists that split it."""
    if not all(isinstance(path, Path) for path in paths):
        return False
    rest = [path for path in paths if not split_files.lists_in(path, split)] if len(paths) > 1 else paths
    if len(rest) == 1 and rest[0].is_dir():
        return len(paths) == 1 or all(path.is_dir() or split_files.is_list(path) for path in paths)
    return bool(rest) and all(ending(path.name) in IMAGE_ENDINGS | VIDEO_ENDINGS for path in rest)


def folder_view(paths: Sequence[Path], name: str | None, split: int, fitted: Schema | None) -> RawView:
    """Return the view that lists these files, or those in this folder.

    Args:
        paths: One folder or some files, and any of UCF-101's or HMDB-51's lists.
        name: The view's. By default it is the folder's.
        split: Which of those sets' three splits to follow.
        fitted: How a run read its training data.

    Raises:
        InputError: If there are no images or clips, or if the run has no such view.
    """
    lists = {path: split_files.lists_in(path, split) if len(paths) > 1 else [] for path in paths}
    sources = [path for path in paths if not lists[path]]
    files, first = find_files(sources, _media_in), sources[0]
    if any(lists.values()):
        tested, missing = split_files.listed(list(chain.from_iterable(lists.values())), list(files))
        files = {id_: file for id_, file in files.items() if id_ in tested}
        parts = [LISTED_TEST if tested[id_] else TRAINING for id_ in files]
        if missing:
            note(f"{first}: {len(missing):,} listed clip(s) are not found once in it: {examples(missing, 20)}.")
    else:
        held_out = folder_split(list(files))
        parts = np.where(False if held_out is None else held_out, TEST, [TRAINING] * len(files)).tolist()
    published = validation_labels(first)
    labels = [published.get(Path(id_).stem) for id_ in files] if published else []
    annotations = {FOLDER_LABELS: labels if any(labels) else folder_labels(list(files)), FOLDER_SPLIT: parts}
    name = name or (first if first.is_dir() else first.parent).resolve().name or "files"
    return RawView(
        _known_as(name, first, fitted), str(first if len(sources) == 1 else first.parent),
        np.array(list(files.values()), object)[:, None], pd.Index(list(files), dtype=object), pd.Index([FILE_COLUMN]),
        annotations=pd.DataFrame(annotations), is_folder=True,
    )  # fmt: skip


@contextmanager
def as_files(data: Any, fitted: Schema | None) -> Iterator[Any]:
    """Yield the data as it is, or for a run on one folder of images, any that are in memory as a view of files.

    Raises:
        InputError: If such an image cannot be used.
    """
    takes_images = fitted and fitted.folder_views == list(fitted.as_given().columns) and len(fitted.folder_views) == 1
    is_other = isinstance(data, Mapping) or (
        isinstance(data, list) and any(isinstance(own, Path | RawView) for own in data)
    )
    if not fitted or not takes_images or is_other or fitted.types_of(name := fitted.folder_views[0]) != ["image"]:
        yield data
        return
    with TemporaryDirectory() as folder:
        files = []
        for number, image in enumerate(images_in_memory(data)):
            if isinstance(found := or_cause(partial(decode_picture, least_side=0), image), str):
                raise InputError(f"Image {number}: {found}.")
            files.append([file := f"{folder}/{number}.bmp"])  # the cache and the backbone both work on files
            found[0].save(file)
        yield [RawView(name, "The images", np.array(files, object), None, pd.Index([FILE_COLUMN]))]


def keep_split(samples: Samples, parts: np.ndarray) -> None:
    """Mark the samples that a folder keeps for testing, given each one's `FOLDER_SPLIT`."""
    if TRAINING in (found := set(parts)) and found & {TEST, LISTED_TEST}:
        samples.held_out, samples.is_listed = np.isin(parts, [TEST, LISTED_TEST]), LISTED_TEST in found


def _media_in(given: Path, files: list[str], endings: list[str]) -> list[str]:
    from manyview.data.video import mostly_clips

    if mostly_clips(given, files):
        return [file for file, own in zip(files, endings, strict=True) if own in VIDEO_ENDINGS]
    return images_in(given, files, endings)


def _known_as(name: str, path: Path, fitted: Schema | None) -> str:
    """Return the name under which a run knows the view. A run of one folder takes any other."""
    if not fitted or name in (known := fitted.folder_views):
        return name
    if not known:
        raise InputError(f"{path}: this model takes tables, and was fitted on no folder of images or clips.")
    if len(known) > 1:
        raise InputError(f"{path}: is none of the run's folders ({examples(known)}). Name it as one.")
    return known[0]
