"""A multilayer perceptron for each view of a table."""

from typing import Annotated

from msgspec import Meta
from torch import Tensor
from torch.nn.functional import normalize

from manyview.core.contracts import Encoder, EncoderSettings, Features, Shape
from manyview.core.errors import InputError
from manyview.core.layers import perceptron
from manyview.core.settings import Count


class Settings(EncoderSettings):
    n_components: Count = 32
    hidden: Annotated[tuple[Count, ...], Meta(min_length=1)] = (256,)


class MLP(Encoder):
    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        if len(shape) != 1:
            raise InputError("The mlp encoder takes rows of a table. Choose another encoder.kind.")
        layers = perceptron((shape[0], *settings.hidden, settings.n_components))
        self.extractor, self.head = layers[:-1], layers[-1]

    def forward(self, inputs: Tensor) -> Features:
        low = self.extractor(inputs)
        return Features(low, normalize(self.head(low).float()))


ENCODER = MLP
