"""Decoding a set of images once, into one array of their native integer type."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from manyview.core.contracts import Samples
from manyview.core.errors import InputError
from manyview.data.images.decoding import channels_last, from_array, square
from manyview.data.images.folders import find_images, folder_labels
from manyview.data.images.settings import SMALLEST_SIZE, Settings

SIZE_SAMPLE = 64


@dataclass
class Images(Samples):
    """Square RGB images: `pixels` is (n, 3, size, size), uint8 or uint16."""

    kind = "images"
    pixels: np.ndarray


def read(data: Any, settings: Settings, size: int | None) -> Images:
    """Read paths, an array of images, or a sequence or torch dataset of images or (image, label)."""
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if isinstance(data, Image.Image) or (len(shape) == 3 and shape[2] in (3, 4)):
        data = [data]  # one picture, and not a stack of strips three pixels wide
    if not hasattr(data, "__len__") or not hasattr(data, "__getitem__") or isinstance(data, dict):
        raise InputError(f"Expected a folder, an array of images or a torch Dataset; got {type(data).__name__}.")
    if not len(data):
        raise InputError("No images were given.")
    from_files = isinstance(data, list) and isinstance(data[0], Path)
    files = find_images(data) if from_files else {}
    items, ids = (list(files.values()), list(files)) if from_files else (data, list(range(len(data))))
    size = size or _typical_size(items, settings.max_size)
    pixels, failures = _decode_all(items, size, skip_failures=from_files)
    skipped = {str(ids[number]): cause for number, cause in failures.items()}
    if not len(pixels):
        name, cause = next(iter(skipped.items()))
        raise InputError(f"{data[0]}: none of the images can be read. For example, {name}: {cause}.")
    kept = [id_ for number, id_ in enumerate(ids) if number not in failures]
    labels = folder_labels(list(map(str, kept))) if from_files else []
    known = np.array(labels, object) if any(labels) else None
    return Images(kept, pixels, labels=known, skipped=skipped, numbered=not from_files)


def _picture(item: Any) -> Any:
    return item[0] if isinstance(item, tuple) else item


def _typical_size(items: Sequence[Any], largest: int) -> int:
    sides = []
    for number in range(0, len(items), max(1, len(items) // SIZE_SAMPLE)):
        item = _picture(items[number])
        with suppress(Exception):  # decoding reports what is wrong with it
            if isinstance(item, str):
                with Image.open(item) as image:
                    sides.append(min(image.size))
            else:
                sides.append(min(channels_last(np.asarray(item)).shape[:2]))
    return max(SMALLEST_SIZE, min(statistics.median_low(sides or [0]), largest))


def _decode(item: Any, size: int) -> np.ndarray:
    if isinstance(item, str):
        with Image.open(item) as image:
            return square(image, size)
    return square(item.copy(), size) if isinstance(item, Image.Image) else from_array(np.asarray(item), size)


def _decode_all(items: Sequence[Any], size: int, skip_failures: bool) -> tuple[np.ndarray, dict[int, str]]:
    pixels: np.ndarray = np.empty((len(items), 3, size, size), np.uint8)
    failures: dict[int, str] = {}
    for number in range(len(items)):
        item = _picture(items[number])
        try:
            image = _decode(item, size)
        except Exception as error:  # decoders raise errors of every type on damaged files
            if not skip_failures:
                raise InputError(f"Image {number}: {error}.") from error
            failures[number] = "not an image" if isinstance(error, UnidentifiedImageError) else str(error)
            continue
        if image.itemsize > pixels.itemsize:
            pixels = _deepen(pixels)
        row = number - len(failures)
        pixels[row] = (_deepen(image) if image.itemsize < pixels.itemsize else image).transpose(2, 0, 1)
    return pixels[: len(items) - len(failures)], failures


def _deepen(pixels: np.ndarray) -> np.ndarray:
    return np.multiply(pixels, 257, dtype=np.uint16)
