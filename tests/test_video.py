"""Clips: decoding, flow, the cache, split files and the embedding."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from made import assert_same_embedding, moving_frames, write_clip
from manyview import CoCoNet, InputError, InputWarning, data, load
from manyview.data.images.augment import Windows
from manyview.data.video import moments
from manyview.data.video.inputs import cut_flow
from manyview.data.video.settings import Settings
from manyview.views.video import decoding
from manyview.views.video.sampling import Sampling

SAMPLING = Sampling(size=48, moments=2, fields=2, frame_rate=12.5)
SMALL = {"size": 32, "moments": 2, "channels": [16, 32, 32]}


def motion(flow):
    """The median step across and down, away from the edges."""
    middle = np.asarray(flow, float)[..., 12:-12, 12:-12]
    return [np.median(middle[:, axis::2]) for axis in (0, 1)]


def flow_of(path):
    return moments.compute(str(path), SAMPLING)["flow"]


@pytest.fixture(scope="module")
def model(clips):
    return CoCoNet(settings={**SMALL, "steps": 10}, verbose=False).fit(clips)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.MP4", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.avi", "libx264"),
        ("a.mov", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
    ],
)
def test_flow_is_the_known_motion_in_every_container(tmp_path, name, codec):
    clip = write_clip(
        tmp_path / name,
        moving_frames(12, (2, -1)),
        codec=codec,
        **{"x264-params": "b-adapt=0:crf=8"} if codec == "libx264" else {},
    )
    for field in flow_of(clip).reshape(-1, 1, 2, 48, 48):
        assert motion(field) == pytest.approx([2, -1], abs=0.2)


def test_the_same_speed_gives_the_same_flow_at_any_rate_size_or_brightness(tmp_path):
    fast = write_clip(tmp_path / "fast.mp4", moving_frames(30, (1, 0)), rate=25)
    large = write_clip(
        tmp_path / "large.mp4", [f.repeat(3, 0).repeat(3, 1) for f in moving_frames(12, (2, 0), (48, 80))]
    )
    dark = write_clip(tmp_path / "dark.mp4", [frame // 8 for frame in moving_frames(12, (2, 0))], qp="0")
    slow = write_clip(tmp_path / "slow.mp4", moving_frames(8, (4, 0)), rate=6.25)
    for clip in (fast, large, dark, slow):
        for field in flow_of(clip).reshape(-1, 1, 2, 48, 48):
            assert motion(field) == pytest.approx([2, 0], abs=0.3), clip


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_rotation_flag_is_applied(tmp_path, rotation):
    frames = moving_frames(8, (2, 0), (48, 64))
    stored = [np.rot90(frame, -rotation // 90) for frame in frames]
    paths = write_clip(tmp_path / "plain.mp4", frames), write_clip(tmp_path / "turned.mp4", stored, rotation=rotation)
    plain, turned = (decoding.read_frames(str(path), SAMPLING)[0].astype(float) for path in paths)
    assert np.abs(plain - turned).mean() < 10  # two lossy copies; unrelated frames differ by 55


def test_a_crop_and_a_flip_apply_to_the_flow(tmp_path):
    frames = moving_frames(12, (1, 1))
    flow = torch.from_numpy(flow_of(write_clip(tmp_path / "a.mp4", frames))).float()
    windows = Windows(*torch.tensor([0.1, 0.0, -0.5, 1.0])[:, None].expand(-1, 2))
    pictures = torch.from_numpy(np.stack(frames)).movedim(-1, 1).float()
    cut = Windows(*(part[:1].expand(12) for part in windows)).cut(pictures, 48, 48).movedim(1, -1).byte().numpy()
    assert motion(cut_flow(flow, windows, 48)) == pytest.approx([-2, 1], abs=0.2)
    assert motion(flow_of(write_clip(tmp_path / "cut.mp4", list(cut)))) == pytest.approx([-2, 1], abs=0.2)


@pytest.mark.parametrize("name", ["long.mp4", "long.mkv", "long.avi"])
def test_a_long_clip_is_sampled_at_the_right_times(tmp_path, monkeypatch, name):
    frames = [np.full((16, 16, 3), number // 10, np.uint8) for number in range(2500)]
    clip, decoded = write_clip(tmp_path / name, frames, qp="0", g="25"), []
    timed = decoding._decoded
    monkeypatch.setattr(decoding, "_decoded", lambda *given: (decoded.append(1) or item for item in timed(*given)))
    found = decoding.read_frames(str(clip), Sampling(16, 4, 2, 12.5))[0]
    assert found[:, 0].mean((1, 2, 3)) == pytest.approx([31, 94, 156, 218], abs=4)
    assert len(decoded) < 200


@pytest.mark.parametrize("name", ["one.mp4", "one.mkv", "one.avi"])
def test_a_clip_of_one_frame_has_no_motion(tmp_path, model, name):
    clip = write_clip(tmp_path / name, moving_frames(1, (0, 0), (18, 100)))
    assert not flow_of(clip).any()
    assert np.isfinite(model.transform(clip)).all()


def test_a_title_that_is_not_utf_8_changes_nothing(tmp_path):
    clip = write_clip(tmp_path / "a.avi", moving_frames(9, (1, 0)), codec="mpeg4")
    before, saved = flow_of(clip), clip.read_bytes()
    assert b"Lavf" in saved
    clip.write_bytes(saved.replace(b"Lavf", "café".encode("latin-1")))
    assert np.array_equal(flow_of(clip), before)


def test_the_cache_is_used_notices_a_change_and_stays_out_of_the_users_folder(tmp_path, monkeypatch, model):
    clip = write_clip(tmp_path / "mine" / "a.mp4", moving_frames(8, (2, 0)))
    before, stamp = model.transform(clip.parent), clip.stat()
    with monkeypatch.context() as patch:
        patch.setattr(moments, "compute", None)
        np.testing.assert_array_equal(model.transform(clip.parent), before)
    write_clip(clip, moving_frames(8, (0, 2)))
    os.utime(clip, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert not np.allclose(model.transform(clip.parent), before, atol=1e-2)
    assert list(clip.parent.iterdir()) == [clip]
    assert len(list(Path(model.model_.read(clip).entries[0]).parent.iterdir())) == 1


def test_a_copy_of_a_clip_shares_its_fold(cli, clips, model):
    model.save("run")
    first = next(Path(shutil.copytree(clips, "twice")).glob("*/*"))
    shutil.copy(first, first.with_stem("copy"))
    assert "2 samples, such as 'down/19.mp4' and 'down/copy.mp4', repeat" in cli("evaluate", "run", "twice").err


def test_damaged_clips_are_named_and_shift_nothing(tmp_path, clips, model):
    folder = shutil.copytree(clips, tmp_path / "clips")
    (folder / "across/00a.mp4").write_bytes((folder / "across/00.mp4").read_bytes()[:900])
    (folder / "down/empty.avi").touch()
    (folder / "down/list.mp4").write_text("ffconcat version 1.0\nfile 01.mp4\n")
    with pytest.warns(InputWarning, match=r"Skipped 3 of 27.*across/00a\.mp4"):
        frame = model.embed(folder)
    assert list(frame.index) == list(model.embed(clips).index)
    assert_same_embedding(frame, model.transform(clips))
    with pytest.raises(InputError, match="00a"):
        model.transform(folder)


def test_flow_tells_the_motions_apart_where_frames_alone_cannot(clips, model, tmp_path):
    model.save(tmp_path / "run")
    assert list(load(tmp_path / "run").transform_views(clips)) == ["frame", "flow"]
    assert_same_embedding(
        load(tmp_path / "run").transform(clips / "down/01.mp4"), model.embed(clips).loc[["down/01.mp4"]]
    )
    frames = CoCoNet(views=["frame", "nearby"], settings={**SMALL, "steps": 10}, verbose=False).fit(clips)
    assert model.evaluate(clips)["linear_accuracy"] > 0.9 > 0.7 > frames.evaluate(clips)["linear_accuracy"]


def test_the_split_files_of_ucf_101_and_hmdb_51(cli, clips):
    ids = sorted(path.relative_to(clips).as_posix() for path in clips.glob("*/*"))
    test, unused, train = ids[::4], ids[1::8], [id_ for n, id_ in enumerate(ids) if n % 4 and n % 8 != 1]
    for folder in ("ucf", "hmdb"):
        Path(folder).mkdir()
    Path("ucf/trainlist01.txt").write_text("".join(f"{id_.upper().replace('.MP4', '.avi')} 1\r\n" for id_ in train))
    Path("ucf/testlist01.txt").write_text("\r\n".join(test))
    Path("ucf/testlist02.txt").write_text("\r\n".join(train))
    Path("ucf/classInd.txt").write_text("1 across\n")
    for label in ("across", "down", "still"):
        parts = ((id_, part) for part, listed in enumerate((unused, train, test)) for id_ in listed if label in id_)
        Path(f"hmdb/{label}_test_split1.txt").write_text("".join(f"{Path(id_).name} {n} \n" for id_, n in parts))
    small = [f"--set={key}={value}" for key, value in SMALL.items()]
    for lists in ("ucf", "hmdb"):
        samples = data.read("video", [clips, lists], Settings(size=32, moments=2))
        assert [list(np.array(samples.ids)[samples.held_out == side]) for side in (False, True)] == [train, test]
    assert (
        "15 samples" in cli("fit", clips, "ucf", "--method", "coconet", "--out", "run", "--set", "steps=2", *small).out
    )
    assert "12 train, 3 validation, 6 test" in cli("evaluate", "run", clips, "hmdb").err
    assert "15 labelled" in cli("finetune", "run", clips, "hmdb", "--out", "tuned", "--set", "steps=30").out
    result = cli("evaluate", "tuned", clips, "hmdb", "--json")
    assert (result.json["top1"], "Scored 6" in result.err) == (1, True)
    assert (
        "both training and testing" in cli("embed", "run", clips, *Path("ucf").glob("t*"), "--out", "z.npz", code=2).err
    )
