"""One picture, in whatever form, as a square of RGB pixels."""

import numpy as np
from PIL import Image, ImageOps

BACKGROUND = (255, 255, 255, 255)


def square(image: Image.Image, size: int) -> np.ndarray:
    """The upright image's central square as (size, size, 3): uint16 for deep images, else uint8."""
    image.draft(None, (size, size))  # lets a JPEG decode at a fraction of its size
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return from_array(_deep_grey(image), size)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return np.asarray(_resize(image if image.mode == "RGB" else image.convert("RGB"), size))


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
    """An array of one image as (height, width, channels)."""
    if values.ndim == 2:
        return values[..., None]
    if values.ndim == 3 and values.shape[2] <= 4:
        return values
    if values.ndim == 3 and values.shape[0] <= 4:
        return np.moveaxis(values, 0, -1)
    raise ValueError(f"an image is (height, width) or has 1 to 4 channels, and this one is {values.shape}")


def from_array(values: np.ndarray, size: int) -> np.ndarray:
    """As `square`, for floats in [0, 1], uint16, or other integers in [0, 255]."""
    values = channels_last(values)
    deep = values.dtype.kind == "u" and values.itemsize == 2
    if values.dtype.kind in "iu" and not deep:
        _check_range(values, 255)
        values = values.astype(np.uint8, copy=False)
        return square(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values), size)
    unit = values / np.float32(65535) if deep else _check_range(values, 1).astype(np.float32)
    if unit.shape[2] in (2, 4):
        unit = 1 + (unit[..., :-1] - 1) * unit[..., -1:]
    bands = [np.asarray(_resize(Image.fromarray(band), size)) for band in np.moveaxis(unit, -1, 0)]
    return np.broadcast_to(np.rint(np.stack(bands, -1) * 65535).astype(np.uint16), (size, size, 3))


def _check_range(values: np.ndarray, white: int) -> np.ndarray:
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(
            f"{values.dtype} pixels must lie between 0 and {white}, and these run from {values.min():g} to "
            f"{values.max():g}; give uint8, uint16, or floats scaled to between 0 and 1"
        )
    return values
