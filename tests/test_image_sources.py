"""Deep and many-band images, parallel folders, and the published sets' layouts."""

import pickle

import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from made import assert_same_embedding, make_pictures, picture_array
from manyview import CoCoNet, InputError, InputWarning, data, load
from manyview.data.images.settings import Settings

PICTURES = picture_array(6, 32)
PLANES = PICTURES.transpose(0, 3, 1, 2)


def read(source, **settings):
    return data.read("images", source, Settings(**settings))


def fit(source, **parameters):
    return CoCoNet(epochs=2, verbose=False, **parameters).fit(source)


def test_16_bit_colour_keeps_its_depth_and_8_bit_beside_it_its_brightness(tmp_path):
    dim = PICTURES[0].astype(np.uint16)  # cut to 8 bits, this would be black
    Image.fromarray(PICTURES[0]).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_bytes(imagecodecs.png_encode(dim))
    tifffile.imwrite(tmp_path / "c.tif", dim, photometric="rgb")
    tifffile.imwrite(tmp_path / "d.tif", np.rot90(dim), photometric="rgb", extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(read(tmp_path).pixels, [PLANES[0] * np.uint16(257), *[PLANES[0]] * 3])


def test_a_set_that_uses_only_its_lower_bits_embeds_like_a_bright_one():
    dim, bright = PICTURES.astype(np.uint16) * 4, PICTURES.astype(np.uint16) * 256
    assert_same_embedding(fit(dim).transform(dim), fit(bright).transform(bright))


@pytest.mark.parametrize("layout", [{"planarconfig": "separate"}, {"planarconfig": "contig"}, {}])
@pytest.mark.parametrize("count", [4, 13])
def test_many_bands_are_read_whole_and_grouped_into_views(tmp_path, layout, count):
    bands = np.random.default_rng(0).integers(4000, size=(5, count, 16, 16), dtype=np.uint16)
    for number, image in enumerate(bands):
        stored = image.transpose(1, 2, 0) if layout.get("planarconfig") == "contig" else image
        tifffile.imwrite(tmp_path / f"{number}.tif", stored, photometric="minisblack", **layout)
    np.testing.assert_array_equal(read(tmp_path).pixels, bands)
    with pytest.warns(InputWarning, match=f"{count} bands"):
        assert len(fit(tmp_path).view_names_) == 3


@pytest.mark.parametrize("count", [4, 13])
def test_an_array_saved_channels_last_with_no_tags_keeps_its_bands(tmp_path, count):
    bands = np.random.default_rng(0).integers(4000, size=(32, 32, count), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", bands)
    np.testing.assert_array_equal(read(tmp_path).pixels[0], bands.transpose(2, 0, 1))


def test_another_bit_depth_than_the_runs_is_noted():
    with pytest.warns(InputWarning, match="another bit depth"):
        fit(PICTURES).transform(PICTURES.astype(np.uint16) * 16)


def test_a_view_of_bands_sees_only_those_bands_in_any_units(tmp_path):
    bands = np.random.default_rng(0).normal(size=(8, 5, 16, 16))
    settings = {"bands": {"visible": [0, 1, 2], "infrared": [4]}, "precision": "float32"}
    fit(bands, settings=settings).save(tmp_path)
    model, changed = load(tmp_path), bands * [[[1]], [[1]], [[1]], [[9]], [[-1]]]
    before, after = model.transform_views(bands), model.transform_views(changed)
    assert_same_embedding(after["visible"], before["visible"])
    assert not np.allclose(after["infrared"], before["infrared"], atol=0.1)
    assert_same_embedding(fit(1000 * bands, settings=settings).transform(1000 * bands), model.transform(bands), 0.05)
    with pytest.raises(InputError, match="takes 5 bands"):
        model.transform(bands[:, :3])


def test_parallel_folders_are_matched_by_file_name(tmp_path):
    colour, depth = tmp_path / "colour", tmp_path / "depth"
    colour.mkdir(), depth.mkdir()
    for number, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(colour / f"{number}.bmp")
        Image.fromarray(picture[..., 0].astype(np.uint16)).save(depth / f"{number + 1}.png")
    samples = read([colour, depth])
    assert samples.ids == [f"{number}.bmp" for number in range(1, 6)]
    assert samples.skipped == {"0.bmp": f"not in {depth}", "6.png": f"not in {colour}"}
    np.testing.assert_array_equal(samples.pixels[:, 3], PLANES[:5, 0])
    with pytest.warns(InputWarning, match="Skipped 2"):
        model = fit([colour, depth])
        assert model.embed([depth, colour]).equals(model.embed([colour, depth]))
    assert model.view_names_ == ["colour", "depth"]
    with pytest.raises(InputError, match="takes the folders"):
        model.embed(colour)


def test_class_folders_are_not_taken_for_views(photos):
    with pytest.raises(InputError, match="folder above them"):
        read([photos / "across", photos / "down"])


def test_a_set_larger_than_the_memory_allowed_trains_from_disk(photos, monkeypatch):
    expected = fit(photos).transform(photos)
    monkeypatch.setattr("manyview.data.images.storage.MOST_BYTES_IN_MEMORY", 1000)
    assert isinstance(read(photos).pixels, np.memmap)
    assert np.array_equal(fit(photos).transform(photos), expected)


def test_large_files_keep_their_order_and_one_past_the_limit_is_refused_by_name(tmp_path, monkeypatch):
    pictures = make_pictures(5, 128)[0]
    for number, picture in enumerate(pictures):
        picture.save(tmp_path / f"{number}.bmp")
    np.testing.assert_array_equal(read(tmp_path).pixels, read(pictures).pixels)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(InputError, match=r"0\.bmp: has more than 2,000 pixels"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("train", "test", "key"),
    [("data_batch_1", "test_batch", "labels"), ("train", "test", "fine_labels")],
)
@pytest.mark.parametrize("binary", [False, True])
def test_cifar(tmp_path, train, test, key, binary):
    for name, rows in ((train, slice(4)), (test, slice(4, 6))):
        flat, labels = PLANES[rows].reshape(-1, 3072), list(range(6))[rows]
        coarse = np.full((len(labels), int(key == "fine_labels")), 9)
        content = np.c_[coarse, labels, flat].astype(np.uint8).tobytes()
        (tmp_path / (name + ".bin" * binary)).write_bytes(
            content if binary else pickle.dumps({"data": flat, key: labels}, 4)
        )
    for source, rows in ((tmp_path, slice(4)), (tmp_path / (test + ".bin" * binary), slice(4, 6))):
        samples = read(source)
        np.testing.assert_array_equal(samples.pixels, PLANES[rows])
        assert samples.labels.tolist() == list("012345")[rows]


def test_a_pickle_of_anything_but_arrays_is_refused(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({"data": range(3)}))
    with pytest.raises(InputError, match=r"builtins\.range"):
        read(tmp_path)


def test_stl_10(tmp_path):
    planes = picture_array(3, 96).transpose(0, 3, 1, 2)
    for name in ("train", "unlabeled", "test"):
        planes.transpose(0, 1, 3, 2).tofile(tmp_path / f"{name}_X.bin")
    np.uint8([1, 2, 3]).tofile(tmp_path / "train_y.bin")
    samples = read(tmp_path, max_size=96)
    np.testing.assert_array_equal(samples.pixels, np.concatenate([planes, planes]))
    assert samples.labels.tolist() == ["1", "2", "3", None, None, None]


@pytest.mark.parametrize("layout", ["tiny", "solution", "devkit"])
def test_imagenets_validation_labels(tmp_path, layout):
    folder = tmp_path / "val" / ("images" if layout == "tiny" else "")
    folder.mkdir(parents=True)
    stems, classes = [f"ILSVRC2012_val_{number:08}" for number in (1, 2)], ["n07", "n03"]
    for stem, picture in zip(stems, PICTURES, strict=False):
        Image.fromarray(picture).save(folder / f"{stem}.JPEG")
    if layout == "tiny":
        (tmp_path / "val/val_annotations.txt").write_text(f"{stems[0]}.JPEG\tn07\t0\t0\n{stems[1]}.JPEG\tn03\t0\t0\n")
    elif layout == "solution":
        (tmp_path / "LOC_val_solution.csv").write_text(
            f"ImageId,PredictionString\n{stems[1]},n03 1\n{stems[0]},n07 1\n"
        )
    else:
        (kit := tmp_path / "ILSVRC2012_devkit_t12/data").mkdir(parents=True)
        (kit / "ILSVRC2012_validation_ground_truth.txt").write_text("2\n1\n")
        synsets = np.array([(1, "n03"), (2, "n07")], [("ILSVRC2012_ID", object), ("WNID", object)])
        scipy.io.savemat(kit / "meta.mat", {"synsets": synsets})
    assert read(tmp_path / "val").labels.tolist() == classes
