"""CoCoNet's published encoder: half of an AlexNet, with batch norm. For video it is whole."""

from typing import Annotated

import torch
from msgspec import Meta
from torch import nn

from manyview.core.contracts import Shape
from manyview.core.layers import perceptron
from manyview.core.settings import Count
from manyview.nn.encoders._convolutional import Convolutional, ConvolutionalSettings

# Channels, kernel and stride of each convolution.
LARGE = ((48, 11, 4), (128, 5, 1), (192, 3, 1), (192, 3, 1), (128, 3, 1))
SMALL = ((48, 3, 1), (96, 3, 1), (192, 3, 1), (192, 3, 1), (96, 3, 1))
LARGE_FROM_PIXELS = 128
POOLED_STAGES = (0, 1, 4)
SPLIT_STAGES = (1, 3, 4)


class Settings(ConvolutionalSettings):
    depth: Annotated[int, Meta(ge=1, le=5)] = 5  # the convolutions kept
    whole: bool = False  # both halves, joined at the third convolution: CaffeNet
    head: Annotated[tuple[Count, ...], Meta(min_length=1)] = (2048, 2048, 128)


class HalfAlexNet(Convolutional):
    scale_free = replayable = True

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        large = shape[-1] >= LARGE_FROM_PIXELS
        stages: list[nn.Module] = []
        before = shape[0]
        for number, (after, kernel, stride) in enumerate(LARGE if large else SMALL):
            after, groups = (2 * after, 2 if number in SPLIT_STAGES else 1) if settings.whole else (after, 1)
            convolution = nn.Conv2d(before, after, kernel, stride, min(kernel // 2, 2), groups=groups, bias=False)
            pool = [nn.MaxPool2d(3 if large else 2, stride=2)] if number in POOLED_STAGES else []
            # ReLU and max pooling commute, and this order leaves ReLU less to do and to store.
            stages.append(nn.Sequential(convolution, nn.BatchNorm2d(after), *pool, nn.ReLU(inplace=True)))
            before = after
        self.extractor = nn.Sequential(*stages[: settings.depth])
        with torch.no_grad():
            last = self.extractor.eval()(torch.zeros(1, *shape))
        # Whole images give larger maps than the training crops, which the head is made for.
        flatten = nn.Sequential(nn.AdaptiveAvgPool2d(last.shape[2:]), nn.Flatten())
        self.assemble(settings.depth, nn.Sequential(flatten, perceptron((last.numel(), *settings.head))))


ENCODER = HalfAlexNet
