"""The frames that a clip shows at chosen times, without decoding the rest of a long one.

Nothing here seeks, because in MPEG streams and FLV a seek lands late or nowhere. Packets are read in order, which is
quick, and only those that a chosen frame depends on are decoded.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import av
import cv2
import numpy as np

from manyview.core.errors import InputError
from manyview.views.video.sampling import Sampling
from manyview.views.video.timeline import Timeline, read_timeline

MOST_FRAME_PIXELS = 8192 * 8192
MOST_B_FRAMES = 16  # in a row
# A playlist may pose as a clip, and would have FFmpeg open other files or addresses.
FORMATS = "mov,mp4,avi,matroska,webm,mpeg,mpegts,mpegvideo,asf,flv"


def read_frames(path: str, sampling: Sampling, whole: bool = False) -> tuple[np.ndarray, float]:
    """Return upright squares in RGB, (moments, fields + 1, size, size, 3), and the seconds between them.

    Args:
        path: The clip's file.
        sampling: Which frames to take, and at what size.
        whole: Whether a square is the whole frame, resized, rather than its centre.

    Raises:
        ValueError: If no frame can be decoded.
    """
    with _opened(path) as (container, stream):
        timeline = read_timeline(container, stream)
    # A whole number of the clip's own frames, or some steps would be longer than others, or nothing.
    stride = max(1, round(round(timeline.rate / sampling.frame_rate, 3)))
    shown, offsets = np.unique(timeline.times[timeline.times >= 0]), np.arange(sampling.fields + 1) * stride
    starts = (2 * np.arange(sampling.moments) + 1) * max(0, shown[-1] - offsets[-1]) // (2 * sampling.moments)
    # Where frames were dropped, and in a clip shorter than a moment, the latest frame stays.
    times = shown[shown.searchsorted(starts[:, None] + offsets, "right") - 1]
    wanted, places = np.unique(times, return_inverse=True)
    square = partial(_whole if whole else _centre, sampling=sampling)
    squares = _squares_at(path, timeline, wanted, square, skip=True)
    squares = squares or _squares_at(path, timeline, wanted, square, skip=False)
    if not squares:
        raise ValueError("no frame can be decoded")
    return np.stack(squares)[places.reshape(times.shape)], stride / timeline.rate


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    with av.open(f"file:{path}", options={"format_whitelist": FORMATS}) as container:
        if not container.streams.video:
            raise ValueError("no video in it")
        stream = container.streams.best("video")
        assert isinstance(stream, av.VideoStream)
        if stream.cctx.width * stream.cctx.height > MOST_FRAME_PIXELS:
            raise InputError(f"{path}: its frames have more than {MOST_FRAME_PIXELS:,} pixels. Shrink or remove it.")
        stream.cctx.thread_count = 1  # each core has a clip of its own
        yield container, stream


def _squares_at(path: str, timeline: Timeline, wanted: np.ndarray, square: Callable, skip: bool) -> list[np.ndarray]:
    """The latest frame at each of the rising times, or none at all if skipping lost one.

    Some files mark frames as key frames although decoding cannot start at them.
    """
    needed = _needed_packets(timeline, wanted) if skip else np.arange(len(timeline.times)) >= timeline.keys[0]
    squares, latest_time, latest = list[np.ndarray](), -np.inf, None
    with _opened(path) as (container, stream):
        for time, frame in chain(_decoded(container, stream, timeline, needed), [(np.inf, None)]):
            for due in wanted[len(squares) : wanted.searchsorted(time, "right")]:
                # The second field of an interlaced frame may have a packet and a time, but has no frame of its own.
                if not (latest or frame) or (skip and due < time and due > latest_time + 1):
                    return []
                squares.append(square(frame if due == time else latest or frame, stream))
            if len(squares) == len(wanted):
                break
            latest_time, latest = time, frame
    return squares


def _needed_packets(timeline: Timeline, wanted: np.ndarray) -> np.ndarray:
    """For each packet, whether it lies between a wanted frame and the key frame that is shown before it."""
    needed, keys = np.zeros(len(timeline.times), bool), timeline.keys
    # Without display times, a frame may be stored this far from its place in the order of display.
    margin = MOST_B_FRAMES if timeline.delay else 0
    for time in wanted:
        number = int(np.argmax(timeline.times == time))
        earlier = keys[(keys <= number - margin) & (timeline.times[keys] <= time)]
        needed[earlier.max(initial=keys[0]) : number + margin + 2] = True  # with any second field
    return needed


def _decoded(container: Any, stream: Any, timeline: Timeline, needed: np.ndarray) -> Iterator[tuple[int, Any]]:
    """The frames of the needed packets with their times, in the order of display."""
    place, has_key_frame = -1, True
    packets = filter(lambda packet: packet.size, container.demux(stream))
    for number, (packet, is_needed, is_next_needed) in enumerate(
        zip(packets, needed, np.append(needed[1:], False), strict=False)
    ):
        if not is_needed:
            continue
        packet.pts = number  # the decoder hands it on to the packet's frame
        for frame in stream.decode(packet) + ([] if is_next_needed else stream.decode(None)):
            place = frame.pts if timeline.delay is None else max(place + 1, number - timeline.delay)
            if has_key_frame := has_key_frame or frame.key_frame:
                yield timeline.times[min(place, len(needed) - 1)], frame
        if not is_next_needed:
            stream.cctx.flush_buffers()
            has_key_frame = False


def _whole(frame: Any, stream: Any, sampling: Sampling) -> np.ndarray:
    size = sampling.size
    return _upright(frame.to_ndarray(width=size, height=size, format="rgb24", interpolation="AREA", threads=1), frame)


def _centre(frame: Any, stream: Any, sampling: Sampling) -> np.ndarray:
    size, shown_width = sampling.size, frame.width * float(stream.sample_aspect_ratio or 1)
    width, height = (round(side * size / min(shown_width, frame.height)) for side in (shown_width, frame.height))
    if sampling.resized_in_rgb:
        small = cv2.resize(frame.to_ndarray(format="rgb24", threads=1), (width, height), interpolation=cv2.INTER_AREA)
        return _upright(small[(height - size) // 2 :, (width - size) // 2 :][:size, :size], frame)
    # FFmpeg's scaler is quick, and takes any pixel format. At twice the size it leaves the colours sharp.
    twice = frame.to_ndarray(width=2 * width, height=2 * height, format="rgb24", interpolation="AREA", threads=1)
    square = twice[height - size : height + size, width - size : width + size]
    return _upright(cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA), frame)


def _upright(square: np.ndarray, frame: Any) -> np.ndarray:
    """A display matrix shows the pixel (x, y) at (a x + c y, b x + d y), which may turn and mirror the frame."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return square
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    if abs(b) > abs(a):
        square, a, d = square.swapaxes(0, 1), c, b
    return square[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
