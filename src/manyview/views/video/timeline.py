"""When each frame of a clip is shown, found from its packets without decoding them.

Containers disagree about a clip's duration, frame count, frame rate and start time, and some have none of them. The
packets' own timestamps are the same in all.
"""

from array import array
from typing import Any, NamedTuple

import av
import numpy as np

from manyview.core.errors import InputError

MOST_FRAMES = 10_000_000
WITHOUT_DISPLAY_TIMES = ("avi", "asf", "mpeg")  # these formats lack them for some or all frames
RESTART_SECONDS = 10  # a longer step in a broadcast stream starts a new recording, as FFmpeg's own tool assumes
ROUNDING_SECONDS = 0.0011  # Matroska, FLV and WMV keep whole milliseconds


class Timeline(NamedTuple):
    """Times count frames at the clip's usual rate, from 0 for the first that is shown.

    Attributes:
        rate: The usual number of frames a second.
        times: One for each packet of the video stream, or -1 if its frame is never shown.
        keys: The numbers of the packets at which decoding can start.
        delay: None if each time belongs to its packet's frame. Otherwise the times are in the order of display, and
            each frame leaves the decoder this many packets late.
    """

    rate: float
    times: np.ndarray
    keys: np.ndarray
    delay: int | None


def read_timeline(container: Any, stream: Any) -> Timeline:
    """Read through a file once.

    Args:
        container: A file that PyAV has just opened.
        stream: Its video stream.

    Returns:
        The timeline of that stream.

    Raises:
        ValueError: If the stream is empty or the file is cut short.
        InputError: If it has too many frames.
    """
    shown, decoded, is_key, is_hidden = _packets(container, stream).T
    keys = np.flatnonzero(is_key) if is_key.any() else np.array([0])
    # FFmpeg guesses the rate from the timestamps, of which an MPEG program stream may have only a few.
    declared_rate = stream.average_rate if container.format.name == "mpeg" else None
    declared_step, delay = 1 / float(declared_rate or stream.guessed_rate or 25), None
    if container.format.name in WITHOUT_DISPLAY_TIMES or np.isnan(shown).any():
        delay = stream.cctx.reorder_depth
        decoded[:-1][np.diff(decoded) == 0] = np.nan  # FFmpeg may give a packet the next one's timestamp
        shown = decoded = _filled(np.append(decoded[delay:], [np.nan] * delay)[: len(shown)], declared_step)
    if container.format.flags & av.format.Flags.ts_discont.value:
        steps = np.diff(_filled(decoded, declared_step))
        restarts = (steps < -1) | (steps > RESTART_SECONDS)
        shown = shown + np.append(0, np.cumsum((declared_step - steps) * restarts))
    # A recording may start between key frames, and an edit list may hide the frames before a cut.
    is_shown = (is_hidden == 0) & (np.arange(len(shown)) >= keys[0]) & (shown >= shown[keys[0]])
    step = _usual_step(shown[is_shown], declared_step)
    # Rounding up from 0.3 leaves no ties, which halves, thirds and quarters of a step would make otherwise.
    times = np.ceil((shown - shown[is_shown].min()) / step - 0.3).astype(int)
    return Timeline(1 / step, np.where(is_shown, times, -1), keys, delay)


def _packets(container: Any, stream: Any) -> np.ndarray:
    """A row for each: the seconds at which it is shown and decoded, or NaN, and whether it is a key frame or hidden."""
    rows, end = array("d"), 0.0
    units = [float(each.time_base or 0) for each in container.streams]
    for packet in filter(lambda packet: packet.size, container.demux()):
        unit = units[packet.stream_index]
        end = max(end, ((packet.pts or 0) + (packet.duration or 0)) * unit)
        if packet.stream_index == stream.index:
            rows.extend(np.nan if stamp is None else stamp * unit for stamp in (packet.pts, packet.dts))
            rows.extend((packet.is_keyframe, packet.is_discard))
        if max(stream.frames, len(rows) // 4) > MOST_FRAMES:
            path = container.name.removeprefix("file:")
            raise InputError(f"{path}: has more than {MOST_FRAMES:,} frames. Cut it into clips, or remove it.")
    if not rows or all(rows[3::4]):
        raise ValueError("no frame can be decoded")
    if _is_cut_short(container, stream, end):
        raise ValueError("the file ends early")
    return np.reshape(rows, (-1, 4))


def _is_cut_short(container: Any, stream: Any, end: float) -> bool:
    """Whether the header promises much more than the file holds. `end` is where its longest stream ends."""
    if container.format.name == "avi":  # FFmpeg shortens the duration by the share of the file that is missing
        return 0 < (stream.duration or 0) < 0.9 * stream.frames
    if container.format.name.startswith("mpeg"):  # the duration is only an estimate
        return False
    duration = (container.duration or 0) / av.time_base
    return end < duration - max(1, 0.1 * duration)


def _filled(seconds: np.ndarray, step: float) -> np.ndarray:
    """Missing times follow from the last known one, at this step."""
    even = np.arange(len(seconds)) * step
    known = np.flatnonzero(~np.isnan(seconds))
    if not len(known):
        return even
    latest = known[(known.searchsorted(np.arange(len(seconds)), "right") - 1).clip(0)]
    return seconds[latest] + even - even[latest]


def _usual_step(seconds: np.ndarray, declared: float) -> float:
    """The time between frames where none is dropped. The declared one is more exact, if the timestamps agree."""
    steps = np.diff(np.unique(seconds))
    if not len(steps):
        return declared
    median = np.quantile(steps, 0.5, method="lower")
    usual = steps[np.abs(steps - median) <= 0.1 * median + ROUNDING_SECONDS]
    stretches = len(steps) - len(usual) + 1  # each has a rounding error of its own
    return declared if abs(np.sum(usual - declared)) <= ROUNDING_SECONDS * stretches**0.5 else float(usual.mean())
