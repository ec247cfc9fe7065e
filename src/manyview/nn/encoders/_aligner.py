"""A head that aligns one view with the others: a linear map, and a hidden layer that learns what it misses."""

import torch
from torch import Tensor, nn

from manyview.core.contracts import Encoder, Features
from manyview.core.randomness import drawn


def dropped(values: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Return the values after dropout."""
    return values * ((drawn(torch.rand, values.shape, generator, values.device) >= share) / (1 - share))


class Aligner(Encoder):
    """It starts as the `linear` map that it is given, since the hidden layer's output starts at zero."""

    def __init__(self, linear: Tensor, hidden: int, dropout: float) -> None:
        super().__init__(None, linear.shape[:1])
        self.linear = nn.Parameter(linear.clone())
        self.hidden = nn.Linear(len(linear), hidden)
        self.output = nn.Parameter(torch.zeros(hidden, linear.shape[1]))
        # The trainer seeds only a step's own generator, which an encoder does not get.
        self.dropout, self.generator = dropout, torch.Generator().manual_seed(int(torch.randint(2**31, ())))

    def forward(self, inputs: Tensor) -> Features:
        units = self.hidden(inputs).relu()
        return Features(inputs, inputs @ self.linear + dropped(units, self.dropout, self.generator) @ self.output)
