"""timm's families, as tiny random models: any size of image, export, and detection."""

import re

import numpy as np
import pytest
import timm
import torch
from torch.nn.functional import adaptive_avg_pool2d, interpolate

from made import assert_same_embedding, picture_array
from manyview import CoCoNet, load
from manyview.core.contracts import Features, Layout
from manyview.nn.encoders import timm as backbones
from manyview.nn.terms import detector

PICTURES = picture_array(6, 48)
SWIN, MAXVIT, VIT = "swin_tiny_patch4_window7_224", "maxvit_pico_rw_256", "vit_tiny_patch16_224"
TINY = {
    SWIN: {"embed_dim": 12, "depths": (2, 1, 1, 1), "num_heads": (1, 1, 1, 1)},
    MAXVIT: {"embed_dim": (32,) * 4, "depths": (1,) * 4},
    VIT: {"embed_dim": 16, "depth": 3, "num_heads": 1, "patch_size": 14},
}


@pytest.fixture(autouse=True)
def tiny_models(monkeypatch):
    """Their pretrained weights are random, and the same each time."""
    create = timm.create_model

    def load_pretrained(model, **_):
        generator = torch.Generator().manual_seed(0)
        for weight in model.parameters():
            weight.data.normal_(0, 0.3, generator=generator)

    monkeypatch.setattr("timm.models._builder.load_pretrained", load_pretrained)
    monkeypatch.setattr(timm, "create_model", lambda model_name, **more: create(model_name, **TINY[model_name], **more))


def fit(name, pretrained=False):
    settings = {"encoder.kind": "timm", "encoder.name": name, "encoder.head": [8], "encoder.pretrained": pretrained}
    return CoCoNet(recipe="simclr", settings={**settings, "grid": 2, "crop": 0.72, "steps": 1}, verbose=False).fit(
        PICTURES
    )


@pytest.mark.parametrize("pretrained", [False, True])
@pytest.mark.parametrize("name", TINY)
def test_the_printed_call_loads_a_backbone_that_equals_embed(tmp_path, name, pretrained):
    fit(name, pretrained).save(tmp_path / "run")
    usage = (model := load(tmp_path / "run")).export(file := tmp_path / "m.safetensors")
    backbone = eval(re.search(r"timm\.create_model\(.*?FILE\)", usage)[0], {"timm": timm, "FILE": file}).eval()
    mean, spread = (
        torch.tensor(eval(values)) for values in re.search(r"mean (\[.*?]) and std (\[.*?])", usage).groups()
    )
    inputs = ((torch.from_numpy(PICTURES) / 255 - mean) / spread).permute(0, 3, 1, 2)
    if side := re.search(r"only (\d+)x", usage):
        inputs = interpolate(inputs, int(side[1]), mode="bilinear")
    maps = backbone.forward_intermediates(inputs, intermediates_only=True)[-1].detach()
    expected = adaptive_avg_pool2d(maps, 2).flatten(1)
    assert_same_embedding(model.transform(PICTURES), expected - expected.mean(0), 0.01)
    if pretrained:
        torch.testing.assert_close(
            backbone.norm.state_dict(), timm.create_model(name, pretrained=True).norm.state_dict()
        )


def test_a_channels_last_map_as_high_as_it_is_deep_keeps_its_axes():
    encoder, images = backbones.Timm(backbones.Settings(name=SWIN), (3, 48, 48)).eval(), torch.randn(1, 3, 48, 48)
    assert encoder.extractor(images)[0].shape == (1, 12, 12, 12)
    torch.testing.assert_close(encoder(images).stages[0], encoder.extractor(images)[0].permute(0, 3, 1, 2))


def test_a_backbone_of_one_size_sees_a_large_picture_in_tiles():
    encoder, images = backbones.Timm(backbones.Settings(name=MAXVIT), (3, 64, 64)).eval(), torch.randn(2, 3, 128, 192)
    tile = encoder(images[1:, :, :64, 128:]).low
    torch.testing.assert_close(encoder(images).low[1:, :, :2, 4:], tile, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("name", "strides"), [(VIT, (14, 14)), (SWIN, (8, 8)), (MAXVIT, (10, 8))])
def test_anchors_and_regions_lie_where_the_backbones_cells_do(name, strides):
    encoder, shape = backbones.Timm(backbones.Settings(name=name), (3, 64, 64)).eval(), (3, 160, 256)
    stages = [tuple(maps.shape[1:]) for maps in encoder(torch.zeros(1, *shape)).stages]
    layout = Layout(1, [shape], stages[-1:], 8, False, stages=[stages], strides=encoder.strides(shape))
    term = detector.Detector(detector.Settings(classes=("a",), width=2, exact_strides=True), layout).eval()
    # Each cell of the finest map holds its own centre in the picture, and the neck passes that on.
    neck, maps = term.network.backbone, [torch.zeros(1, 2, *stage[1:]) for stage in stages]
    neck.lateral, neck.mix = torch.nn.ModuleList([torch.nn.Identity()] * len(neck.stages)), torch.nn.Identity()
    finest = maps[neck.stages[0]]
    finest += torch.tensor((np.indices(finest.shape[2:]) + 0.5) * np.reshape(strides, (2, 1, 1)))
    joined, anchors = neck([Features(finest, finest, stages=maps)]), []
    term.network.rpn.anchor_generator.register_forward_hook(lambda _, __, found: anchors.extend(found))
    term._run(joined, shape[1:], None)
    # An anchor is centred on its cell's top left corner.
    centres = anchors[0][1::3].view(*joined.shape[2:], 2, 2).mean(2).flip(-1) + neck.stride / 2
    torch.testing.assert_close(joined[0].permute(1, 2, 0)[1:-1, 1:-1], centres[1:-1, 1:-1], atol=0.01, rtol=0)
    assert term.network.roi_heads.box_roi_pool.scales == [1 / neck.stride]
