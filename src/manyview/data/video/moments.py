"""A clip as a few moments, each with a frame, a nearby frame and flow, kept in a cache of the user's."""

import os
import zlib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from manyview.core.files import digest, staged
from manyview.views.video import flow, motion
from manyview.views.video.decoding import read_frames
from manyview.views.video.sampling import Sampling

VERSION = 2  # raise it when a clip would give other moments, so that older entries are not used
WINDOW = 7  # pixels a side, over which a flow is judged
NOISE = 20  # squared grey levels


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
    grey = flow.brightened(frames @ flow.LUMA)
    steps = interval * sampling.frame_rate
    # Where nothing else moves, the camera's motion is all that there is to learn from.
    is_steadied = sampling.steadied and motion.has_subject(motion.describe(frames[:, :2], 1 / steps))
    cleaned = _steadied if is_steadied else _trusted
    for moment, sequence in zip(moments, grey, strict=True):
        fields = [
            cleaned(*pair, flow.estimate(*pair)).clip(-sampling.size, sampling.size) for pair in pairwise(sequence)
        ]
        moment["flow"] = np.concatenate(np.moveaxis(np.array(fields), -1, 1)) / steps
    return moments


def _steadied(first: np.ndarray, second: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Return the flow less the camera's, fading to zero where the camera explains the change as well as it does."""
    camera = flow.camera_flow(field)
    left, change = (flow.mismatch(first, second, own, WINDOW) for own in (field, camera))
    return (field - camera) * np.clip((change - flow.MARGIN * left) / (change + NOISE), 0, 1)[..., None]


def _trusted(first: np.ndarray, second: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Return the flow, fading to zero as it explains less of the change, from two thirds to a third, as in noise."""
    left, change = (flow.mismatch(first, second, own, WINDOW) for own in (field, np.zeros_like(field)))
    return field * np.clip(2 - 3 * left / (change + 1e-3), 0, 1)[..., None]
