"""Converting pixels from an embedded ICC colour profile to sRGB."""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from manyview.core.errors import optional

UNUSABLE = "The colour profile is damaged or is for another kind of image, so it was ignored"
_SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
# The profiles that can describe pixels of 1, 3 or 4 channels. Grey images often keep the profile of an RGB original.
_SPACES = {1: ("GRAY", "RGB"), 3: ("RGB",), 4: ("CMYK",)}
_MODES = {"GRAY": "L", "RGB": "RGB", "CMYK": "CMYK"}


@lru_cache(maxsize=16)
def transform_to_srgb(profile: bytes | None, channels: int) -> tuple[ImageCms.ImageCmsTransform | None, str]:
    """The transform to sRGB, or None if it would change nothing, and a remark if the profile cannot be used."""
    if not profile:
        return None, ""
    try:
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        if (space := source.profile.xcolor_space.strip()) not in _SPACES[channels]:
            return None, UNUSABLE
        transform = ImageCms.buildTransform(source, _SRGB, _MODES[space], "RGB")
    except (OSError, TypeError, ValueError, ImageCms.PyCMSError):
        return None, UNUSABLE
    # sRGB has many profiles under many names, so it is recognised by leaving colours as they are.
    grid = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64) * np.uint8(17)
    probe = Image.fromarray(grid.transpose(1, 2, 0)).convert(_MODES[space])
    change = np.abs(np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))).max()
    return (transform if change > 1 else None), ""


def image_to_srgb(image: Image.Image, profile: bytes | None) -> tuple[Image.Image, str]:
    """An 8-bit image in sRGB without its transparency, and a remark if the profile cannot be used."""
    channels = 4 if image.mode == "CMYK" else 1 if image.mode in ("1", "L", "LA") else 3
    transform, remark = transform_to_srgb(profile, channels)
    if transform:
        return transform.apply(image.convert(transform.input_mode)), remark
    return (image if image.mode == "RGB" else image.convert("RGB")), remark


def array_to_srgb(values: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert grey, RGB or CMYK floats in [0, 1], which Pillow would cut to 8 bits. Grey may stay grey."""
    transform, _ = transform_to_srgb(profile, values.shape[2])
    if transform is None:
        return (1 - values[..., :3]) * (1 - values[..., 3:]) if values.shape[2] == 4 else values
    codecs = optional("imagecodecs", "images", "Applying a colour profile to more than 8 bits")
    space = next(space for space, mode in _MODES.items() if mode == transform.input_mode)
    shape = (*values.shape[:2], Image.getmodebands(transform.input_mode))
    # As integers, because Little CMS takes floats of CMYK for percentages.
    given = np.rint(np.broadcast_to(values, shape) * np.float32(65535), order="C").astype(np.uint16)
    given = given[..., 0] if space == "GRAY" else given
    converted = codecs.cms_transform(given, profile, _SRGB.tobytes(), colorspace=space.lower(), outcolorspace="rgb")
    return converted / np.float32(65535)
