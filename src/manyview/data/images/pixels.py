"""Decoding a set of images once, into one array (n, channels, size, size) of their native type."""

import mmap
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from PIL import Image

from manyview.core.errors import InputError
from manyview.core.parallel import in_chunks

MOST_BYTES_IN_MEMORY = 2**30  # more go to a temporary file, which the system pages in as batches need it


def _allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = int(np.prod(shape)) * dtype.itemsize
    if size <= MOST_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # a full disk must be an error here, and not a crash later
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, dtype, "w+", shape=shape)


def read_ahead(pixels: np.memmap, rows: Iterable[int]) -> None:
    """Have the system fetch these images from the disk in the background."""
    mapping, size = pixels._mmap, pixels.strides[0]  # type: ignore[attr-defined]
    for row in rows if hasattr(mapping, "madvise") else ():
        slack = row * size % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_WILLNEED, row * size - slack, size + slack)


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
                earlier, pixels = pixels[:row], _allocate((count, image.shape[2], *image.shape[:2]), image.dtype)
                for place, before in enumerate(earlier):
                    pixels[place] = convert(before, pixels.dtype)
            pixels[row] = convert(image, pixels.dtype).transpose(2, 0, 1)
    return pixels[: count - len(failures)], failures


def _attempts(count: int, decode: Callable[[int], np.ndarray], at_once: int) -> Iterator[np.ndarray | str]:
    def attempt(number: int) -> np.ndarray | str:
        try:
            return decode(number)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # decoders raise errors of every type on damaged files
            return str(error) or type(error).__name__

    return chain.from_iterable(
        in_chunks(lambda numbers: list(map(attempt, numbers)), count, at_once or 1, bool(at_once))
    )
