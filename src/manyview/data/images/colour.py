"""Colour views of a batch of sRGB images (n, 3, height, width) in [0, 1], each scaled to about [-1, 1]."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

_D65_WHITE = torch.tensor([0.95047, 1.0, 1.08883])
_RGB_TO_XYZ = torch.tensor(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_MATRICES = {
    "xyz": _RGB_TO_XYZ / _D65_WHITE[:, None],
    "ab": torch.tensor([[500.0, -500.0, 0.0], [0.0, 200.0, -200.0]]) / 50,
    # Luma and two chroma axes: turning the last two turns the hue.
    "yiq": torch.tensor([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]]),
    "cbcr": 4 * torch.tensor([[-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]),
}
_MATRICES["yiq_to_rgb"] = _MATRICES["yiq"].inverse()


@cache
def matrix(name: str, device: torch.device) -> Tensor:
    return _MATRICES[name].to(device)


def mix(weights: Tensor, images: Tensor) -> Tensor:
    """Apply a matrix over the channels: one for the whole batch, or one for each image."""
    return torch.bmm(weights.expand(images.shape[0], -1, -1), images.flatten(2)).unflatten(2, images.shape[2:])


def _power_above(values: Tensor, knee: float, exponent: float) -> Tensor:
    """max(values, knee) ** exponent. exp and log are several times faster than pow."""
    return values.clamp_min(knee).log_().mul_(exponent).exp_()


def _linear_light(rgb: Tensor) -> Tensor:
    knee = 0.04045
    curve = _power_above((rgb + 0.055).div_(1.055), (knee + 0.055) / 1.055, 2.4)
    return curve.add_((rgb - knee).clamp_max_(0), alpha=1 / 12.92)


def _lab_curve(rgb: Tensor, axes: slice) -> Tensor:
    """CIELAB's f of the given axes of XYZ: a cube root, continued as a line below the knee."""
    xyz = mix(matrix("xyz", rgb.device)[axes], _linear_light(rgb))
    knee = (6 / 29) ** 3
    return _power_above(xyz, knee, 1 / 3).add_(xyz.sub_(knee).clamp_max_(0), alpha=841 / 108)


def lightness(rgb: Tensor) -> Tensor:
    """(L - 50) / 50."""
    return _lab_curve(rgb, slice(1, 2)).mul_(116 / 50).sub_(66 / 50)


def chroma(rgb: Tensor) -> Tensor:
    """(a, b) / 50."""
    return mix(matrix("ab", rgb.device), _lab_curve(rgb, slice(None)))


class ColourView(NamedTuple):
    convert: Callable[[Tensor], Tensor]
    channels: int
    needs_colour: bool = False


COLOUR_VIEWS = {
    "rgb": ColourView(lambda rgb: (rgb * 2).sub_(1), 3),
    "l": ColourView(lightness, 1),
    "ab": ColourView(chroma, 2, needs_colour=True),
    "grey": ColourView(lambda rgb: mix(matrix("yiq", rgb.device)[:1], rgb).mul_(2).sub_(1), 1),
    "cbcr": ColourView(lambda rgb: mix(matrix("cbcr", rgb.device), rgb), 2, needs_colour=True),
}
