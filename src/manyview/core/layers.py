"""Network pieces that encoders and terms share."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def batch_norms(module: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    return [layer for layer in module.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


def perceptron(widths: Sequence[int], normalised: bool = True) -> nn.Sequential:
    """Linear layers from the first width to the last, with ReLU between them, after a batch norm if `normalised`."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths[:-1]):
        norm = [nn.BatchNorm1d(after)] if normalised else []
        layers += [nn.Linear(before, after, bias=not normalised), *norm, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))
