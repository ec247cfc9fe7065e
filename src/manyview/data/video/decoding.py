"""The frames that a clip shows at chosen times, without decoding the rest of a long one."""

from collections.abc import Iterator
from typing import Any

import av
import cv2
import numpy as np

from manyview.core.errors import InputError
from manyview.data.video.settings import Sampling

MOST_FRAME_PIXELS = 8192 * 8192
MOST_FRAMES = 10_000_000
SEEK_FROM_SECONDS = 2.0
# A playlist may pose as a clip, and would have FFmpeg open other files or addresses.
FORMATS = "mov,mp4,avi,matroska,webm,mpeg,mpegts,mpegvideo,asf,flv"


def moment_times(duration: float, interval: float, sampling: Sampling) -> np.ndarray:
    """(moments, fields + 1) seconds. In a clip shorter than a moment, the last frame stays."""
    offsets = np.arange(sampling.fields + 1) * interval
    starts = (np.arange(sampling.moments) + 0.5) / sampling.moments * max(0, duration - offsets[-1])
    return starts[:, None] + offsets


def read_frames(path: str, sampling: Sampling) -> tuple[np.ndarray, float]:
    """Upright central squares in RGB, (moments, fields + 1, size, size, 3), and the seconds between them."""
    with av.open(f"file:{path}", options={"format_whitelist": FORMATS}) as container:
        if not container.streams.video:
            raise ValueError("no video in it")
        stream = container.streams.best("video")
        assert isinstance(stream, av.VideoStream)
        if stream.cctx.width * stream.cctx.height > MOST_FRAME_PIXELS:
            raise InputError(f"{path}: its frames have more than {MOST_FRAME_PIXELS:,} pixels. Shrink or remove it.")
        stream.cctx.thread_count = 1  # each core has a clip of its own
        first, last = _extent(container, stream)
        # A whole number of the clip's own frames, or some steps would be longer than others, or nothing.
        rate = float(stream.average_rate or stream.guessed_rate or sampling.frame_rate)
        if stream.frames > MOST_FRAMES or (not stream.frames and (last - first) * min(rate, 240) > MOST_FRAMES):
            raise InputError(f"{path}: has more than {MOST_FRAMES:,} frames. Cut it into clips, or remove it.")
        interval = max(1, round(rate / sampling.frame_rate)) / rate
        times = first + moment_times(last - first, interval, sampling)
        wanted, places = np.unique(times, return_inverse=True)
        squares, previous = list[np.ndarray](), None
        for frame in _frames_at(container, stream, wanted):
            squares.append(squares[-1] if frame is previous else _square(frame, stream, sampling.size))
            previous = frame
    return np.stack(squares)[places.reshape(times.shape)], interval


def _extent(container: Any, stream: Any) -> tuple[float, float]:
    """The times of the first and last frames. Headers may lack them, or count a longer sound track."""
    first = float((stream.start_time or 0) * stream.time_base)
    if stream.duration and stream.guessed_rate:
        return first, first + float(stream.duration * stream.time_base - 1 / stream.guessed_rate)
    if container.duration:
        container.seek(int(container.duration / av.time_base / stream.time_base), stream=stream)
    stamps = [packet.pts for packet in container.demux(stream) if packet.pts is not None]
    container.seek(stream.start_time or 0, stream=stream)
    last = float(max(stamps, default=0) * stream.time_base)
    if len(container.streams) == 1 and last - first < 0.8 * (container.duration or 0) / av.time_base - first - 0.5:
        raise ValueError("the file ends early")
    return first, last


def _frames_at(container: Any, stream: Any, times: np.ndarray) -> Iterator[Any]:
    """For each of the rising times, the latest frame that is due within half a millisecond."""
    frames = _timed(container, stream)
    current, ahead = next(frames, None), next(frames, None)
    if current is None:
        raise ValueError("no frame can be decoded")
    for time in times:
        if ahead and time - ahead[0] > SEEK_FROM_SECONDS and _key_frame_between(stream, ahead[0], time):
            container.seek(int(time / stream.time_base), stream=stream)
            frames = _timed(container, stream)
            current, ahead = next(frames, current), next(frames, None)
        while ahead and ahead[0] <= time + 5e-4:
            current, ahead = ahead, next(frames, None)
        if ahead is None and time - current[0] > max(1, 0.1 * times[-1]) and _is_cut_short(stream, current[0]):
            raise ValueError("the file ends early")
        yield current[1]


def _key_frame_between(stream: Any, start: float, stop: float) -> bool:
    """If there is none, seeking would decode the same frames again."""
    entries = stream.index_entries
    number = entries.search_timestamp(int(stop / stream.time_base)) if len(entries) else -1
    return number < 0 or entries[number].timestamp * stream.time_base > start or number == len(entries) - 1 == 0


def _is_cut_short(stream: Any, reached: float) -> bool:
    """And not merely holding its last frame, as a screen recording may."""
    entries = stream.index_entries
    return not len(entries) or entries[len(entries) - 1].timestamp * stream.time_base > reached + 0.5


def _timed(container: Any, stream: Any) -> Iterator[tuple[float, Any]]:
    """Frames come in their order of showing, though AVI, whose rate is constant, stamps them in the order stored."""
    time, step = -np.inf, 1 / float(stream.guessed_rate or 25)
    for frame in container.decode(stream):
        counted = frame.time is None or (container.format.name == "avi" and time >= 0)
        time = max(0, time + step) if counted else max(time, frame.time)
        yield time, frame


def _square(frame: Any, stream: Any, size: int) -> np.ndarray:
    shown_width = frame.width * float(stream.sample_aspect_ratio or 1)
    width, height = (round(side * size / min(shown_width, frame.height)) for side in (shown_width, frame.height))
    # FFmpeg's scaler is quick, and takes any pixel format. At twice the size it leaves the colours sharp.
    twice = frame.to_ndarray(width=2 * width, height=2 * height, format="rgb24", interpolation="AREA", threads=1)
    square = twice[height - size : height + size, width - size : width + size]
    return np.rot90(cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA), round(frame.rotation / 90))
