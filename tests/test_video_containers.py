"""The same clip gives the same frames however it was saved, and whatever state the cache is in."""

import errno
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from made import moving_frames, write_clip
from manyview import CoCoNet, InputWarning, data
from manyview.data.video import moments
from manyview.data.video.settings import Settings
from manyview.views.video.decoding import read_frames
from manyview.views.video.sampling import Sampling

SAMPLING = Sampling(size=32, moments=8, fields=2, frame_rate=12.5)
H264 = "libx264", {"x264-params": "keyint=30:b-adapt=0:scenecut=0"}
OPEN_GOP = "libx264", {"x264-params": "keyint=30:b-adapt=0:scenecut=0:open-gop=1"}
INTRA_REFRESH = "libx264", {"x264-params": "keyint=30:intra-refresh=1:scenecut=0"}
MPEG2, MPEG4 = ((codec, {"bf": "2", "g": "15", "sc_threshold": "1000000000"}) for codec in ("mpeg2video", "mpeg4"))


def write(path, frames, coding=H264, rate=25, prepare=lambda stream: None, sound_seconds=0):
    """`frames` maps each frame's number to its RGB pixels, so that numbers may be missing."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(coding[0], rate, coding[1])
        stream.cctx.height, stream.cctx.width = next(iter(frames.values())).shape[:2]
        stream.cctx.bit_rate = 0 if coding[0] == "libx264" else 1_000_000
        prepare(stream)
        sound = container.add_stream("aac", 8000, layout="mono") if sound_seconds else None
        for number, pixels in frames.items():
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            colours = {"dst_color_range": stream.cctx.color_range}
            frame = frame.reformat(format="yuv420p", **colours)
            frame.pts, frame.time_base = number, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode())
    return path


def numbered(numbers, start=0):
    """Frames that show their own number, as 16 light or dark squares."""
    bits = (np.array(numbers)[:, None] >> np.arange(16) & 1).reshape(-1, 4, 4, 1)
    pixels = (40 + 170 * bits).astype(np.uint8).repeat(8, 1).repeat(8, 2).repeat(3, 3)
    return {start + number: frame for number, frame in zip(numbers, pixels, strict=True)}


def assert_sampled_evenly(path, numbers, rate=25):
    frames, interval = read_frames(str(path), SAMPLING)
    found = ((frames[..., 4::8, 4::8, 0] > 128).reshape(8, 3, 16) << np.arange(16)).sum(-1)
    due = numbers[0] + (np.arange(8)[:, None] + 0.5) / 8 * (numbers[-1] - numbers[0] - 4) + [0, 2, 4]
    assert found.tolist() == [[max(n for n in numbers if n <= time) for time in moment] for moment in due]
    assert interval == pytest.approx(2 / rate, rel=1e-6)


@pytest.mark.parametrize(
    ("ending", "coding"),
    [
        *((ending, coding) for ending in ("mp4", "mkv", "mts", "flv", "avi", "mpg") for coding in (H264, OPEN_GOP)),
        *((ending, MPEG2) for ending in ("mpg", "mts", "avi")),
        ("avi", MPEG4),
        ("mp4", INTRA_REFRESH),
        ("flv", ("flv", {})),
        ("wmv", ("wmv2", {})),
    ],
)
def test_every_container_gives_the_frames_that_are_due(tmp_path, ending, coding):
    assert_sampled_evenly(write(tmp_path / f"a.{ending}", numbered(range(600)), coding), range(600))


@pytest.mark.parametrize("ending", ["mp4", "mkv", "mts", "flv", "mpg"])
def test_a_late_start_and_a_fractional_rate_change_nothing(tmp_path, ending):
    rate = Fraction(30000, 1001)
    clip = write(tmp_path / f"a.{ending}", numbered(range(203), start=3000), rate=rate)
    assert_sampled_evenly(clip, range(203), rate)


@pytest.mark.parametrize(
    ("ending", "coding"),
    [*((ending, H264) for ending in ("mp4", "mkv", "mts", "flv", "avi")), ("avi", MPEG4), ("avi", ("mpeg4", {}))],
)
def test_a_frame_stays_while_others_are_dropped(tmp_path, ending, coding):
    numbers = [n for n in range(300) if n % 7 != 1 and not 100 < n < 190]
    assert_sampled_evenly(write(tmp_path / f"a.{ending}", numbered(numbers), coding), numbers)


@pytest.mark.parametrize("ending", ["mp4", "mkv", "mts", "flv"])
def test_a_longer_sound_track_changes_nothing(tmp_path, ending):
    assert_sampled_evenly(write(tmp_path / f"a.{ending}", numbered(range(50)), sound_seconds=6), range(50))


def test_recordings_that_were_joined_or_start_between_key_frames(tmp_path):
    first, second = (
        write(tmp_path / "part.mts", numbered(range(start, start + 150), -start)).read_bytes() for start in (0, 150)
    )
    (tmp_path / "joined.mts").write_bytes(first + second)
    assert_sampled_evenly(tmp_path / "joined.mts", range(300))
    (tmp_path / "late.mts").write_bytes(first[188 * 20 :])  # a transport stream is made of 188-byte packets
    assert_sampled_evenly(tmp_path / "late.mts", range(30, 150))


def test_frames_that_an_edit_list_hides_are_left_out(tmp_path):
    assert_sampled_evenly(write(tmp_path / "a.mp4", numbered(range(100), start=-10)), range(10, 100))


@pytest.mark.parametrize("ending", ["mkv", "flv", "avi"])
def test_a_file_that_was_cut_short_is_not_taken_for_the_whole(tmp_path, ending):
    clip = write(tmp_path / f"a.{ending}", numbered(range(600)))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    with pytest.raises(ValueError, match="ends early"):
        read_frames(str(clip), SAMPLING)


PICTURE = moving_frames(1, (0, 0), (64, 96))[0]


def assert_shows_the_picture(path):
    plain = write(path.with_name("plain.mp4"), {0: PICTURE}, ("libx264", {"qp": "0"}))
    found, expected = (read_frames(str(clip), SAMPLING)[0].astype(float) for clip in (path, plain))
    assert np.abs(found - expected).mean() < 4  # a wrong colour range makes it 7, and another orientation 55


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_all_eight_display_matrices(tmp_path, turns, mirrored, ending):
    def prepare(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)  # turned anticlockwise, and then mirrored

    stored = np.rot90(PICTURE[:, ::-1] if mirrored else PICTURE, -turns)
    assert_shows_the_picture(write(tmp_path / f"a.{ending}", {0: stored}, ("libx264", {"qp": "0"}), prepare=prepare))


@pytest.mark.parametrize("ending", ["mp4", "mkv", "mts", "avi"])
@pytest.mark.parametrize(
    ("setting", "value", "repeats"), [("sample_aspect_ratio", Fraction(1, 2), 2), ("color_range", 2, 1)]
)
def test_narrow_pixels_and_full_range_colours(tmp_path, setting, value, repeats, ending):
    def prepare(stream):
        setattr(stream.cctx, setting, value)

    frames = dict.fromkeys(range(5), PICTURE.repeat(repeats, 1))
    assert_shows_the_picture(write(tmp_path / f"a.{ending}", frames, ("libx264", {"qp": "1"}), prepare=prepare))


def test_full_range_colours_where_the_pixel_format_does_not_say_so(tmp_path):
    def prepare(stream):
        stream.cctx.color_range = 2

    assert_shows_the_picture(write(tmp_path / "a.webm", {0: PICTURE}, ("libvpx-vp9", {"lossless": "1"}), 25, prepare))


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / "cache"))
    return write_clip(tmp_path / "a.mp4", moving_frames(8, (2, 0)))


def read(clip):
    return data.read("video", clip, Settings(size=32, moments=2))


@pytest.mark.parametrize(
    "damage", [lambda saved: b"", lambda saved: saved[:2000], lambda saved: saved[:500] + bytes(99) + saved[599:]]
)
def test_a_damaged_entry_is_made_anew(clip, damage):
    entry = Path(read(clip).entries[0])
    saved = entry.read_bytes()
    entry.write_bytes(damage(saved))
    assert Path(read(clip).entries[0]).read_bytes() == saved


def test_an_entry_of_an_earlier_decoder_is_not_used(clip, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(moments, "VERSION", 1)
        earlier = read(clip).entries
    assert read(clip).entries != earlier


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_full_cache_stops_nothing(clips, tmp_path, monkeypatch, from_the_start):
    def fit():
        settings = {"size": 32, "moments": 2, "channels": [16, 32, 32], "steps": 2}
        return CoCoNet(settings=settings, verbose=False).fit(clips).transform(clips)

    def full(*given, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = fit()
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("manyview.core.files._usable" if from_the_start else "manyview.data.video.moments.staged", full)
    with pytest.warns(InputWarning, match="full or read-only.*MANYVIEW_CACHE"):
        np.testing.assert_array_equal(fit(), expected)
