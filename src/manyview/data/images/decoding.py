"""One picture, in whatever form, as a square of pixels (size, size, channels) in its native type."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from manyview.core.errors import InputError, optional

WHITE = (255, 255, 255, 255)
BITS_PER_SAMPLE = ExifTags.Base.BitsPerSample
ORIENTATION = ExifTags.Base.Orientation
TIFF_ALPHA = (1, 2)  # the values of ExtraSamples that mean transparency

# Pillow logs an error for each TIFF of many bands, which tifffile then reads.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


def decode(item: Any, size: int, as_bands: bool = False) -> np.ndarray:
    """A file, Pillow image or array: its upright central square, as RGB unless it has or is wanted `as_bands`."""
    if isinstance(item, Image.Image):
        return _from_pillow(item.copy(), size)
    if not isinstance(item, str):
        return _from_array(channels_last(np.asarray(item)), size, as_bands)
    is_tiff = item.lower().endswith((".tif", ".tiff"))
    try:
        with Image.open(item) as image:
            if not _exceeds_pillow(image):
                if as_bands and image.mode == "RGBA":  # the fourth channel is then a band, such as infrared
                    return _from_array(np.asarray(ImageOps.exif_transpose(image)), size, as_bands)
                return _from_pillow(image, size)
            if image.format == "PNG":
                codecs = optional("imagecodecs", "images", f"{item}: reading 16-bit colour")
                values = codecs.png_decode(Path(item).read_bytes())
                return _from_array(values, size, as_bands, image.getexif().get(ORIENTATION, 1))
    except Image.DecompressionBombError as error:
        raise _too_large(item) from error
    except MemoryError as error:
        raise InputError(f"{item}: is too large to decode in the memory that is free. Shrink or remove it.") from error
    except UnidentifiedImageError:
        if not is_tiff or not _starts_like_tiff(item):
            raise ValueError("not an image") from None
    return _from_tiff(item, size, as_bands)


def decode_whole(path: str, width: int, height: int) -> np.ndarray:
    """The upright picture in 8-bit RGB, resized to fit the top left of a grey canvas."""
    try:
        with Image.open(path) as image:
            image.draft(None, (max(width, height),) * 2)
            ImageOps.exif_transpose(image, in_place=True)
            picture = _as_rgb(_eight_bits(image) if image.mode == "I" or image.mode.startswith("I;16") else image)
            return np.asarray(ImageOps.pad(picture, (width, height), Image.Resampling.BILINEAR, "grey", (0, 0)))
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except UnidentifiedImageError:
        raise ValueError("not an image") from None


def _eight_bits(image: Image.Image) -> Image.Image:
    """The highest that are used: many cameras fill only 10 or 12 of 16."""
    values = _deep_grey(image)
    return Image.fromarray((values >> max(0, int(values.max()).bit_length() - 8)).astype(np.uint8))


def upright_size(path: str) -> tuple[int, int]:
    with Image.open(path) as image:
        turned = image.getexif().get(ORIENTATION, 1) > 4 and image.format != "TIFF"  # whose size is upright already
        return (image.height, image.width) if turned else image.size


def shorter_side(item: Any) -> int:
    """Without decoding, where the form allows."""
    if not isinstance(item, str):
        return min(channels_last(np.asarray(item)).shape[:2])
    with catch_warnings(action="ignore"), suppress(UnidentifiedImageError), Image.open(item) as image:
        if image.format != "TIFF" or not _exceeds_pillow(image):
            return min(image.size)
    with optional("tifffile", "images", "Reading this image").TiffFile(item) as file:
        return sorted(file.series[0].shape)[-2]


def _too_large(path: str) -> InputError:
    return InputError(f"{path}: has more than {_most_pixels():,} pixels. Shrink it, or move it out of the folder.")


def _most_pixels() -> float:
    return 2 * (Image.MAX_IMAGE_PIXELS or np.inf)


def _starts_like_tiff(path: str) -> bool:
    with Path(path).open("rb") as file:
        return file.read(2) in (b"II", b"MM")


def _exceeds_pillow(image: Any) -> bool:
    """Whether Pillow would cut this file to 8 bits, or drop some of its bands."""
    if image.format == "PNG":
        return image.mode in ("RGB", "RGBA", "LA") and ";16" in str(image.tile[0].args)
    if image.format != "TIFF":
        return False
    tags = image.tag_v2
    bits = np.ravel(tags.get(BITS_PER_SAMPLE, 1))
    is_stack = any(word in str(tags.get(ExifTags.Base.ImageDescription)) for word in ('"shape"', "channels=", "SizeC"))
    return len(bits) > len(image.getbands()) or (len(bits) > 1 and bits[0] > 8) or (is_stack and image.n_frames > 1)


def _from_tiff(path: str, size: int, as_bands: bool) -> np.ndarray:
    with optional("tifffile", "images", f"{path}: reading a TIFF of many bands or bits").TiffFile(path) as file:
        series, page = file.series[0], file.pages[0]
        if page.imagelength * page.imagewidth > _most_pixels():
            raise _too_large(path)
        values = series.asarray()
        if series.axes == "QYX":  # an array saved as it was, with nothing to say which axis is which
            values = channels_last(values)
        else:
            values = np.moveaxis(values, [series.axes.index(axis) for axis in "YX"], [0, 1])
            values = values.reshape(*values.shape[:2], -1)
        # Writers tag any fourth band as transparency. One that is nowhere opaque is a measurement.
        opaque = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
        has_alpha = any(kind in TIFF_ALPHA for kind in page.extrasamples) and values[..., -1].max() == opaque
        is_picture = values.shape[2] in (1, 3) or (has_alpha and values.shape[2] <= 4)
        return _from_array(values, size, as_bands or not is_picture, page.tags.valueof(ORIENTATION, 1))


def _from_pillow(image: Image.Image, size: int) -> np.ndarray:
    image.draft(None, (size, size))  # lets a JPEG decode at a fraction of its size
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return _from_array(_deep_grey(image)[..., None], size)
    return np.asarray(_resize(_as_rgb(image), size))


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, WHITE), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    if image.mode == "I" and values.min() >= 0 and values.max() <= 65535:
        values = values.astype(np.uint16)
    if "transparency" in image.info:
        values = np.where(values == image.info["transparency"], 65535, values).astype(np.uint16)
    return values


def _resize(image: Image.Image, size: int) -> Image.Image:
    if image.size == (size, size):
        return image
    return ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)


def channels_last(values: np.ndarray) -> np.ndarray:
    """An array of one image as (height, width, channels). The channels are the shorter end."""
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3 or (values.shape[0] == values.shape[2] > 4):
        raise ValueError(f"cannot tell the height, width and channels of the shape {values.shape}")
    return values if values.shape[2] <= max(4, values.shape[0]) else np.moveaxis(values, 0, -1)


def _from_array(values: np.ndarray, size: int, as_bands: bool = False, orientation: int = 1) -> np.ndarray:
    """A picture is floats in [0, 1], uint16, or other integers in [0, 255]. Bands may hold any numbers."""
    deep = values.dtype.kind == "u" and values.itemsize == 2
    if as_bands or values.shape[2] > 4:
        if not np.isfinite(values).all():
            raise ValueError("some pixels are not finite")
        bands = _resize_bands(values, size, orientation)
        return np.rint(bands).astype(values.dtype.newbyteorder("=")) if deep or values.dtype == np.uint8 else bands
    if values.dtype.kind in "iu" and not deep:
        values = _check_range(values, 255).astype(np.uint8, copy=False)
        return _from_pillow(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values), size)
    unit = values / np.float32(65535) if deep else _check_range(values, 1)
    if unit.shape[2] in (2, 4):
        unit = 1 + (unit[..., :-1] - 1) * unit[..., -1:]
    return np.broadcast_to(np.rint(_resize_bands(unit, size, orientation) * 65535).astype(np.uint16), (size, size, 3))


def _resize_bands(values: np.ndarray, size: int, orientation: int) -> np.ndarray:
    resized = []
    for band in np.moveaxis(values, -1, 0):
        image = _resize(Image.fromarray(band.astype(np.float32)), size)
        image.getexif()[ORIENTATION] = orientation
        ImageOps.exif_transpose(image, in_place=True)
        resized.append(np.asarray(image))
    return np.stack(resized, axis=-1)


def _check_range(values: np.ndarray, white: int) -> np.ndarray:
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(
            f"{values.dtype} pixels must lie between 0 and {white}, and these run from {values.min():g} to "
            f"{values.max():g}; give uint8, uint16, or floats scaled to between 0 and 1"
        )
    return values
