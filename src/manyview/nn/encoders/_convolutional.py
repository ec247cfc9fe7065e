"""What the image encoders share: an extractor in stages, a head, and an embedding from any of them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from manyview.core.contracts import Encoder, EncoderSettings, Features, Shape
from manyview.core.errors import InputError, unknown
from manyview.core.settings import Count


class ConvolutionalSettings(EncoderSettings):
    layer: str = "low"  # the embedding: "high", "low" (the last map), or a stage's map, such as "conv3"
    grid: Count = 2  # a map is averaged down to this many cells a side


class Mean(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return adaptive_avg_pool2d(maps, 1).flatten(1)


class Convolutional(Encoder):
    extractor: nn.Module

    def __init__(self, settings: ConvolutionalSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        if len(shape) != 3:
            raise InputError(f"The {type(self).__name__} encoder takes images. Choose another encoder.kind.")
        self.layer = settings.layer

    def assemble(self, depth: int, head: nn.Module) -> None:
        """Call this once `extractor` is set."""
        self.extractor.to(memory_format=torch.channels_last)
        self.head, self.depth = head, depth
        self.depths = {f"conv{number}": number for number in range(1, depth + 1)} | {"low": depth}
        if self.layer not in (layers := [*self.depths, "high"]):
            raise unknown("layer", self.layer, layers)

    def maps(self, images: Tensor, depth: int) -> list[Tensor]:
        """The output of each of the first `depth` stages."""
        maps = [images.contiguous(memory_format=torch.channels_last)]
        for stage in list(self.extractor.children())[:depth]:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def forward(self, inputs: Tensor) -> Features:
        stages = self.maps(inputs, self.depth)
        return Features(stages[-1], self._high(stages[-1]), stages=stages)

    def embed(self, inputs: Tensor) -> Tensor:
        if self.layer == "high":
            return super().embed(inputs)
        return self._pool(self.maps(inputs, self.depths[self.layer])[-1])

    def embed_layers(self, inputs: Tensor) -> dict[str, Tensor]:
        maps = self.maps(inputs, self.depth)
        layers = {name: self._pool(maps[depth - 1]) for name, depth in self.depths.items()}
        return {**layers, "high": self._high(maps[-1])}

    def _high(self, low: Tensor) -> Tensor:
        return normalize(self.head(low).float())

    def _pool(self, maps: Tensor) -> Tensor:
        return adaptive_avg_pool2d(maps, min(self.settings.grid, maps.shape[-1])).flatten(1)
