"""A clip as a few moments, each with a frame, a nearby frame and flow, kept in a cache of the user's."""

import os
import zlib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from manyview.core.files import digest, staged
from manyview.views.video.decoding import read_frames
from manyview.views.video.sampling import Sampling

VERSION = 2  # raise it when a clip would give other moments, so that older entries are not used


def entry_for(path: str, sampling: Sampling, folder: Path) -> Path:
    """Where the clip's moments are, or will be. A changed file has another entry, beside its old one."""
    status = Path(path).stat()
    clip = digest(VERSION, os.path.realpath(path), sampling)
    return folder / clip / f"{digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns)}.npy"


def store(moments: np.ndarray, entry: Path) -> None:
    """Write an entry: a .npy file with a checksum at its end. Raises OSError if the cache is full or read-only."""
    for outdated in set(entry.parent.glob("*.npy")) - {entry}:
        outdated.unlink(missing_ok=True)
    with staged(entry) as draft:
        np.save(draft, moments)
        with draft.open("ab") as file:
            file.write(_checksum(draft.read_bytes()))


def is_intact(entry: Path) -> bool:
    """Return whether the entry exists and still holds what `store` wrote."""
    with suppress(OSError):
        content = memoryview(entry.read_bytes())
        return len(content) > 4 and content[-4:] == _checksum(content[:-4])
    return False


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def compute(path: str, sampling: Sampling) -> np.ndarray:
    """Flow is in pixels for each frame at the sampling's rate, across and then down for each field."""
    (frames, interval), square = read_frames(path, sampling), (sampling.size, sampling.size)
    layout = [
        ("frame", "u1", (3, *square)),
        ("nearby", "u1", (3, *square)),
        ("flow", "f2", (2 * sampling.fields, *square)),
    ]
    moments = np.zeros(sampling.moments, layout)
    moments["frame"], moments["nearby"] = (np.moveaxis(frames[:, n], -1, 1) for n in (sampling.fields // 2, -1))
    grey = frames @ np.array([0.299, 0.587, 0.114], np.float32)
    # The estimate shrinks towards zero where contrast is low, so dark clips are brightened for it.
    grey *= 255 / max(8, np.percentile(grey[:, 0], 99))
    for moment, sequence in zip(moments, grey, strict=True):
        moment["flow"] = np.concatenate([_flow(*pair) for pair in pairwise(sequence)]) / (
            interval * sampling.frame_rate
        )
    return moments


def _flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    field: np.ndarray = np.zeros((*first.shape, 2), np.float32)
    if not np.array_equal(first, second):
        options: dict = {"pyr_scale": 0.5, "levels": 3, "winsize": 7, "iterations": 2, "poly_n": 5, "poly_sigma": 1.1}
        field = cv2.calcOpticalFlowFarneback(first, second, field, flags=0, **options)
        field *= _trust(first, second, field)[..., None]
    return np.moveaxis(field.clip(-len(first), len(first)), -1, 0)


def _trust(first: np.ndarray, second: np.ndarray, field: np.ndarray) -> np.ndarray:
    """From 0 where flow explains a third of the change between the frames, as in noise, to 1 at two thirds."""
    places = np.moveaxis(np.indices(first.shape, np.float32)[::-1], 0, -1) + field
    warped = cv2.remap(second, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    left, change = (cv2.blur(np.square(other - first), (7, 7)) for other in (warped, second))
    return np.clip(2 - 3 * left / (change + 1e-3), 0, 1)
