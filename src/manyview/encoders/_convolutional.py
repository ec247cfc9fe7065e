"""What the convolutional encoders share: named stages, a head, and an embedding from any of them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from manyview.core.contracts import Encoder, EncoderSettings, Features
from manyview.core.errors import unknown
from manyview.core.settings import Count


class ConvolutionalSettings(EncoderSettings):
    layer: str = "high"  # the embedding: "high", or a stage such as "conv3"
    grid: Count = 2  # a stage's map is averaged down to this many cells a side


class Convolutional(Encoder):
    def assemble(self, stages: list[nn.Module], head: nn.Module) -> None:
        self.extractor = nn.Sequential(*stages).to(memory_format=torch.channels_last)
        self.head = head
        self.layers = [f"conv{number + 1}" for number in range(len(stages))]
        if self.settings.layer not in [*self.layers, "high"]:
            raise unknown("encoder.layer", self.settings.layer, [*self.layers, "high"])

    def forward(self, inputs: Tensor) -> Features:
        low = self.extractor(inputs.contiguous(memory_format=torch.channels_last))
        return Features(low, normalize(self.head(low).float()))

    def embed(self, inputs: Tensor) -> Tensor:
        if self.settings.layer == "high":
            return super().embed(inputs)
        stages = self.extractor[: self.layers.index(self.settings.layer) + 1]
        maps = stages(inputs.contiguous(memory_format=torch.channels_last))
        return adaptive_avg_pool2d(maps, self.settings.grid).flatten(1)
