"""The default for clips: a frozen backbone's view of them, fused with statistics of their motion."""

from pathlib import Path

import numpy as np
import pytest

import manyview
from made import moving_frames, write_clip
from manyview import InputWarning, data
from manyview.data.video.settings import Settings
from manyview.views.video import decoding, motion, scenes
from manyview.views.video.sampling import Sampling

STEPS = {"across": (2, 0), "down": (0, 2), "up": (0, -2)}


def acted(step, camera=(0, 0), scene=0, count=8):
    """A square that moves by `step` over a scene, while the whole picture moves by `camera`."""
    background, square = moving_frames(1, (0, 0), (64, 64), scene)[0], moving_frames(1, (0, 0), (20, 20), 99)[0]
    frames = [background.copy() for _ in range(count)]
    for number, frame in enumerate(frames):
        left, top = (22 + own * (number - count // 2) for own in step)
        frame[top : top + 20, left : left + 20] = square
    return [np.roll(frame, (camera[1] * number, camera[0] * number), (0, 1)) for number, frame in enumerate(frames)]


def described(frames):
    return dict(zip(motion.NAMES, motion.describe(np.array(frames)[None], 1), strict=True))


def subject(features):
    return np.array([value for name, value in features.items() if not name.startswith("scene")])


@pytest.fixture(scope="module")
def plays(tmp_path_factory):
    """24 clips of three actions in three scenes."""
    folder = tmp_path_factory.mktemp("plays") / "plays"
    for number in range(24):
        label, step = list(STEPS.items())[number % 3]
        frames = acted(step, scene=number // 8, count=6 + number % 8 // 3)
        write_clip(folder / label / f"{number}.mp4", frames)
    return folder


@pytest.mark.parametrize(("step", "direction"), [((2, 0), "sideways"), ((0, 2), "down"), ((0, -2), "up")])
def test_motion_is_counted_by_its_direction_and_speed(step, direction):
    counts = {name: value for name, value in described(acted(step)).items() if "half" in name}
    assert max(counts, key=counts.get).endswith(f"half, {direction}, speed 2")


def test_the_subjects_motion_depends_little_on_scene_light_or_camera():
    plain, other = subject(described(acted((0, 2)))), subject(described(acted((2, 0))))
    for frames in (acted((0, 2), scene=1), [frame // 8 for frame in acted((0, 2))], acted((0, 2), camera=(1, 0))):
        assert np.linalg.norm(subject(described(frames)) - plain) < np.linalg.norm(other - plain) / 4


def test_a_pan_is_told_from_a_subject_and_a_still_clip_has_no_motion():
    pan = described(acted((0, 0), camera=(-1, 0)))
    assert np.linalg.norm(subject(pan)) < 0.2
    assert pan["scene sideways"] > 0.2 > 0 > pan["scene right"]
    assert not any(described(acted((0, 0))).values())


def test_the_whole_frame_is_seen_upright(tmp_path):
    frame = np.zeros((32, 128, 3), np.uint8)
    frame[:, :16] = 255
    clip = write_clip(tmp_path / "a.mp4", [np.rot90(frame, -1)] * 2, rotation=90)
    square = decoding.read_frames(str(clip), Sampling(32, 1, 0, 1), whole=True)[0][0, 0]
    assert square[:, :3].min() > 200 > 50 > square[:, 6:].max()


def test_scenes_count_as_few_only_if_they_repeat_and_are_of_one_kind():
    generator = np.random.default_rng(0)

    def judged(count, common):
        looks = common + generator.normal(size=(count, 64))[np.arange(60) % count]
        firsts, lasts = looks + 0.3 * generator.normal(size=(2, 60, 64))
        return scenes.are_few_and_alike((firsts + lasts) / 2, firsts, lasts)

    assert [judged(6, 1.2), judged(60, 1.2), judged(6, 0)] == [True, False, False]


def test_a_repeated_scene_is_removed_and_the_run_remembers_that(plays, tiny_backbone, tmp_path):
    with pytest.warns(InputWarning, match="few similar scenes.*scene=keep"):
        model = manyview.fit(plays, settings={"image_model": str(tiny_backbone), "image_size": 64}, verbose=False)
    assert list(model.view_names_) == ["plays", "plays motion"]
    frame = model.embed(plays)
    values, labels = frame.to_numpy(), np.array([Path(id_).parent.name for id_ in frame.index])
    is_new = np.array([int(Path(id_).stem) < 8 for id_ in frame.index])
    assert list(labels[~is_new][(values[is_new] @ values[~is_new].T).argmax(1)]) == list(labels[is_new])
    model.save(tmp_path / "run")
    alone = manyview.load(tmp_path / "run").transform(plays / "up/2.mp4")
    np.testing.assert_allclose(alone, model.embed(plays).loc[["up/2.mp4"]], atol=1e-3)


def test_a_folder_with_parts_is_fitted_scored_and_reported_from_one_decoding(cli, tiny_backbone, monkeypatch):
    for number in range(24):
        label, step = list(STEPS.items())[number % 3]
        part = "test" if number < 6 else "train"
        write_clip(Path(f"clips/{part}/{label}/{number}.mp4"), moving_frames(6, step, seed=100 + number))
    Path("clips/train/up/empty.mp4").touch()
    read, calls = decoding.read_frames, []
    monkeypatch.setattr(
        decoding, "read_frames", lambda path, *more, **named: calls.append(path) or read(path, *more, **named)
    )
    options = ["--set", f"image_model={tiny_backbone}", "--set", "image_size=64"]
    assert "empty.mp4" in cli("fit", "clips", *options, "--out", "run").err
    result = cli("evaluate", "run", "clips", "--json")
    assert (result.json["linear_accuracy"], "6 test" in result.err) == (1, True)
    assert len([path for path in calls if "empty" not in path]) == 24
    cli("report", "run", "clips", "--out", "report.html")
    assert "clips motion" in Path("report.html").read_text()


def test_the_default_follows_split_files(cli, clips, tiny_backbone):
    ids = sorted(path.relative_to(clips).as_posix() for path in clips.glob("*/*"))
    for folder in ("ucf", "hmdb"):
        Path(folder).mkdir()
    Path("ucf/trainlist01.txt").write_text("\n".join(id_ for id_ in ids if id_ not in ids[::4]))
    Path("ucf/testlist01.txt").write_text("\n".join(ids[::4]))
    for label in ("across", "down", "still"):
        lines = (f"{Path(id_).name} {1 + (id_ in ids[::4])}\n" for id_ in ids if label in id_)
        Path(f"hmdb/{label}_test_split1.txt").write_text("".join(lines))
    assert "18 samples" in cli("fit", clips, "ucf", "--set", f"image_model={tiny_backbone}", "--out", "run").out
    assert "6 test" in cli("evaluate", "run", clips, "hmdb").err


def test_clips_without_motion_are_described_as_photos_are(tmp_path, tiny_backbone):
    for number in range(12):
        write_clip(tmp_path / f"stills/{number}.mp4", moving_frames(3, (0, 0), seed=number))
    model = manyview.fit(tmp_path / "stills", settings={"image_model": str(tiny_backbone)}, verbose=False)
    assert list(model.view_names_) == ["stills", "stills texture"]


def test_steadied_flow_leaves_out_the_camera_only_where_something_else_moves(tmp_path):
    write_clip(tmp_path / "clips/acted.mp4", acted((0, 2), camera=(1, 0)))
    write_clip(tmp_path / "clips/pan.mp4", acted((0, 0), camera=(1, 0)))
    samples = data.read("video", tmp_path / "clips", Settings(moments=1, steady=True))
    both, pan = (samples.moments(row)["flow"][0] for row in (0, 1))
    assert (np.median(both[::2]), np.median(pan[::2])) == pytest.approx((0, 1), abs=0.2)
    assert np.median(both[1::2, 26:36, 28:38]) == pytest.approx(2, abs=0.4)
