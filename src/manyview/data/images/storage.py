"""Where decoded images lie: in memory, or if they are many in a temporary file, so that memory stays flat."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from manyview.core.errors import InputError

MOST_BYTES_IN_MEMORY = 2**28
BLOCK_BYTES = 2**23
ROWS_AT_ONCE = 32  # scattered ones, around each of which the system may map megabytes


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = int(np.prod(shape)) * dtype.itemsize
    if size <= MOST_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        try:
            if hasattr(os, "posix_fallocate"):  # a full disk must be an error here, and not a crash later
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, dtype, "w+", shape=shape)
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: cannot hold {size / 1e9:,.1f} GB of decoded images: {error.strerror}. "
                "Set TMPDIR to a larger disk, or lower data.max_size."
            ) from error


def _mapping(pixels: np.ndarray) -> mmap.mmap | None:
    return getattr(pixels, "_mmap", None) if hasattr(mmap.mmap, "madvise") else None


def release(pixels: np.ndarray) -> None:
    """Hand the file's pages back to the system's cache, where they no longer count as this process's."""
    if mapping := _mapping(pixels):
        mapping.madvise(mmap.MADV_DONTNEED)


def read_ahead(pixels: np.ndarray, rows: Iterable[int]) -> None:
    """Have the system fetch these images from the disk in the background."""
    mapping, size = _mapping(pixels), pixels.strides[0]
    if mapping:
        for row in rows:
            slack = row * size % mmap.PAGESIZE
            mapping.madvise(mmap.MADV_WILLNEED, row * size - slack, size + slack)


def blocks(pixels: np.ndarray) -> Iterator[np.ndarray]:
    """All the images, in order."""
    size = max(1, BLOCK_BYTES // max(1, pixels.strides[0]))
    for start in range(0, len(pixels), size):
        yield pixels[start : start + size]
        release(pixels)


def rows_of(pixels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A copy of these images in memory."""
    if not _mapping(pixels):
        return np.asarray(pixels[rows])
    taken = np.empty((len(rows), *pixels.shape[1:]), pixels.dtype)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        taken[start : start + ROWS_AT_ONCE] = pixels[rows[start : start + ROWS_AT_ONCE]]
        release(pixels)
    return taken
