"""The TIFF files that Pillow would misread: stacks of pages, many bands, and colour of more than 8 bits."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from manyview.core.errors import optional
from manyview.core.memory import require_memory

Tag = ExifTags.Base
WHITE_IS_ZERO, RGB, PALETTE, CMYK, YCBCR = 0, 2, 3, 5, 6  # values of PhotometricInterpretation
ASSOCIATED_ALPHA, UNASSOCIATED_ALPHA = 1, 2  # values of ExtraSamples
THUMBNAIL_AREA = 0.3  # the most, as a share of the image. Each level of a pyramid has about a quarter.

# Pillow logs an error for each TIFF of many bands, which tifffile then reads.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


class Raster(NamedTuple):
    """Pixels as they are stored, (height, width, channels), and what the file says of them."""

    values: np.ndarray
    is_bands: bool = False  # otherwise grey, RGB or CMYK, and then perhaps alpha
    has_alpha: bool = False
    is_premultiplied: bool = False
    profile: bytes | None = None
    orientation: int = 1


def is_tiff(path: str) -> bool:
    with Path(path).open("rb") as file:
        return path.lower().endswith((".tif", ".tiff")) and file.read(2) in (b"II", b"MM")


def pillow_misreads_page(image: Any) -> bool:
    """Whether it would drop bands or bits of the first page, or ignore their sign, polarity or arrangement."""
    tags = image.tag_v2
    bits = np.ravel(tags.get(Tag.BitsPerSample, 1))
    return bool(
        len(bits) > len(image.getbands())
        or (bits[0] > 8 and (len(bits) > 1 or tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO))
        or (bits[0] == 8 and 2 in np.ravel(tags.get(Tag.SampleFormat, 1)))
        or (tags.get(Tag.PlanarConfiguration) == 2 and image.mode not in ("RGB", "CMYK"))
    )


def _is_described_as(image: Any, *words: str) -> bool:
    return any(word in str(image.tag_v2.get(Tag.ImageDescription)) for word in words)


def is_described_stack(image: Any) -> bool:
    """The only stacks of which runs of format 1 saw more than the first page."""
    return image.is_animated and _is_described_as(image, '"shape"', "channels=", "SizeC")


def exceeds_first_page(path: str, image: Any) -> bool:
    """Whether the file holds more data than the picture that Pillow has opened."""
    # ImageJ lists only the first page of a large stack, and tifffile stores three planes in one page.
    is_preview = image.tag_v2.get(Tag.NewSubfileType, 0) & 1
    if not (image.is_animated or is_preview or _is_described_as(image, "images=", '"axes"')):
        return False
    with _open(path) as file:
        parts = _full_series(file)
        return _is_stack(parts) or parts[0].keyframe.offset != file.pages.first.offset


def _open(path: str) -> Any:
    # One file is one sample, even if its OME metadata names others.
    tifffile = optional("tifffile", "images", f"{path}: reading a TIFF of several pages, bands or bits")
    return tifffile.TiffFile(path, _multifile=False)


def _full_series(file: Any) -> list[Any]:
    """tifffile's series of pages, without masks, thumbnails and the smaller levels of a pyramid."""
    parts = [part for part in file.series if not part.keyframe.is_mask]
    parts = [part for part in parts if not part.keyframe.is_reduced] or parts
    areas = [part.keyframe.imagewidth * part.keyframe.imagelength for part in parts]
    return [part for part, area in zip(parts, areas, strict=True) if area > THUMBNAIL_AREA * max(areas)]


def _is_stack(parts: list[Any]) -> bool:
    page = parts[0].keyframe
    return len(parts) > 1 or parts[0].size > page.size or not {"Z", "T"}.isdisjoint(parts[0].axes)


def _image_axes(part: Any) -> list[int]:
    """Which are the height and the width. An array with its bands last is stored as one thin page for each row."""
    if part.axes == "QYX" and part.shape[2] < min(part.shape[:2]):
        return [0, 1]
    return [part.axes.index(axis) for axis in "YX"]


def upright_size(path: str) -> tuple[int, int]:
    with _open(path) as file:
        part = _full_series(file)[0]
        height, width = (part.shape[axis] for axis in _image_axes(part))
        return (height, width) if part.keyframe.tags.valueof(Tag.Orientation, 1) > 4 else (width, height)


def read(path: str, first_series: bool = False) -> Raster:
    """Every plane of the file as a channel, in the file's order."""
    with _open(path) as file:
        parts = _full_series(file)[: 1 if first_series else None]
        if math.prod(parts[0].shape[axis] for axis in _image_axes(parts[0])) > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
            raise Image.DecompressionBombError
        require_memory(sum(part.nbytes for part in parts), f"{path}: decoding it", "Shrink or remove it.")
        planes, page = [_planes(part) for part in parts], parts[0].keyframe
        if len(sizes := {f"{plane.shape[1]}x{plane.shape[0]}" for plane in planes}) > 1:
            raise ValueError(f"its pages differ in size ({', '.join(sorted(sizes))}); save each as a file of its own")
        values = np.concatenate(planes, axis=2) if len(planes) > 1 else planes[0]
        colours = {RGB: 3, YCBCR: 3, PALETTE: 3, CMYK: 4}.get(page.photometric, 1)
        kind = page.extrasamples[0] if len(page.extrasamples) == 1 else None
        # Writers tag any fourth band as transparency. One that is nowhere opaque is a measurement.
        has_alpha = kind == ASSOCIATED_ALPHA or (kind == UNASSOCIATED_ALPHA and values[..., -1].max() == _white(page))
        is_bands = values.shape[2] != colours + has_alpha or (_is_stack(parts) and values.shape[2] > 1)
        orientation = page.tags.valueof(Tag.Orientation, 1)
        return Raster(values, is_bands, has_alpha, kind == ASSOCIATED_ALPHA, page.iccprofile, orientation)


def _white(page: Any) -> int:
    return 1 if page.dtype.kind == "f" else 2 ** (int(np.max(page.bitspersample)) - (page.dtype.kind == "i")) - 1


def _planes(part: Any) -> np.ndarray:
    page, values = part.keyframe, np.moveaxis(part.asarray(), _image_axes(part), [0, 1])
    if page.photometric == PALETTE and part.kind != "imagej":  # ImageJ's palette only says how to display the values
        values = page.colormap.T[values.astype(np.intp)]
    elif page.bitspersample in (1, 2, 4):
        values = values * np.uint8(255 // _white(page))
    values = values.reshape(*values.shape[:2], -1)
    if page.tags.valueof(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
        grey = values[..., :: page.samplesperpixel if set(page.extrasamples) - {0} else 1]  # and not alpha
        np.subtract(255 if values.dtype == np.uint8 else _white(page), grey, out=grey)
    return values
