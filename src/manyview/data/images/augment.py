"""Augmentation of a whole batch at once, in which each image has its own parameters."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from manyview.core.randomness import drawn
from manyview.data.images.colour import matrix, mix
from manyview.data.images.settings import Augmentation

WIDEST_ASPECT = 4 / 3
JITTERED_SHARE = 0.8


def _draw(count: int, images: Tensor, generator: torch.Generator) -> Tensor:
    return drawn(torch.rand, (count, len(images)), generator, images.device)


class Windows(NamedTuple):
    """A rectangle in each image, where the image spans -1 to 1. A negative width mirrors it."""

    x: Tensor
    y: Tensor
    half_width: Tensor
    half_height: Tensor

    @classmethod
    def draw(cls, images: Tensor, settings: Augmentation, generator: torch.Generator) -> "Windows":
        area, aspect, left, top, flip = _draw(5, images, generator)
        scale = (settings.min_area + (1 - settings.min_area) * area).sqrt()
        stretch = (math.log(WIDEST_ASPECT) * (aspect - 0.5)).exp()
        width, height = (scale * stretch).clamp_max(1), (scale / stretch).clamp_max(1)
        mirror = torch.where(flip < 0.5 * settings.flip, -1, 1)
        return cls((1 - width) * (2 * left - 1), (1 - height) * (2 * top - 1), width * mirror, height)

    def cut(self, images: Tensor, height: int, width: int) -> Tensor:
        """What they show, resized to so many pixels."""
        down, across = ((torch.arange(side, device=images.device) * 2 + 1) / side - 1 for side in (height, width))
        grid = images.new_empty(len(images), height, width, 2)
        grid[..., 0] = (self.half_width.outer(across) + self.x[:, None])[:, None, :]
        grid[..., 1] = (self.half_height.outer(down) + self.y[:, None])[:, :, None]
        return torch.nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def crop(images: Tensor, side: int, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """Random crops, resized to `side` pixels and perhaps mirrored."""
    return Windows.draw(images, settings, generator).cut(images, side, side)


def jitter_bands(images: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """Brightness and contrast, for bands that are not colours."""
    draws = _draw(3, images, generator)[..., None, None, None]
    brightness, contrast = 1 + settings.jitter / 2 * (draws[0] < JITTERED_SHARE) * (2 * draws[1:] - 1)
    return images.mean((2, 3), keepdim=True).lerp(images, contrast).mul_(brightness)


def jitter_colours(images: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """Brightness, contrast, saturation, hue and grayscale, as one affine map of each image's colours."""
    draws = _draw(6, images, generator)
    jittered, grey = draws[0] < JITTERED_SHARE, draws[1] < settings.grayscale
    brightness, contrast, saturation, hue = 1 + settings.jitter * jittered * (2 * draws[2:] - 1)
    angle, saturation = (hue - 1) * math.pi / 2, saturation * ~grey
    turn = images.new_zeros(len(images), 3, 3)
    turn[:, 0, 0] = 1
    turn[:, 1, 1] = turn[:, 2, 2] = saturation * angle.cos()
    turn[:, 2, 1] = saturation * angle.sin()
    turn[:, 1, 2] = -turn[:, 2, 1]
    to_yiq = matrix("yiq", images.device)
    weights = (brightness * contrast)[:, None, None] * (matrix("yiq_to_rgb", images.device) @ turn @ to_yiq)
    offset = brightness * (1 - contrast) * (images.mean((2, 3)) @ to_yiq[0])
    return mix(weights, images).add_(offset[:, None, None, None]).clamp_(0, 1)
