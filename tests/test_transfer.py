"""Fine-tuning to classify and to detect."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from made import make_molecules, make_pictures, make_scenes, write_voc
from manyview import MFETCH, CoCoNet, Finetuned, InputError, InputWarning, data, finetune, load
from manyview.core.boxes import DIFFICULT, PLAIN, Boxes
from manyview.core.contracts import Step
from manyview.data.images.augment import Windows
from manyview.data.scenes.inputs import cut_boxes
from manyview.data.scenes.settings import Settings
from manyview.evaluation.boxes import CORNERS, mean_average_precision
from manyview.nn.terms.supervised import bilinear
from shared_steps import trainer_for

SMALL = {"channels": [16, 32, 32], "steps": 5}


@pytest.fixture(scope="module")
def pretrained(photos):
    return CoCoNet(settings=SMALL, verbose=False).fit(photos)


@pytest.mark.parametrize("head", ["linear", "bilinear"])
def test_a_folder_in_which_only_some_pictures_have_labels(cli, pretrained, photos, head):
    pretrained.save("run")
    Path("few/unlabelled").mkdir(parents=True)
    for path in photos.glob("*/*"):
        label = (
            path.parent.name.replace("down", "=down")
            if int(path.stem) < 24
            else ["unlabelled", "."][int(path.stem) % 2]
        )
        Path("few", label).mkdir(exist_ok=True)
        shutil.copy(path, Path("few", label))
    saved = cli("finetune", "run", "few", "--out", "tuned", "--set", "steps=60", "--set", f"supervised.head={head}")
    assert "24 labelled samples, 3 classes" in saved.out
    assert list(cli("evaluate", "tuned", "few", "--json").json) == ["findings"]
    cli("predict", "tuned", photos, "--out", "found.csv")
    found = pd.read_csv("found.csv")
    assert list(found) == ["id", "label", "score"]
    assert (found.label.replace("'=down", "down") == found.id.str.split("/").str[0]).mean() > 0.8
    assert found.score.between(1 / 3, 1).all()
    assert set(load("tuned").predict(photos).label) == set(load("tuned").classes_) == {"across", "checks", "=down"}
    assert "finetune" in cli("predict", "run", photos, "--out", "found.csv", code=2).err
    assert "would be lost" in cli("finetune", "run", "few", "--out", "run", "--overwrite", code=2).err


def test_fine_tuning_starts_from_the_runs_weights_and_leaves_them_alone(pretrained, photos):
    before = pretrained.transform(photos)
    tuned = finetune(pretrained, photos, settings={"steps": 1, "muon_rate": 1e-9, "training.rate": 1e-9}, verbose=False)
    np.testing.assert_allclose(tuned.transform(photos), before, atol=1e-3)
    assert not np.allclose(finetune(pretrained, photos, settings={"steps": 3}).transform(photos), before, atol=1e-2)
    np.testing.assert_array_equal(pretrained.transform(photos), before)


def test_labels_in_python_may_have_gaps(pretrained, tmp_path):
    pictures, labels = make_pictures(45, seed=1)
    tuned = finetune(pretrained, pictures, labels[:24] + [None] * 21, settings={"steps": 60}, verbose=False)
    tuned.save(tmp_path / "run")
    assert isinstance(load(tmp_path / "run"), Finetuned)
    pd.testing.assert_frame_equal(load(tmp_path / "run").predict(pictures), tuned.predict(pictures))
    pd.testing.assert_frame_equal(tuned.predict(pictures[:1]), tuned.predict(pictures)[:1], atol=1e-5)
    assert tuned.evaluate(pictures[24:], labels[24:])["top1"] > 0.8
    with pytest.raises(InputError, match="two or more classes"):
        finetune(pretrained, pictures, ["a"] * 45)


def test_tables_and_molecules_are_fine_tuned_too(study):
    views, labels = study
    tuned = finetune(MFETCH(4).fit(views), views, labels[:30], verbose=False)
    assert tuned.evaluate(views, labels[30:])["top1"] > 0.85
    frame = make_molecules(80)
    start = CoCoNet(epochs=0).fit(frame.smiles)
    tuned = finetune(start, frame.smiles[:50], frame.halogen[:50], settings={"steps": 30}, verbose=False)
    assert tuned.evaluate(frame.smiles[50:], frame.halogen[50:])["top1"] > 0.9


def test_the_bilinear_feature_is_its_formula():
    maps = torch.randn(2, 3, 4, 5)
    for image, found in zip(maps, bilinear(maps), strict=True):
        pooled = sum(torch.outer(image[:, y, x], image[:, y, x]) for y in range(4) for x in range(5)).flatten()
        rooted = pooled.sign() * pooled.abs().sqrt()
        torch.testing.assert_close(found, rooted / rooted.norm(), atol=1e-3, rtol=0)


@given(seed=st.integers(0, 2**31))
def test_a_box_follows_its_crop(seed):
    picture, corners = torch.zeros(1, 1, 64, 96), torch.tensor([[30.0, 20, 56, 44]])
    picture[..., 20:44, 30:56] = 1
    windows = Windows.draw(picture, Settings(min_area=0.4), torch.Generator().manual_seed(seed))
    rows, columns = (windows.cut(picture, 64, 96)[0, 0] > 0.5).nonzero().T
    found, _ = cut_boxes(corners, torch.cat(windows), torch.tensor([96, 64]))
    assert found[0].tolist() == pytest.approx(
        np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]), abs=1
    )


def write_coco(folder, scenes):
    (folder / "images").mkdir(parents=True)
    (folder / "annotations").mkdir()
    content = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "square"}, {"id": 0, "name": "disc"}]}
    for number, (picture, boxes) in enumerate(scenes):
        picture.save(folder / "images" / f"{number:02}.png")
        content["images"].append({"id": 100 - number, "file_name": f"{number:02}.png", "width": 96, "height": 64})
        for name, left, top, right, bottom in boxes:
            box = [left, top, right - left, bottom - top]
            content["annotations"].append(
                {"image_id": 100 - number, "category_id": 7 * (name == "square"), "bbox": box}
            )
    (folder / "annotations/instances.json").write_text(json.dumps(content))
    return folder


def test_every_layout_gives_the_same_boxes(tmp_path):
    scenes = make_scenes(6)
    coco = write_coco(tmp_path / "coco", scenes)
    listed = coco / "annotations/instances.json"
    layouts = [
        write_voc(tmp_path / "voc", scenes),
        write_voc(tmp_path / "flat", scenes, ".", "."),
        coco,
        listed,
        [coco / "images", listed],
    ]
    for layout in layouts:
        samples = data.read("scenes", layout, Settings())
        found = [
            [(name, *box) for name, box in zip(own.names, own.corners.tolist(), strict=True)] for own in samples.boxes
        ]
        assert found == [boxes for _, boxes in scenes]


def test_empty_boxes_and_unfit_pictures_are_named(tmp_path):
    scenes = make_scenes(6)
    scenes[2][1].append(("disc", 5, 5, 5, 9))
    folder = write_voc(tmp_path, scenes)
    (folder / "JPEGImages/00.png").write_text("damaged")
    scenes[3][0].resize((48, 32)).save(folder / "JPEGImages/03.png")
    exif = Image.Exif()
    exif[274] = 6
    scenes[4][0].rotate(90, expand=True).save(folder / "JPEGImages/04.png", exif=exif)
    with (
        pytest.warns(InputWarning, match=r"no area.*02\.png"),
        pytest.warns(InputWarning, match=r"03\.png.*another size"),
    ):
        samples = data.read("scenes", folder, Settings(size=96))
    assert [Path(id_).stem for id_ in samples.ids] == ["01", "02", "03", "04", "05"]
    assert [own and len(own.names) for own in samples.boxes] == [0, 1, None, 1, 2]
    np.testing.assert_array_equal(samples.pixels[3, :, :64].transpose(1, 2, 0), scenes[4][0])


def test_detection_from_a_folder_to_boxes_in_each_pictures_own_pixels(cli, pretrained):
    pretrained.save("run")
    scenes = make_scenes(48)
    folder = write_voc(Path("voc"), scenes)
    (folder / "ImageSets/Main").mkdir(parents=True)
    (folder / "ImageSets/Main/test.txt").write_text("\n".join(f"JPEGImages/{n}" for n in range(40, 48)))
    options = ["--set", "steps=150", "--set", "data.size=96", "--set", "detector.width=32", "--set", "regions=16"]
    assert (
        "40 labelled samples, 2 classes"
        in cli("finetune", "run", folder, "--task", "detect", "--out", "tuned", *options).out
    )
    result = cli("evaluate", "tuned", folder, "--json")
    assert "Scored 8" in result.err
    assert min(result.json["map50"], result.json["top1"]) > 0.7
    picture, [(name, *corners)] = scenes[40]
    picture.resize((480, 320)).save("large.png")
    cli("predict", "tuned", "large.png", "--out", "boxes.csv")
    best = pd.read_csv("boxes.csv").iloc[0]
    assert (best.id, best.label) == ("large.png", name)
    assert best[CORNERS].tolist() == pytest.approx([5 * value for value in corners], abs=30)


@pytest.mark.parametrize("recipe", ["vgg16", "vgg19"])
def test_the_papers_backbones_take_both_heads(tmp_path, photos, recipe):
    start = CoCoNet(recipe=recipe, views=["rgb"], epochs=0, settings={"shared": True}).fit(photos)
    short = {"steps": 1, "batch_size": 2}
    assert len(finetune(start, photos, settings={**short, "supervised.head": "bilinear"}).predict(photos)) == 60
    voc, new = (write_voc(tmp_path / str(seed), make_scenes(3, seed=seed)) for seed in (0, 1))
    assert 0 <= finetune(start, voc, task="detect", settings={**short, "data.size": 64}).evaluate(new)["map50"] <= 1


def test_mean_average_precision_by_hand():
    corners = np.array([[0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]], np.float32)
    truth = {"a": Boxes(corners, np.array(["x"] * 3, object), np.array([PLAIN, PLAIN, DIFFICULT]))}
    rows = [
        ("a", "x", 0.95, 50, 50, 60, 60),
        ("a", "x", 0.9, 0, 0, 10, 10),
        ("a", "x", 0.8, 51, 51, 54, 54),
        ("a", "x", 0.7, 20, 20, 30, 30),
    ]
    found = pd.DataFrame(rows, columns=["id", "label", "score", *CORNERS])
    assert mean_average_precision(found, truth)["map50"] == pytest.approx((1 + 2 / 3) / 2, abs=0.01)
    assert mean_average_precision(found[:0], truth)["map50"] == 0


def test_split_folders_keep_their_test_part_out_of_fine_tuning(cli, pretrained, photos):
    pretrained.save("run")
    for path in photos.glob("*/*"):
        place = Path("set", "train" if int(path.stem) < 45 else "val", "labelled", path.parent.name)
        shutil.copy(path, (place.mkdir(parents=True, exist_ok=True), place)[1])
    assert "45 labelled samples, 3 classes" in cli("finetune", "run", "set", "--out", "tuned", "--set", "steps=1").out
    assert "Scored 15" in cli("evaluate", "tuned", "set").err
    assert "labels of 45 of these 60" in cli("evaluate", "tuned", photos).err
    assert "15 test" in cli("evaluate", "run", "set").err
    assert "60 samples" in cli("fit", "set", "--method", "coconet", "--out", "all", "--epochs", 0).out
    assert "belongs to a run" in cli("export", "run", "--out", "run/weights.safetensors", code=2).err
    write_voc(Path("boxes/train"), make_scenes(4))
    write_voc(Path("boxes/valid"), make_scenes(3))
    assert {id_.split("/")[0] for id_ in data.read("scenes", "boxes", Settings()).ids} == {"train"}


def test_the_detectors_loss_reaches_every_encoder(tmp_path):
    write_voc(tmp_path / "scenes", make_scenes(6))
    trainer = trainer_for("scenes-detect", tmp_path)
    batch = trainer.source.batch(trainer.schedule.index(0), generator := torch.Generator())
    trainer.terms["detector"](Step(batch, trainer.encode(batch), generator)).backward()
    assert all(next(encoder.parameters()).grad.abs().max() > 0 for encoder in trainer.encoders)
