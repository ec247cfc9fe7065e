"""The one decoder: a file, Pillow image or array becomes upright pixels, as sRGB or as bands."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from manyview.core.errors import InputError, optional
from manyview.core.threads import ignoring
from manyview.views.images import tiff
from manyview.views.images.profiles import array_to_srgb, image_to_srgb, transform_to_srgb
from manyview.views.images.tiff import Raster

ORIENTATION = ExifTags.Base.Orientation
# A JPEG decodes faster at a fraction of its size, but looks like the full decoding only if it is then shrunk this much.
DRAFT_MARGIN = 16
FIRST_PAGE_ONLY = (
    "This run is from a version that took a TIFF stack for one picture, so it sees only the first page, or three "
    "planes as RGB. Fit a new run to use every plane as a band"
)


class Decoded(NamedTuple):
    """An image, as (height, width, channels) in its native type, and anything that the user should know of it."""

    pixels: Any  # a Pillow image, until an 8-bit picture has been resized
    is_bands: bool = False  # whether the channels are measurements, such as a stack's planes, and not RGB
    remark: str = ""


def decode(item: Any, size: int, as_bands: bool = False, format_1: bool = False, whole: bool = False) -> Decoded:
    """Return an image resized to a square.

    Args:
        item: A file's path, a Pillow image or an array.
        size: The square's side in pixels.
        as_bands: Take every channel as a band, even one that would be transparency.
        format_1: Read TIFF stacks and resize as the runs of format 1 were fitted on them.
        whole: Squeeze the whole image into the square. Otherwise it is cut to its central square.

    Returns:
        RGB as uint8 or uint16, or bands of any numbers.

    Raises:
        InputError: The image is too large, or needs a library that is not installed.
        ValueError: The image cannot be used. Decoders raise other errors too on damaged files.
    """
    pixels, is_bands, remark = _load(item, size, as_bands, format_1, exact=not format_1)
    resize = partial(_square, size=size, exact=not format_1, whole=whole)
    if isinstance(pixels, Image.Image):
        return Decoded(np.asarray(resize(pixels)), as_bands, remark)
    is_integer, native = pixels.dtype.kind == "u" and pixels.itemsize <= 2, pixels.dtype.newbyteorder("=")
    dtype = native if is_integer and not format_1 else np.float32
    bands = [resize(Image.fromarray(band.astype(dtype))) for band in np.moveaxis(pixels, -1, 0)]
    square = np.stack(list(map(np.asarray, bands)), axis=-1)
    if is_integer:
        square = np.rint(square).astype(native)
    elif not is_bands:
        square = np.rint(square * 65535).astype(np.uint16)
    return Decoded(square if is_bands else np.broadcast_to(square, (size, size, 3)), is_bands or as_bands, remark)


def decode_whole(path: str, width: int, height: int) -> Decoded:
    """The whole picture in 8-bit RGB, resized to fit the top left of a grey canvas."""
    picture, remark = decode_picture(path, max(width, height))
    canvas = ImageOps.pad(picture, (width, height), Image.Resampling.BILINEAR, "grey", (0, 0))
    return Decoded(np.asarray(canvas), False, remark)


def decode_picture(path: Any, least_side: int) -> tuple[Image.Image, str]:
    """Return the whole picture in 8-bit RGB, and any remark on it. A large JPEG may shrink to `least_side`."""
    pixels, is_bands, remark = _load(path, least_side)
    if is_bands:
        raise ValueError(f"it has {pixels.shape[2]} bands or pages, and only grey or colour pictures are taken here")
    if isinstance(pixels, np.ndarray):
        # Of 16 bits, the highest that are used: many cameras fill only 10 or 12.
        is_float = pixels.dtype.kind == "f"
        pixels = np.rint(pixels * 255) if is_float else pixels >> max(0, int(pixels.max()).bit_length() - 8)
        pixels = Image.fromarray(np.broadcast_to(pixels.astype(np.uint8), (*pixels.shape[:2], 3)))
    return pixels, remark


def upright_size(path: str) -> tuple[int, int]:
    """The width and height of the image that `decode_whole` reads."""
    with _opened(path) as image:
        if _needs_tifffile(path, image):
            return tiff.upright_size(path)
        turned = image.getexif().get(ORIENTATION, 1) > 4 and image.format != "TIFF"  # whose size is upright already
        return (image.height, image.width) if turned else image.size


def shorter_side(item: Any) -> int:
    """Without decoding, where the form allows."""
    if not isinstance(item, str):
        return min(channels_last(np.asarray(item)).shape[:2])
    with ignoring(), _opened(item) as image:
        return min(tiff.upright_size(item) if _needs_tifffile(item, image) else image.size)


def channels_last(values: np.ndarray) -> np.ndarray:
    """An array of one image as (height, width, channels). The channels are the shorter end."""
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3 or (values.shape[0] == values.shape[2] > 4):
        raise ValueError(f"cannot tell the height, width and channels of the shape {values.shape}")
    return values if values.shape[2] <= max(4, values.shape[0]) else np.moveaxis(values, 0, -1)


def _square(image: Image.Image, size: int, exact: bool, whole: bool) -> Image.Image:
    """Pillow rounds after each axis, in an order of its own. If `exact`, the order is that of an exported model."""
    if image.size == (size, size):
        return image
    if not exact:
        return ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)
    width, height = image.size if whole else (min(image.size),) * 2
    left, top = (image.width - width) / 2, (image.height - height) / 2
    image = image.resize((size, image.height), Image.Resampling.BILINEAR, (left, 0, left + width, image.height))
    return image.resize((size, size), Image.Resampling.BILINEAR, (0, top, size, top + height))


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    """The file as Pillow opens it, or None for a TIFF that it cannot open."""
    try:
        try:
            image = Image.open(path)
        except UnidentifiedImageError:
            if not tiff.is_tiff(path):
                raise ValueError("not an image") from None
            yield None
        else:
            with image:
                yield image
    except Image.DecompressionBombError as error:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(f"{path}: has more than {most:,} pixels. Shrink it, or move it out of the folder.") from error
    except MemoryError as error:
        raise InputError(f"{path}: is too large to decode in the memory that is free. Shrink or remove it.") from error


def _needs_tifffile(path: str, image: Any) -> bool:
    if image is None or image.format != "TIFF":
        return image is None
    return tiff.pillow_misreads_page(image) or tiff.exceeds_first_page(path, image)


def _load(item: Any, side: int, as_bands: bool = False, format_1: bool = False, exact: bool = False) -> Decoded:
    """The whole image. A JPEG may be decoded at a fraction of its size, if `side` pixels are enough."""
    if isinstance(item, Image.Image):
        return _from_pillow(item.copy(), as_bands)
    if not isinstance(item, str):
        return _from_raster(_untagged(channels_last(np.asarray(item))), as_bands)
    with _opened(item) as image:
        if _needs_tifffile(item, image):
            if format_1:
                return _from_tiff_as_format_1(item, image, as_bands)
            return _from_raster(tiff.read(item), as_bands)
        if image.format == "PNG" and image.mode in ("RGB", "RGBA", "LA") and ";16" in str(image.tile[0].args):
            codecs = optional("imagecodecs", "images", f"{item}: reading 16-bit colour")
            raster = _untagged(codecs.png_decode(Path(item).read_bytes()), image.info.get("icc_profile"))
            return _from_raster(raster._replace(orientation=image.getexif().get(ORIENTATION, 1)), as_bands)
        if exact:  # the fraction must also divide both sides, or the picture would shift by part of a pixel
            side = max(DRAFT_MARGIN * side, min(image.size) // math.gcd(*image.size, 8))
        image.draft(None, (side, side))
        return _from_pillow(image, as_bands)


def _from_tiff_as_format_1(path: str, image: Any, as_bands: bool) -> Decoded:
    """Such a run takes the first page of most stacks, and any three planes as RGB."""
    if image is not None and not (tiff.pillow_misreads_page(image) or tiff.is_described_stack(image)):
        return _from_pillow(image, as_bands)._replace(remark=FIRST_PAGE_ONLY)
    raster = tiff.read(path, first_series=True)
    decoded = _from_raster(raster._replace(is_bands=False) if raster.values.shape[2] == 3 else raster, as_bands)
    is_cut = image is not None and not decoded.is_bands and tiff.exceeds_first_page(path, image)
    return decoded._replace(remark=FIRST_PAGE_ONLY) if is_cut else decoded


def _untagged(values: np.ndarray, profile: bytes | None = None) -> Raster:
    return Raster(values, is_bands=values.shape[2] > 4, has_alpha=values.shape[2] in (2, 4), profile=profile)


def _from_pillow(image: Image.Image, as_bands: bool) -> Decoded:
    ImageOps.exif_transpose(image, in_place=True)
    profile = None if as_bands else image.info.get("icc_profile")
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return _from_raster(Raster(_deep_grey(image)[..., None], profile=profile))
    if as_bands and image.mode == "RGBA":  # the fourth channel is then a band, such as infrared
        return Decoded(np.asarray(image), is_bands=True)
    if not image.has_transparency_data:
        rgb, remark = image_to_srgb(image, profile)
        return Decoded(rgb, remark=remark)
    image = image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
    rgb, remark = image_to_srgb(image, profile)
    rgb.putalpha(image.getchannel("A"))
    return Decoded(Image.alpha_composite(Image.new("RGBA", rgb.size, "white"), rgb).convert("RGB"), remark=remark)


def _deep_grey(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if image.mode == "I" and values.min() >= 0 and values.max() <= 65535:
        values = values.astype(np.uint16)
    if "transparency" in image.info:
        values = np.where(values == image.info["transparency"], 65535, values).astype(np.uint16)
    return values


def _from_raster(raster: Raster, as_bands: bool = False) -> Decoded:
    """A picture is floats in [0, 1], uint16, or other integers in [0, 255]. Bands may hold any numbers."""
    values = _upright(raster.values, raster.orientation)
    if as_bands or raster.is_bands:
        if not np.isfinite(values).all():
            raise ValueError("some pixels are not finite")
        return Decoded(values, is_bands=True)
    white = 1 if values.dtype.kind not in "iu" else 65535 if values.dtype.str[1:] == "u2" else 255
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(
            f"{values.dtype} pixels must lie between 0 and {white}, and these run from {values.min():g} to "
            f"{values.max():g}; give uint8, uint16, or floats scaled to between 0 and 1"
        )
    transform, remark = transform_to_srgb(raster.profile, values.shape[2] - raster.has_alpha)
    if transform or values.shape[2] not in (1, 3):
        colour = _opaque_srgb(values / np.float32(white), raster)
        values = colour if white == 1 else np.rint(colour * white).astype(values.dtype)
    if white == 255:
        values = values.astype(np.uint8, copy=False)
        return Decoded(
            Image.fromarray(values[..., 0] if values.shape[2] == 1 else values).convert("RGB"), False, remark
        )
    return Decoded(values, False, remark)


def _opaque_srgb(values: np.ndarray, raster: Raster) -> np.ndarray:
    """Floats in [0, 1], converted to sRGB and laid over white."""
    colour, alpha = (values[..., :-1], values[..., -1:]) if raster.has_alpha else (values, np.float32(1))
    if raster.is_premultiplied:
        colour = np.minimum(colour / np.maximum(alpha, 1e-12), 1)
    return 1 + (array_to_srgb(colour, raster.profile) - 1) * alpha


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, which says where the first row and the first column belong."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
