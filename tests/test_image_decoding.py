"""TIFF's many forms and colour profiles, read alike for embedding and for detection."""

import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

from keep_runs import KEPT
from made import assert_same_embedding, picture_array
from manyview import CoCoNet, InputError, InputWarning, data, load
from manyview.data.images.settings import Settings
from manyview.data.scenes.reading import Canvas
from manyview.data.scenes.settings import Settings as SceneSettings

RGB = picture_array(1, 32)[0] | 1
RGB[0, 0] = 255
GREY, STACK = RGB[..., 0], np.ascontiguousarray(RGB.transpose(2, 0, 1))
ALPHA = np.tile(np.linspace(0, 1, 32), (32, 1))[..., None]
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def read(source):
    return data.read("images", source, Settings())


def fit(source):
    return CoCoNet(epochs=0, settings={"channels": [4, 4]}, verbose=False).fit(source)


def assert_shows(file, expected, tolerance=1):
    """In the scale of 8 bits, to both readers."""
    expected, samples = np.broadcast_to(np.atleast_3d(expected), (32, 32, 3)).transpose(2, 0, 1), read(file)
    assert not samples.is_bands
    scene = data.read("scenes", file, SceneSettings(), Canvas(32, 32))
    assert scene.sizes.tolist() == [[32, 32]]
    for pixels in (samples.pixels[0], scene.pixels[0]):
        np.testing.assert_allclose(pixels / np.iinfo(pixels.dtype).max * 255, expected, atol=tolerance)


def deep(values):
    return np.rint(values * 257.0).astype(np.uint16)


def write_pages(file, *pages):
    first, *rest = map(Image.fromarray, pages)
    first.save(file, save_all=True, append_images=rest)


def write_parts(file, *parts):
    with tifffile.TiffWriter(file) as writer:
        for values, options in parts:
            writer.write(values, metadata=None, **options)


STACKS = {
    "pages": lambda file: write_pages(file, *STACK),
    "pages and a thumbnail": lambda file: write_pages(file, *STACK, GREY[::3, ::3]),
    "appended": lambda file: [tifffile.imwrite(file, plane, append=True) for plane in STACK],
    "imagej": lambda file: tifffile.imwrite(file, STACK, imagej=True, metadata={"axes": "ZYX"}),
    "imagej with one listed page": lambda file: tifffile.imwrite(file, STACK, imagej=True, truncate=True),
    "ome": lambda file: tifffile.imwrite(file, STACK, ome=True, metadata={"axes": "ZYX"}),
    "slices in an rgb page": lambda file: tifffile.imwrite(
        file, STACK, photometric="rgb", planarconfig="separate", metadata={"axes": "ZYX"}
    ),
    "planar bands": lambda file: tifffile.imwrite(file, STACK, photometric="minisblack", planarconfig="separate"),
}


@pytest.mark.parametrize("form", STACKS)
def test_every_plane_of_a_stack_is_a_band(tmp_path, form):
    STACKS[form](tmp_path / "a.tif")
    samples = read(tmp_path)
    assert samples.is_bands
    np.testing.assert_array_equal(samples.pixels[0], STACK)


def test_a_stack_deeper_than_it_is_wide_keeps_its_axes(tmp_path):
    stack = np.random.default_rng(0).integers(999, size=(20, 16, 16), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack)
    np.testing.assert_array_equal(read(tmp_path).pixels[0], stack)


def test_stacks_of_differing_depth_and_pages_of_differing_size_are_refused(tmp_path):
    write_pages(tmp_path / "a.tif", *STACK[:2])
    write_pages(tmp_path / "b.tif", *STACK)
    Image.fromarray(RGB).save(tmp_path / "c.png")
    with pytest.raises(InputError, match=r"2 bands.*a\.tif.*3 bands.*b\.tif.*pictures.*c\.png"):
        read(tmp_path)
    write_pages(tmp_path / "d.tif", GREY, GREY[:30])
    with pytest.raises(InputError, match=r"d\.tif.*differ in size"):
        read(tmp_path / "d.tif")


def test_a_run_takes_stacks_or_pictures_as_it_was_fitted(tmp_path, photos):
    stacks = picture_array(4).transpose(0, 3, 1, 2)
    for number, stack in enumerate(stacks):
        write_pages(tmp_path / f"{number}.tif", *stack)
    with pytest.warns(InputWarning, match="3 bands"):
        model = fit(tmp_path)
    assert_same_embedding(model.transform(stacks), model.transform(tmp_path))
    with pytest.raises(InputError, match="takes 3 bands or pages, and got grey or colour pictures"):
        model.transform(photos)
    with pytest.raises(InputError, match="takes grey or colour pictures, and got 3 bands"):
        fit(photos).transform(tmp_path)


@pytest.mark.parametrize(("form", "seen"), [("pages", GREY), ("appended", GREY), ("imagej", GREY), ("ome", RGB)])
def test_a_run_of_format_1_reads_stacks_as_it_did_and_says_so(tmp_path, form, seen):
    model = load(KEPT / "format-1/runs/images")
    STACKS[form](tmp_path / "a.tif")
    with pytest.warns(InputWarning, match=r"only the first page.*a\.tif"):
        found = model.transform(tmp_path / "a.tif")
    assert_same_embedding(found, model.transform([seen]), 0.02)


PREVIEW = (RGB[::2, ::2], {"subfiletype": 1})
PALETTE = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
PICTURES = {
    "pyramid": (lambda file: write_pages(file, RGB, RGB[::2, ::2], RGB[::4, ::4]), RGB),
    "thumbnail first": (lambda file: write_parts(file, PREVIEW, (RGB, {})), RGB),
    "image below its thumbnail": (
        lambda file: write_parts(file, (PREVIEW[0], {"subfiletype": 1, "subifds": 1}), (RGB, {})),
        RGB,
    ),
    "mask": (lambda file: write_parts(file, (RGB, {}), (GREY > 0, {"subfiletype": 4, "photometric": "mask"})), RGB),
    "palette": (lambda file: write_parts(file, PREVIEW, (255 - GREY, {"colormap": PALETTE})), GREY),
    "bilevel": (
        lambda file: write_parts(file, PREVIEW, (GREY < 128, {"photometric": "miniswhite"})),
        255 * (GREY > 127),
    ),
}


@pytest.mark.parametrize("form", PICTURES)
def test_pyramids_thumbnails_and_masks_are_not_more_data(tmp_path, form):
    write, expected = PICTURES[form]
    write(tmp_path / "a.tif")
    assert_shows(tmp_path / "a.tif", expected)


def with_alpha(colour, premultiplied):
    colour = np.atleast_3d(colour)
    return np.dstack([colour * ALPHA if premultiplied else colour, 255 * ALPHA])


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("depth", ["u1", "<u2", ">u2", "f4"])
@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (GREY[..., None], {"photometric": "minisblack"}, GREY),
        (255 - GREY[..., None], {"photometric": "miniswhite"}, GREY),
        (RGB, {"photometric": "rgb"}, RGB),
        (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
        *[
            (
                with_alpha(colour, alpha == "assocalpha"),
                {"photometric": photometric, "extrasamples": [alpha]},
                255 - (255 - np.atleast_3d(colour)) * ALPHA,
            )
            for colour, photometric in ((RGB, "rgb"), (GREY, "minisblack"))
            for alpha in ("assocalpha", "unassalpha")
        ],
    ],
)
def test_a_tiff_shows_the_same_at_every_depth_and_in_either_layout(tmp_path, planar, depth, values, options, expected):
    values = (values / 255 if depth == "f4" else np.rint(values) if depth == "u1" else deep(values)).astype(depth)
    values = (np.moveaxis(values, -1, 0) if planar == "separate" else values).squeeze()
    layout = {"planarconfig": planar} if values.ndim == 3 else {}
    tifffile.imwrite(tmp_path / "a.tif", values, **options, **layout)
    assert_shows(tmp_path / "a.tif", expected, 2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_colour_is_turned_as_pillow_turns_8_bits(tmp_path, orientation):
    for name, values in (("a.tif", RGB), ("b.tif", deep(RGB))):
        tifffile.imwrite(tmp_path / name, values, extratags=[(274, "H", 1, orientation)])
    assert_shows(tmp_path / "b.tif", read(tmp_path / "a.tif").pixels[0].transpose(1, 2, 0))


def linear_light(values):
    """The inverse of sRGB's curve, from and to the scale of 8 bits."""
    return 255 * np.where(values <= 10, values / 255 / 12.92, ((values / 255 + 0.055) / 1.055) ** 2.4)


def swapped_profile():
    """sRGB, but with blue in the first channel and red in the last."""
    return SRGB.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


@pytest.mark.parametrize("ending", ["png", "tif", "webp", "jpg", "heic", "avif"])
def test_an_rgb_profile_is_applied(tmp_path, ending):
    pillow_heif.register_heif_opener()
    options = {"quality": 100, "subsampling": "4:4:4", "chroma": 444, "lossless": True}
    stored = Image.fromarray(RGB[..., ::-1])
    stored.save(file := tmp_path / f"a.{ending}", icc_profile=swapped_profile(), **options if ending != "tif" else {})
    assert_shows(file, RGB, 5)


def test_profiles_of_grey_deep_and_transparent_images_are_applied(tmp_path):
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    grey = GREY | 64  # 8 linear bits cannot hold darker shades
    Image.fromarray(np.rint(linear_light(grey)).astype(np.uint8)).save(tmp_path / "a.png", icc_profile=linear)
    Image.fromarray(deep(linear_light(grey))).save(tmp_path / "b.png", icc_profile=linear)
    tifffile.imwrite(tmp_path / "c.tif", deep(RGB[..., ::-1]), iccprofile=swapped_profile())
    transparent = Image.fromarray(np.rint(with_alpha(RGB[..., ::-1], False)).astype(np.uint8))
    transparent.save(tmp_path / "d.png", icc_profile=swapped_profile())
    for name, expected in {"a.png": grey, "b.png": grey, "c.tif": RGB, "d.png": 255 - (255 - RGB) * ALPHA}.items():
        assert_shows(tmp_path / name, expected, 2)


def black_ink_profile():
    """A printer on which only black shows, as a lut8 table from the 16 corners of CMYK to L*a*b*."""
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + identity + ramp * 4 + bytes([255, 128, 128, 0, 128, 128]) * 8
    table += ramp * 3
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"prtrCMYKLab " + SRGB[24:128]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("convert", [np.uint8, deep])
def test_a_cmyk_profile_is_applied(tmp_path, convert):
    black = np.where(GREY > 127, 0, 255)
    tifffile.imwrite(
        tmp_path / "a.tif", convert(np.dstack([RGB, black])), photometric="separated", iccprofile=black_ink_profile()
    )
    assert_shows(tmp_path / "a.tif", 255 - black, 3)


@pytest.mark.filterwarnings("error::manyview.InputWarning")
@pytest.mark.parametrize("values", [RGB, GREY])
def test_an_srgb_profile_changes_nothing(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "a.png", icc_profile=SRGB)
    assert_shows(tmp_path / "a.png", values, 1e-6)


@pytest.mark.parametrize("profile", [b"nonsense", SRGB[:200], black_ink_profile()], ids=["text", "cut", "cmyk"])
def test_an_unusable_profile_is_named_and_ignored(tmp_path, profile):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=profile)
    with pytest.warns(InputWarning, match=r"colour profile.*a\.png"):
        assert_shows(tmp_path / "a.png", RGB)


def wide_pair(dtype=np.uint8, channels=3):
    """Two wide images that differ only near the left side."""
    pair = np.random.default_rng(0).integers(100, 140, (1, 18, 48, channels)).repeat(2, axis=0)
    pair[1, :, :6] = 255
    return pair.astype(dtype)


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.uint16, 3), (np.float32, 6)])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 1, 3)], ids=["wide", "tall"])
def test_the_whole_image_is_seen_whatever_its_shape(dtype, channels, axes):
    pixels = read(wide_pair(dtype, channels).transpose(axes)).pixels
    near_side = pixels[1, :, :, 0] if axes[1] == 1 else pixels[1, :, 0]
    np.testing.assert_allclose(near_side, 255, atol=0.01)


@pytest.mark.parametrize("whole", [True, False])
def test_a_saved_run_sees_as_much_of_an_image_as_it_was_fitted_on(tmp_path, whole):
    CoCoNet(epochs=0, settings={"channels": [4, 4], "whole": whole}).fit(wide_pair(), out=tmp_path / "run")
    assert np.allclose(*load(tmp_path / "run").transform(wide_pair()), atol=1e-5) != whole


def test_a_run_of_format_1_still_sees_the_central_square():
    np.testing.assert_allclose(*load(KEPT / "format-1/runs/images").transform(wide_pair()), atol=1e-5)
