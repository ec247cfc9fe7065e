import numpy as np
import pytest
import torch
from PIL import Image
from skimage.color import rgb2lab

from made import assert_same_embedding, make_pictures, picture_array
from manyview import CoCoNet, InputError, InputWarning, data, load
from manyview.data.images.augment import crop, jitter_colours
from manyview.data.images.colour import chroma, lightness
from manyview.data.images.settings import Settings
from manyview.io.folders import folder_labels


def augment(images, side, settings, generator):
    return jitter_colours(crop(images, side, settings, generator), settings, generator)


def quick(**parameters):
    return CoCoNet(**{"epochs": 2, "verbose": False, **parameters})


@pytest.fixture(scope="module")
def model(photos):
    return quick().fit(photos)


def test_l_and_ab_equal_scikit_images():
    rgb = torch.rand(4, 3, 16, 16, generator=torch.Generator().manual_seed(0)) ** 3
    ours = torch.cat([50 * lightness(rgb) + 50, 50 * chroma(rgb)], dim=1).permute(0, 2, 3, 1)
    np.testing.assert_allclose(ours, rgb2lab(rgb.permute(0, 2, 3, 1).numpy()), atol=0.02)


def test_each_image_gets_its_own_augmentation():
    copies = torch.rand(1, 3, 16, 16).expand(32, -1, -1, -1)
    for settings in (Settings(jitter=0, flip=False), Settings(min_area=1)):
        crops = augment(copies, 12, settings, torch.Generator().manual_seed(0))
        assert len(crops.flatten(1).unique(dim=0)) == 32
        assert 0 <= crops.min() <= crops.max() <= 1


def test_crops_keep_their_orientation_unless_flipped_and_grayscale_removes_colour():
    ramp = torch.linspace(0, 1, 16).expand(200, 3, 16, 16)
    for flip, share in ((False, 1.0), (True, 0.5)):
        crops = augment(ramp, 12, Settings(jitter=0, flip=flip), torch.Generator().manual_seed(0))
        assert (crops[:, 0, 0, -1] > crops[:, 0, 0, 0]).float().mean() == pytest.approx(share, abs=0.1)
    grey = augment(torch.rand(8, 3, 16, 16), 12, Settings(grayscale=1), torch.Generator())
    assert grey.std(dim=1).max() < 1e-5


def test_training_teaches_the_views_to_agree():
    pictures = picture_array(96)

    def cross_view_matches(epochs):
        model = quick(epochs=epochs, settings={"layer": "high", "batch_size": 48}).fit(pictures)
        views = model.transform_views(pictures)
        return ((views["rgb"] @ views["l"].T).argmax(1) % 3 == np.arange(96) % 3).mean()

    assert cross_view_matches(0) < 0.6 < 0.9 < cross_view_matches(20)


def test_folders_arrays_tensors_and_datasets_embed_alike(model, photos):
    frame = model.embed(photos)
    assert frame.index[0] == "across/00.png"
    pictures = [Image.open(photos / name).copy() for name in frame.index]
    array = np.stack(pictures)
    tensor = torch.from_numpy(array).permute(0, 3, 1, 2) / 255
    dataset = torch.utils.data.TensorDataset(tensor, torch.zeros(len(tensor)))
    for form in (pictures, array, array.astype(np.uint16) * 257, tensor, dataset):
        assert_same_embedding(model.transform(form), frame)
    for single in (array[7:8], array[7], pictures[7]):
        assert_same_embedding(model.transform(single), frame[7:8])
    assert_same_embedding(np.hstack(list(model.transform_views(array).values())), frame)
    assert model.embed(photos / "across" / "00.png").index.tolist() == ["00.png"]


def test_a_seed_repeats_and_leaves_the_callers_random_state_alone(model, photos):
    state = torch.get_rng_state()
    assert np.array_equal(quick().fit_transform(photos), model.transform(photos))
    assert torch.equal(torch.get_rng_state(), state)
    assert not np.allclose(quick(random_state=1).fit_transform(photos), model.transform(photos))


def test_a_saved_model_embeds_the_same(model, photos, tmp_path):
    model.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    assert isinstance(loaded, CoCoNet)
    assert loaded.embed(photos).equals(model.embed(photos))


def test_one_picture_in_many_forms_gets_one_embedding(model, tmp_path):
    colour = make_pictures(1)[0][0].quantize(64).convert("RGB")
    grey = colour.convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    colour.save(tmp_path / "colour.png")
    colour.save(tmp_path / "colour é.BMP")
    colour.save(tmp_path / "colour.webp", lossless=True)
    colour.convert("RGBA").save(tmp_path / "colour-alpha.png")
    colour.convert("CMYK").save(tmp_path / "colour-cmyk.tif")
    colour.convert("P", palette=Image.Palette.ADAPTIVE).save(tmp_path / "colour-palette.png")
    colour.rotate(90).save(tmp_path / "colour-exif.png", exif=turned)
    grey.save(tmp_path / "grey.png")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "grey-16.png")
    Image.fromarray(np.asarray(grey, np.float32) / 255).save(tmp_path / "grey-float.tif")
    frame = model.embed(tmp_path)
    assert len(frame) == 10
    for name, row in frame.iterrows():
        assert_same_embedding(row, frame.loc["grey.png" if name.startswith("grey") else "colour.png"])


def test_a_damaged_image_is_named_and_shifts_no_id(model, tmp_path):
    for name, picture in zip("ac", make_pictures(2)[0], strict=True):
        picture.save(tmp_path / f"{name}.png")
    expected = model.embed(tmp_path)
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    (tmp_path / ".hidden.png").write_text("no picture")
    (tmp_path / "Thumbs.db").write_text("no picture")
    with pytest.warns(InputWarning, match=r"Skipped 1 of 3 samples: .b\.png"):
        assert model.embed(tmp_path).equals(expected)
    with pytest.raises(InputError, match=r"b\.png"):
        model.transform(tmp_path)


def test_mixed_sizes_and_a_set_smaller_than_a_batch(tmp_path):
    for number, size in enumerate([(300, 200), (5, 9), (90, 90)]):
        make_pictures(3)[0][number].resize(size).save(tmp_path / f"{number}.jpg")
    embedding = quick().fit_transform(tmp_path)
    assert len(embedding) == 3
    assert np.isfinite(embedding).all()


def test_grey_images_leave_out_the_colour_view():
    with pytest.warns(InputWarning, match="grey"):
        assert quick().fit(picture_array(8)[..., 0]).view_names_ == ["rgb", "l"]


@pytest.mark.parametrize(
    ("images", "message"),
    [(picture_array(4) * 1.0, "between 0 and 1"), (np.zeros((4, 9, 9, 9)), "channels"), (picture_array(1), "least 2")],
)
def test_unusable_arrays_are_refused(images, message):
    with pytest.raises(InputError, match=message):
        quick().fit(images)


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        (["cat/1.png", "dog/2019/1.png", "loose.png"], ["cat", "dog", None]),
        (["train/cat/1.png", "Test/dog/1.png", "unlabeled/1.png"], ["cat", "dog", None]),
        (["seg_train/cat/1.png", "seg_test/train/1.png"], ["cat", "train"]),
        (["car/1.png", "train/1.png"], ["car", "train"]),
        (["train/1.png", "test/1.png"], [None, None]),
        (["images/cat/1.png", "images/dog/1.png"], ["cat", "dog"]),
    ],
)
def test_labels_come_from_class_folders(ids, labels):
    assert folder_labels(ids) == labels


@pytest.mark.parametrize("ending", ["HEIC", "avif"])
def test_a_phones_formats_are_read_upright(tmp_path, ending):
    import pillow_heif

    upright = make_pictures(1, 64)[0][0]
    exif = Image.Exif()
    exif[274] = 6  # stored on its side
    stored, file = upright.rotate(90), tmp_path / f"photo.{ending}"
    pillow_heif.register_heif_opener()
    stored.save(file, quality=95, exif=exif.tobytes())
    pixels = data.read("images", tmp_path, Settings()).pixels[0]
    assert np.abs(pixels.transpose(1, 2, 0) - np.array(upright, float)).mean() < 4
