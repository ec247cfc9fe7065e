"""Views, backbones and layers."""

import numpy as np
import pytest
import timm
import torch
from skimage.color import rgb2ycbcr

from made import assert_same_embedding, picture_array
from manyview import CoCoNet, InputError, InputWarning, finetune, load
from manyview.data.images.colour import COLOUR_VIEWS
from manyview.runs.recipe import Recipe

PICTURES = picture_array(8, 32)


def fit(source=PICTURES, **parameters):
    return CoCoNet(**{"epochs": 2, "verbose": False, **parameters}).fit(source)


def test_grey_and_cbcr_equal_scikit_images():
    rgb = torch.rand(2, 3, 4, 4)
    expected = torch.from_numpy(rgb2ycbcr(rgb.numpy(), channel_axis=1))
    assert_same_embedding(COLOUR_VIEWS["grey"].convert(rgb), (expected[:, :1] - 16) / 219 * 2 - 1)
    assert_same_embedding(COLOUR_VIEWS["cbcr"].convert(rgb), (expected[:, 1:] - 128) / 224 * 4)


@pytest.mark.parametrize(
    ("parameters", "names"),
    [
        ({"views": ["RGB", "L", "ab", "grey", "CbCr"]}, ["rgb", "l", "ab", "grey", "cbcr"]),
        ({"views": ["l"]}, ["l", "l'"]),
        ({"recipe": "simclr"}, ["rgb"]),
    ],
)
def test_any_subset_of_the_colour_views(parameters, names):
    assert list(fit(**parameters).transform_views(PICTURES)) == names


def test_any_layer_of_a_saved_run(cli, photos):
    cli("fit", photos, "--out", "run", "--epochs", 0, "--recipe", "paper-conv", "--set", "depth=3")
    for layer, width in (("conv1", 48 * 4), ("conv3", 192 * 4), ("high", 128)):
        cli("embed", "run", photos, "--out", "z.npz", "--layer", layer)
        embedding = np.load("z.npz")["embeddings"]
        assert embedding.shape == (60, 3 * width)
        assert np.abs(embedding.mean(0)).max() < 1e-4
    assert "'conv3'" in cli("evaluate", "run", photos, "--layer", "conv4", code=2).err


def test_pretrained_weights_give_timms_own_features_and_a_run_needs_no_download(tmp_path, monkeypatch):
    name = "resnet18.a1_in1k"
    settings = {"encoder.kind": "timm", "encoder.name": name, "encoder.pretrained": True}
    fit(recipe="simclr", settings=settings, epochs=0).save(tmp_path)
    reference = timm.create_model(name, pretrained=True, num_classes=0).eval()
    mean, spread = (torch.tensor(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = reference(((torch.from_numpy(PICTURES) / 255 - mean) / spread).permute(0, 3, 1, 2)).detach()
    monkeypatch.setattr("timm.models._builder.load_pretrained", pytest.fail)
    assert_same_embedding(load(tmp_path).transform(PICTURES), expected - expected.mean(0))


PRETRAINED = {"encoder.kind": "timm", "encoder.name": "test_resnet", "encoder.pretrained": True, "encoder.head": [8, 8]}


@pytest.fixture
def start(monkeypatch):
    """An untrained run of a backbone whose seeded weights stand for pretrained ones."""
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda model, **_: None)
    return fit(settings=PRETRAINED, epochs=0)


def changed_tensors(model, start):
    before, after = (run.model_.encoders[0].state_dict() for run in (start, model))
    return {name for name in before if not torch.equal(before[name], after[name])}


def test_a_pretrained_backbone_takes_no_steps_by_default_and_says_how_to_train_it(start):
    with pytest.warns(InputWarning, match="extractor_rate"):
        model = fit(settings=PRETRAINED, epochs=None)
    assert model.model_.history.steps == 0
    np.testing.assert_array_equal(model.transform(PICTURES), start.transform(PICTURES))


@pytest.mark.parametrize("method", ["coconet", "dim", "swav"])
def test_training_the_heads_leaves_a_pretrained_backbone_as_it_was(start, method):
    start, model = (fit(recipe=method, settings=PRETRAINED, epochs=epochs) for epochs in (0, 2))
    assert {name.split(".")[0] for name in changed_tensors(model, start)} == {"head"}
    np.testing.assert_array_equal(model.transform(PICTURES), start.transform(PICTURES))


def test_a_pretrained_backbone_with_its_own_rate_trains_and_keeps_its_statistics(start):
    changed = changed_tensors(fit(settings={**PRETRAINED, "extractor_rate": 1e-4}), start)
    assert "extractor.conv1.0.weight" in changed
    assert {name.split(".")[0] for name in changed if "running" in name} == {"head"}


def test_labels_train_a_pretrained_backbone_and_its_statistics(start, photos):
    tuned = finetune(start, photos, settings={"steps": 1}, verbose=False)
    for model in (tuned, fit(photos, recipe="supervised", settings=PRETRAINED)):
        assert {"extractor.conv1.0.weight", "extractor.bn1.running_mean"} <= changed_tensors(model, start)


@pytest.mark.parametrize("name", ["test_convnext", "test_vit"])
def test_other_timm_families_train(name):
    model = fit(settings={"encoder.kind": "timm", "encoder.name": name, "crop": 1})
    assert np.isfinite(model.transform(PICTURES)).all()


def test_a_backbone_that_needs_larger_crops_says_so():
    with pytest.raises(InputError, match="cannot take views of the shape"):
        fit(settings={"encoder.kind": "timm", "encoder.name": "test_convnext"})


@pytest.mark.parametrize("name", ["resnet19", "hf-hub:timm/resnet18.a1_in1k"])
def test_only_timms_own_architectures_can_be_named(name):
    with pytest.raises(InputError, match="Unknown timm model"):
        fit(settings={"encoder.kind": "timm", "encoder.name": name})


def test_collapse_stops_training_with_the_cause():
    with pytest.raises(InputError, match="collapsed by step 11"):
        fit(np.zeros((4, 16, 16, 3), np.uint8), views=["rgb", "l"], epochs=20)


def test_the_log_shows_rank_always_and_knn_where_there_are_labels(photos):
    assert "batch_knn" not in fit().history_
    history = fit(photos, epochs=12).history_
    assert history.batch_knn.iloc[-1] > 0.7
    assert (history.effective_rank > 5).all()


def test_the_encoder_grows_with_the_run_and_the_data_unless_it_is_set():
    def channels(samples, **settings):
        return Recipe.resolve("images", settings=settings).grown(samples).encoder.channels

    assert channels(50_000) == channels(500, steps=10_000) == (64, 128, 256)
    assert channels(50_000) < channels(50_000, epochs=12) < channels(50_000, epochs=100)
    assert channels(50_000, epochs=100, channels=[8, 8]) == (8, 8)
    assert Recipe.resolve("images", recipe="vgg16").grown(10**6).encoder.name == "vgg16_bn"


def test_minutes_choose_a_stage_that_the_step_count_repeats(photos):
    growth = [{"steps": steps, "settings": {"encoder.channels": [width, 8]}} for steps, width in ((2, 12), (10**7, 16))]
    recipe = {"encoder": {"channels": [8, 8]}, "growth": growth}
    timed = CoCoNet(recipe=recipe, minutes=0.08, verbose=False).fit(photos)
    again = CoCoNet(recipe=recipe, settings={"steps": timed.n_iter_}, verbose=False).fit(photos)
    assert timed.model_.recipe.encoder.channels == ((12, 8) if timed.n_iter_ > 1 else (8, 8))
    np.testing.assert_array_equal(timed.transform(photos), again.transform(photos))


@pytest.mark.parametrize(("size", "stages"), [(32, 4), (64, 5), (128, 6)])
def test_larger_pictures_get_a_deeper_encoder_and_the_same_width(size, stages):
    model = CoCoNet(epochs=0, settings={"max_size": 128}).fit(picture_array(4, size))
    assert (model.model_.encoders[0].depth, model.model_.width) == (stages, 3072)


def test_an_alexnet_trained_on_crops_embeds_whole_images():
    pictures = picture_array(4, 32)
    model = CoCoNet(settings={"encoder.kind": "alexnet", "encoder.head": [8], "layer": "high", "steps": 1}).fit(
        pictures
    )
    assert model.transform(pictures).shape == (4, 24)
