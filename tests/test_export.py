"""ONNX files and timm weights give what `embed` gives."""

import json
from pathlib import Path

import av
import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from PIL import Image

from keep_runs import KEPT
from made import assert_same_embedding, make_pictures, make_views, moving_frames, picture_array, write_clip
from manyview import MFETCH, CoCoNet, load

SMALL = {"channels": [16, 32, 32], "steps": 3}


@pytest.fixture(scope="module")
def model(photos):
    return CoCoNet(settings=SMALL, verbose=False).fit(photos)


def least_cosine(first, second):
    return torch.cosine_similarity(torch.tensor(first), torch.tensor(second)).min()


def run_onnx(path, **inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def test_onnx_of_images_equals_embed_at_any_batch_size_and_image_size(cli, model):
    model.save("run")
    cli("export", "run", "--out", "m.onnx")
    for count in (1, 7):
        assert_same_embedding(
            run_onnx("m.onnx", images=picture_array(count)), model.transform(picture_array(count)), 1e-4
        )
    picture = make_pictures(3, 64)[0][2]
    for size in [(80, 48), (37, 90), (17, 16), (9, 13), (256, 256), (640, 427)]:
        for file in ("a.png", "a.jpg"):
            picture.resize(size).save(file)
            found = run_onnx("m.onnx", images=np.array(Image.open(file))[None])
            assert least_cosine(found, model.transform(file)) > 0.999, (size, file)
    assert str(Path.home()).encode() not in Path("m.onnx").read_bytes()
    assert "timm" in cli("export", "run", "--out", "m.safetensors", code=2).err


def test_onnx_of_a_format_1_run_cuts_the_central_square_as_embed_does(tmp_path):
    (model := load(KEPT / "format-1/runs/images")).export(tmp_path / "m.onnx")
    wide = picture_array(3, 48)[:, :20]
    assert least_cosine(run_onnx(tmp_path / "m.onnx", images=wide), model.transform(wide)) > 0.999


@pytest.mark.parametrize(("dtype", "divisor"), [(np.float32, 1), (np.uint8, 255), (np.uint16, 65535)])
def test_onnx_of_bands(tmp_path, dtype, divisor):
    bands = np.random.default_rng(0).normal(50, 9, (12, 16, 16, 6)).astype(dtype)
    CoCoNet(settings=SMALL, verbose=False).fit(bands, out=tmp_path / "run")
    (model := load(tmp_path / "run")).export(tmp_path / "m.onnx")
    same, other = bands, bands.repeat(2, axis=1)[:, :27].repeat(3, axis=2)
    found = [run_onnx(tmp_path / "m.onnx", images=given / np.float32(divisor)) for given in (same, other)]
    assert_same_embedding(found[0], model.transform(same), 1e-4)
    assert least_cosine(found[1], model.transform(other)) > 0.999


@pytest.mark.parametrize("estimator", [MFETCH(6), CoCoNet(settings={"steps": 3}, verbose=False)])
def test_onnx_of_tables_has_the_preprocessing_inside(tmp_path, estimator):
    onnxruntime = pytest.importorskip("onnxruntime")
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


def test_any_view_name_gives_a_valid_file(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    generator = np.random.default_rng(0)
    names = ["embedding", "embedding_", "matmul", "views.0.mean", "tables_0", "val_0", "a b/é", "nul\0"]
    views = {name: generator.normal(size=(30, 3)).astype(np.float32) for name in names}
    usage = (model := MFETCH(2, settings={"steps": 2}).fit(views)).export(file := tmp_path / "m.onnx")
    onnx.checker.check_model(file, full_check=True)
    inputs = json.loads(onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map["inputs"])
    assert list(inputs.values()) == [*names[:-1], "nul_"]
    assert "'nul_'. The output is `embedding__`" in usage
    assert_same_embedding(run_onnx(file, **{inputs[name]: views[name] for name in names}), model.transform(views))


def test_onnx_of_a_clips_frames(tmp_path, clips):
    model = CoCoNet(settings={**SMALL, "size": 32, "moments": 2}, verbose=False).fit(clips)
    model.export(tmp_path / "m.onnx")
    frames = np.stack([np.load(entry)["frame"] for entry in model.model_.read(clips).entries]).transpose(0, 1, 3, 4, 2)
    assert_same_embedding(run_onnx(tmp_path / "m.onnx", frames=frames), model.transform_views(clips)["frame"], 1e-4)
    for size in [(50, 94), (120, 70), (20, 26)]:
        clip = write_clip(tmp_path / f"{size[0]}.mp4", moving_frames(1, (0, 0), size))
        with av.open(clip) as container:
            frames = np.tile(next(container.decode(video=0)).to_ndarray(format="rgb24"), (1, 2, 1, 1, 1))
        found = run_onnx(tmp_path / "m.onnx", frames=frames)
        assert least_cosine(found, model.transform_views(clip)["frame"]) > 0.999, size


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
