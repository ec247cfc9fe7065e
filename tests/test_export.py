"""ONNX files and timm weights give what `embed` gives."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

from made import assert_same_embedding, make_pictures, make_views, picture_array
from manyview import MFETCH, CoCoNet, load

SMALL = {"channels": [16, 32, 32], "steps": 3}


@pytest.fixture(scope="module")
def model(photos):
    return CoCoNet(settings=SMALL, verbose=False).fit(photos)


def run_onnx(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def test_onnx_of_images_equals_embed_at_any_batch_size_and_nearly_at_any_size(cli, model):
    model.save("run")
    cli("export", "run", "--out", "m.onnx")
    for count in (1, 7):
        assert_same_embedding(
            run_onnx("m.onnx", images=picture_array(count)), model.transform(picture_array(count)), 1e-4
        )
    wide = np.stack([picture.resize((80, 48), Image.Resampling.BICUBIC) for picture in make_pictures(3)[0]])
    assert_same_embedding(run_onnx("m.onnx", images=wide), model.transform(wide), 0.08)
    assert str(Path.home()).encode() not in Path("m.onnx").read_bytes()
    assert "timm" in cli("export", "run", "--out", "m.safetensors", code=2).err


def test_onnx_of_bands(tmp_path):
    bands = np.random.default_rng(0).normal(50, 9, (12, 16, 16, 6)).astype(np.float32)
    CoCoNet(settings=SMALL, verbose=False).fit(bands, out=tmp_path / "run")
    (model := load(tmp_path / "run")).export(tmp_path / "m.onnx")
    assert_same_embedding(run_onnx(tmp_path / "m.onnx", images=bands), model.transform(bands), 1e-4)


@pytest.mark.parametrize("estimator", [MFETCH(6), CoCoNet(settings={"steps": 3}, verbose=False)])
def test_onnx_of_tables_has_the_preprocessing_inside(tmp_path, estimator):
    generator, named = np.random.default_rng(0), make_views()[0]["rna"] + 1000
    views = {
        "rna": named,
        "counts": generator.poisson(np.exp(generator.normal(size=(90, 9)))),
        "bag": generator.poisson(0.1, (90, 300)),
    }
    views = {name: pd.DataFrame(view).set_axis(named.index).astype(np.float32) for name, view in views.items()}
    for view in views.values():
        view.iloc[3, 2] = np.nan
    estimator.fit(views).export(tmp_path / "m.onnx")
    inputs = {name: view.to_numpy(copy=True) for name, view in views.items()}
    inputs["counts"][0] = np.nan
    found = run_onnx(tmp_path / "m.onnx", **inputs)
    assert np.isnan(found[0]).all()
    assert_same_embedding(found[1:], estimator.transform(views)[1:])
    facts = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(facts["columns"])["rna"] == list(named)


def test_onnx_of_a_clips_frames(tmp_path, clips):
    model = CoCoNet(settings={**SMALL, "size": 32, "moments": 2}, verbose=False).fit(clips)
    model.export(tmp_path / "m.onnx")
    frames = np.stack([np.load(entry)["frame"] for entry in model.model_.read(clips).entries]).transpose(0, 1, 3, 4, 2)
    assert_same_embedding(run_onnx(tmp_path / "m.onnx", frames=frames), model.transform_views(clips)["frame"], 1e-4)


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext"])
def test_a_backbones_weights_load_into_timm(tmp_path, name):
    import timm

    pictures = picture_array(8, 32)
    settings = {"encoder.kind": "timm", "encoder.name": name, "crop": 1.0, "steps": 2}
    model = CoCoNet(settings=settings, verbose=False).fit(pictures)
    assert "mean [0.5] and std [0.5]" in model.export(tmp_path / "m.safetensors")
    backbone = timm.create_model(name, num_classes=0, checkpoint_path=tmp_path / "m.safetensors").eval()
    inputs = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1
    torch.testing.assert_close(
        backbone.forward_features(inputs), model.model_.encoders[0].cpu()(inputs).low, atol=1e-4, rtol=1e-4
    )
