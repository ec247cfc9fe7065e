"""Decoding a set of images once, into one array (n, channels, size, size) of their native type."""

import warnings
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from PIL import Image

from manyview.core.errors import or_cause
from manyview.core.parallel import in_chunks
from manyview.data.images.storage import BLOCK_BYTES, allocate, blocks, release


def convert(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """In a wider type. White stays white between integer types, and floats keep the numbers."""
    if pixels.dtype == np.uint8 and dtype == np.uint16:
        return np.multiply(pixels, 257, dtype=np.uint16)
    return pixels.astype(dtype, copy=False)


def decode_all(count: int, decode: Callable[[int], np.ndarray], at_once: int) -> tuple[np.ndarray, dict[int, str]]:
    """The images that can be decoded, and the cause for each that cannot.

    Each core takes `at_once` images at a time. With 0, this process decodes them all.
    """
    pixels, failures = np.empty((0, 0, 0, 0), np.uint8), {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # only its error is our limit
        for number, image in enumerate(_attempts(count, decode, at_once)):
            if not isinstance(image, str) and len(pixels) and image.shape[2] != pixels.shape[1]:
                image = f"{image.shape[2]} bands, where the images before it have {pixels.shape[1]}"
            if isinstance(image, str):
                failures[number] = image
                continue
            row = number - len(failures)
            if not len(pixels) or image.itemsize > pixels.itemsize:
                earlier, pixels = pixels[:row], allocate((count, image.shape[2], *image.shape[:2]), image.dtype)
                for place, before in enumerate(chain.from_iterable(blocks(earlier))):
                    _put(pixels, place, before)
            _put(pixels, row, image.transpose(2, 0, 1))
    return pixels[: count - len(failures)], failures


def _put(pixels: np.ndarray, row: int, image: np.ndarray) -> None:
    pixels[row] = convert(image, pixels.dtype)
    if row * image.nbytes % BLOCK_BYTES < image.nbytes:
        release(pixels)


def _attempts(count: int, decode: Callable[[int], np.ndarray], at_once: int) -> Iterator[np.ndarray | str]:
    return chain.from_iterable(
        in_chunks(
            lambda numbers: [or_cause(decode, number) for number in numbers],
            count,
            at_once or 1,
            "forks" if at_once else "none",
        )
    )
