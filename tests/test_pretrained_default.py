"""The default for a folder of photos or clips: a frozen backbone's output and texture, fused."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image, ImageDraw

import manyview
from manyview import InputError
from manyview.fusion.support import supporting_weight
from manyview.views.images.backbone import Backbone


@pytest.fixture
def tiny(tiny_backbone):
    return ["--set", f"image_model={tiny_backbone}"]


def test_a_folder_of_photos_goes_through_every_verb(cli, photos, tiny):
    shutil.copytree(photos, "photos")
    assert "60 samples, views photos, photos texture" in cli("fit", "photos", *tiny, "--out", "run").out
    cli("embed", "run", "photos", "--out", "all.csv")
    everything = pd.read_csv("all.csv", index_col=0)
    assert list(everything.index) == sorted(file.relative_to(photos).as_posix() for file in photos.glob("*/*"))
    lone = everything.index[7]
    cli("embed", "run", f"photos/{lone}", "--out", "one.csv")
    np.testing.assert_allclose(pd.read_csv("one.csv", index_col=0).iloc[0], everything.loc[lone], atol=1e-4)
    assert cli("evaluate", "run", "photos", "--json").json["linear_accuracy"] > 0.8
    by_file, by_id = (
        pd.DataFrame(cli("search", "run", "photos", "--query", query, "-k", count, "--json").json)
        for query, count in ((f"photos/{lone}", 6), (lone, 5))
    )
    assert by_file.id[0] == lone
    np.testing.assert_allclose(by_file.distance[1:], by_id.distance, atol=1e-3)
    cli("report", "run", "photos", "--out", "report.html")
    cli("finetune", "run", "photos", "--epochs", 20, "--out", "tuned")
    cli("predict", "tuned", f"photos/{lone}", "--out", "classes.csv")
    assert list(pd.read_csv("classes.csv").label) == [lone.split("/")[0]]


def test_a_fitted_run_takes_images_in_memory_and_refuses_a_folder_that_it_cannot_read(cli, photos, tiny_default):
    model, files = manyview.fit(photos, verbose=False, out="run"), sorted(photos.glob("*/*"))[:3]
    pictures, expected = list(map(Image.open, files)), model.transform(files)
    assert expected.shape == (3, 20)
    for given in (pictures, np.stack(pictures), torch.from_numpy(np.stack(pictures)).movedim(-1, 1)):
        np.testing.assert_allclose(model.transform(given), expected, atol=0.05)
    assert model.search(photos, pictures[0], k=1).id[0] == files[0].relative_to(photos).as_posix()
    Path("bad").mkdir()
    Path("bad/a.jpg").write_text("no picture")
    assert "none of its 1 sample(s)" in cli("embed", "run", "bad", "--out", "z.csv", code=2).err


def test_an_object_near_the_side_of_a_wide_picture_is_seen(cli, tiny):
    generator = np.random.default_rng(0)
    for number in range(40):
        picture, colour = Image.new("RGB", (128, 72), "grey"), ("red", "blue")[number % 2]
        left, top = generator.choice([1, 103]), number
        ImageDraw.Draw(picture).ellipse((left, top, left + 23, top + 23), colour)
        Path("wide", colour).mkdir(parents=True, exist_ok=True)
        picture.save(f"wide/{colour}/{number}.png")
    cli("fit", "wide", *tiny, "--out", "run")
    assert cli("evaluate", "run", "wide", "--json").json["linear_accuracy"] > 0.9


@pytest.mark.parametrize(
    "options", [["--views", "l,ab"], ["--set", "flip=false"], ["--set", "encoder.kind=timm"], ["--set", "grid=1"]]
)
def test_a_setting_for_training_from_scratch_names_the_method(cli, photos, options):
    assert "--method coconet" in cli("fit", photos, *options, "--out", "run", code=2).err


def test_a_length_of_training_selects_the_method_that_trains(photos):
    with pytest.warns(manyview.InputWarning, match="--method coconet"):
        model = manyview.fit(photos, settings={"steps": 1, "channels": [16, 16, 16]}, verbose=False)
    assert (model.view_names_, model.n_iter_) == (["rgb", "l", "ab"], 1)


def test_images_that_no_backbone_knows_are_learned_from_scratch(tmp_path):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 4096, (8, 16, 16), np.uint16)):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    with pytest.warns(manyview.InputWarning, match="grey"):
        assert isinstance(manyview.fit(tmp_path, epochs=0, verbose=False), manyview.CoCoNet)


def test_a_folders_own_split_is_kept(cli, photos, tiny_backbone):
    for number, file in enumerate(sorted(photos.glob("*/*"))):
        (folder := Path("set", "test" if number % 4 == 0 else "train", file.parent.name)).mkdir(0o700, True, True)
        shutil.copy(file, folder)
    model = manyview.fit("set", settings={"image_model": str(tiny_backbone)}, verbose=False)
    samples = model.model_.read([Path("set")])
    assert list(samples.held_out) == [id_.startswith("test/") for id_ in samples.ids]
    assert set(samples.labels) == {"across", "down", "checks"}


def test_minutes_choose_the_size(photos, tiny_backbone):
    def size(minutes):
        model = manyview.fit(photos, settings={"image_model": str(tiny_backbone)}, minutes=minutes, verbose=False)
        assert model.n_iter_ <= 30
        return model.model_.recipe.data.image_size

    assert size(1000) == 224
    with pytest.warns(manyview.InputWarning, match="longer than the time allowed"):
        assert size(1e-6) == 56
    with pytest.raises(InputError, match="image_size and minutes"):
        manyview.fit(photos, settings={"image_size": 64}, minutes=1)


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext"])
def test_the_pooled_output_is_timms_and_earlier_sizes_leave_no_trace(name):
    network = timm.create_model(name, num_classes=0).eval()
    backbone, generator = Backbone(copy.deepcopy(network), torch.device("cpu")), np.random.default_rng(0)
    small, whole = (generator.integers(0, 255, (1, side, side, 3), np.uint8) for side in (64, backbone.size))
    first = backbone.features([small], with_texture=True)[0]
    found = backbone.features([whole], with_texture=True)[0]
    expected = network(((torch.from_numpy(whole) / 255 - backbone.mean) / backbone.spread).movedim(-1, 1))[0].detach()
    assert len(found) > len(expected)
    assert torch.cosine_similarity(torch.from_numpy(found[: len(expected)]), expected, dim=0) > 0.999
    np.testing.assert_array_equal(backbone.features([small], with_texture=True)[0], first)


def test_the_textures_weight_reaches_the_fusion(photos, tiny_backbone, monkeypatch):
    def weights(ratio):
        monkeypatch.setattr("manyview.fusion.support.supporting_weight", lambda view, main: ratio)
        return manyview.fit(
            photos, settings={"image_model": str(tiny_backbone)}, verbose=False
        ).view_weights_.to_numpy()

    low, high = weights(0.15), weights(1.5)
    assert high[1] / high[0] > 3 * low[1] / low[0]


def test_texture_counts_only_where_alike_images_share_it():
    generator = np.random.default_rng(0)
    classes = generator.integers(0, 12, 300)
    main, shared, own = (
        np.float32(generator.normal(size=(12, 16))[labels] + 0.3 * generator.normal(size=(300, 16)))
        for labels in (classes, classes, generator.permutation(classes))
    )
    assert supporting_weight(shared, main) > 1 > 0.2 > supporting_weight(own, main)
