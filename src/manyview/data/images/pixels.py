"""Decoding a set of images once, into one array (n, channels, size, size) of their native type."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from PIL import Image

from manyview.core.errors import InputError, examples, note, or_cause
from manyview.core.parallel import in_chunks
from manyview.core.threads import ignoring_everywhere
from manyview.data.images.storage import BLOCK_BYTES, allocate, blocks, release
from manyview.views.images.decoding import Decoded


def convert(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """In a wider type. White stays white between integer types, and floats keep the numbers."""
    if pixels.dtype == np.uint8 and dtype == np.uint16:
        return np.multiply(pixels, 257, dtype=np.uint16)
    return pixels.astype(dtype, copy=False)


def decode_all(
    ids: Sequence[Any], decode: Callable[[int], Decoded], at_once: int
) -> tuple[np.ndarray, bool, dict[int, str]]:
    """The images that can be decoded, whether they are bands, and the cause for each that cannot be decoded.

    Each core takes `at_once` images at a time. With 0, this process decodes them all.

    Raises:
        InputError: The images differ in their number of bands, or only some are pictures.
    """
    pixels, is_bands, failures = np.empty((0, 0, 0, 0), np.uint8), False, {}
    layouts, remarks = defaultdict[str, list](list), defaultdict[str, list](list)
    with ignoring_everywhere(Image.DecompressionBombWarning):  # only its error is our limit
        for number, decoded in enumerate(_attempts(len(ids), decode, at_once)):
            if isinstance(decoded, str):
                failures[number] = decoded
                continue
            image, is_bands, remark = decoded
            layouts[describe(image.shape[2], is_bands)].append(ids[number])
            if remark:
                remarks[remark].append(ids[number])
            if len(layouts) > 1:
                continue
            row = number - len(failures)
            if not len(pixels) or image.itemsize > pixels.itemsize:
                earlier, pixels = pixels[:row], allocate((len(ids), image.shape[2], *image.shape[:2]), image.dtype)
                for place, before in enumerate(chain.from_iterable(blocks(earlier))):
                    _put(pixels, place, before)
            _put(pixels, row, image.transpose(2, 0, 1))
    if len(layouts) > 1:
        groups = [f"{layout} in {len(own):,} ({examples(own, 3)})" for layout, own in islice(layouts.items(), 5)]
        raise InputError(
            f"The images must all have the same number of bands or pages, but there are {'; '.join(groups)}. "
            "Move the odd ones out, or resample or project the stacks to one depth."
        )
    for remark, own in remarks.items():
        note(f"{remark}. This concerns {len(own):,} image(s): {examples(own)}.")
    return pixels[: len(ids) - len(failures)], is_bands, failures


def describe(channels: int, is_bands: bool) -> str:
    """What an image holds, for a message."""
    return f"{channels} bands or pages" if is_bands else "grey or colour pictures"


def _put(pixels: np.ndarray, row: int, image: np.ndarray) -> None:
    pixels[row] = convert(image, pixels.dtype)
    if row * image.nbytes % BLOCK_BYTES < image.nbytes:
        release(pixels)


def _attempts(count: int, decode: Callable[[int], Decoded], at_once: int) -> Iterator[Decoded | str]:
    return chain.from_iterable(
        in_chunks(
            lambda numbers: [or_cause(decode, number) for number in numbers],
            count,
            at_once or 1,
            "forks" if at_once else "none",
        )
    )
