"""An encoder for features that are an embedding already."""

import torch
from torch import Tensor, nn

from manyview.core.contracts import Encoder, EncoderSettings, Features, Shape

Settings = EncoderSettings


class Identity(Encoder):
    """It passes its inputs on. Only fine-tuning changes that, by learning a weight for each."""

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.weights = nn.Parameter(torch.ones(shape))

    def forward(self, inputs: Tensor) -> Features:
        return Features(inputs, inputs * self.weights)


ENCODER = Identity
