"""The readers' resizing as tensor operations, so that an exported model takes any size."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Pillow rounds its weights to this fraction. Many sums end in exactly a half, so that decides how they are rounded.
WEIGHT_UNIT = 2**22


def to_square(
    pixels: Tensor, size: int, by_area: bool = False, levels: Sequence[int] = (), whole: bool = False
) -> Tensor:
    """Resize (n, channels, height, width) to `size` pixels a side, in the same type.

    ONNX's own Resize cannot crop at a fraction of a pixel, nor let its filter reach beyond the crop, as the readers do.

    Args:
        pixels: uint8 or float32.
        size: The side of the result.
        by_area: Resize as the video reader does with OpenCV, and not by Pillow's bilinear filter.
        levels: For floats that stand for integers, what each channel was divided by. They are rounded as those are.
        whole: Squeeze the whole image into the square. Otherwise it is cut to its central square.
    """
    # The sides are counted within the graph, so that they stay variables in it.
    rows, columns = (torch.ones(length).cumsum(0).double() for length in pixels.shape[2:])
    scale = torch.tensor(levels or [1], dtype=torch.float32)[:, None, None]
    side, values = torch.minimum(rows[-1], columns[-1]), (pixels * scale).double()
    for ends in (columns, rows):
        weights = (_area if by_area else _bilinear)(ends - 0.5, ends[-1], ends[-1] if whole else side, size)
        weights = (weights / weights.sum(0) * WEIGHT_UNIT + 0.5).floor() / WEIGHT_UNIT
        values = (values @ weights).transpose(2, 3)
        # Pillow rounds after each axis, and OpenCV only at the end.
        if (levels or not pixels.is_floating_point()) and (ends is rows or not by_area):
            values = (values + 0.5).floor()
    return (values / scale).to(pixels.dtype)


def _bilinear(centres: Tensor, length: Tensor, side: Tensor, size: int) -> Tensor:
    """The weight of each old pixel in each new one: a triangle, which widens as the image shrinks."""
    step = side / size
    new_centres = (length - side) / 2 + (torch.arange(size) + 0.5) * step
    return (1 - (centres[:, None] - new_centres).abs() / step.clamp_min(1)).relu()


def _area(centres: Tensor, length: Tensor, side: Tensor, size: int) -> Tensor:
    """How far each old pixel overlaps each new one, when the whole frame is resized and then cropped."""
    resized = (length * size / side).round()
    step = length / resized
    new_centres = (((resized - size) / 2).floor() + torch.arange(size) + 0.5) * step
    return ((step + 1) / 2 - (centres[:, None] - new_centres).abs()).clamp(0, 1).minimum(step)
