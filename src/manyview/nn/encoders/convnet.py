"""The default image encoder: a fixed whitening layer, then a few 3x3 convolutions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Self

import torch
from msgspec import Meta
from torch import Tensor, nn

from manyview.core.contracts import Batch, Shape
from manyview.core.layers import perceptron
from manyview.core.settings import Count, Whole
from manyview.nn.encoders._convolutional import Convolutional, ConvolutionalSettings, Mean

PATCH = 4
DEEPER_FROM_PIXELS = 30


class Settings(ConvolutionalSettings):
    directions: Count = 16  # of the whitening layer, which also passes on their negatives
    channels: Annotated[tuple[Count, ...], Meta(min_length=2)] = (64, 128, 256)
    residuals: Whole = 0  # further convolutions before the last
    head: Annotated[tuple[Count, ...], Meta(min_length=1)] = (512, 128)


class Whitening(nn.Module):
    """Responses to the leading principal directions of the data's patches, each at unit variance."""

    filters: Tensor
    bias: Tensor

    def __init__(self, channels: int, directions: int) -> None:
        super().__init__()
        self.register_buffer("filters", torch.zeros(2 * directions, channels, PATCH, PATCH))
        self.register_buffer("bias", torch.zeros(2 * directions))

    def fit(self, images: Tensor) -> None:
        patches = nn.functional.unfold(images, PATCH, stride=PATCH).mT.flatten(0, 1)
        variances, axes = torch.linalg.eigh(patches.T.cov().double())
        count = min(len(self.filters) // 2, len(variances))
        # The floor keeps the flattest directions, mostly compression noise, from being blown up.
        filters = (axes * (variances.clamp_min(0) + 1e-3 * variances.mean() + 1e-8).rsqrt()).T[-count:].float()
        filters = torch.cat([filters, -filters])
        self.filters[: len(filters)] = filters.unflatten(1, self.filters.shape[1:])
        self.bias[: len(filters)] = -filters @ patches.mean(0)

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.conv2d(images, self.filters, self.bias, stride=2, padding=1).relu_()


class Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        convolution = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class ConvNet(Convolutional):
    scale_free = replayable = True

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        stages: list[nn.Module] = [Whitening(shape[0], settings.directions)]
        # Each doubling of the crop adds a narrow stage, so that the last map still sees whole objects at little cost.
        extra = (shape[-1] // DEEPER_FROM_PIXELS).bit_length()
        channels = (*[max(16, settings.channels[0] // 2)] * extra, *settings.channels)
        for number, (before, after) in enumerate(pairwise((2 * settings.directions, *channels))):
            # Pooling first leaves batch norm and ReLU a quarter of the work.
            pool = [nn.MaxPool2d(2, ceil_mode=True)] if number < 2 + extra else []
            convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
            stages.append(nn.Sequential(convolution, *pool, nn.BatchNorm2d(after), nn.ReLU(inplace=True)))
        for _ in range(settings.residuals):
            stages[-2].append(Residual(channels[-2]))  # type: ignore[operator]
        self.extractor = nn.Sequential(*stages)
        self.assemble(len(stages), nn.Sequential(Mean(), perceptron((settings.channels[-1], *settings.head))))

    @classmethod
    def start(cls, encoders: Sequence[Self], overview: Batch) -> None:
        for encoder, images in zip(encoders, overview.inputs, strict=True):
            whitening = next(encoder.extractor.children())
            assert isinstance(whitening, Whitening)
            whitening.fit(images)


ENCODER = ConvNet
