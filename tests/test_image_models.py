"""Views, backbones and layers."""

import numpy as np
import pytest
import timm
import torch
from skimage.color import rgb2ycbcr

from made import assert_same_embedding, picture_array
from manyview import CoCoNet, InputError, load
from manyview.data.images.colour import COLOUR_VIEWS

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
