"""A step on several processes, which is the step that one would take.

Each process builds the whole batch and encodes a slice. The features are gathered, so each computes the whole loss and
keeps the same banks. DistributedDataParallel then averages the gradients.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel

from manyview.core.contracts import Encoder, Features
from manyview.core.errors import InputError
from manyview.core.layers import batch_norms
from manyview.core.processes import team


class _Weights(nn.ParameterList):
    def __call__(self, objective: Callable[[], Any]) -> Any:
        return objective()


def averaging(weights: Sequence[Tensor], batch_size: int) -> Callable[[Callable[[], Any]], Any]:
    """A function to call an objective with, so that its gradients for these weights are averaged."""
    if batch_size < team.size:
        raise InputError(
            f"A batch of {batch_size} samples cannot be shared among {team.size} processes. "
            "Start fewer, or if there are more samples, raise training.batch_size."
        )
    # Some recipes leave a head unused. A spare weight keeps torch from warning of those that do not.
    spare = nn.Parameter(weights[0].new_zeros(1))
    return DistributedDataParallel(_Weights([*weights, spare]), find_unused_parameters=True).__call__


def encode_slice(encoder: Encoder, inputs: Any, kept: Callable[[Features], Features]) -> Features:
    """The whole batch's features, of which this process encodes its own rows."""
    edges = torch.arange(team.size + 1) * len(inputs) // team.size
    with _whole_batch_statistics(encoder):
        low, high, nodes, stages = kept(encoder(inputs[int(edges[team.rank]) : int(edges[team.rank + 1])]))
    if nodes is not None:
        nodes = _Gathered.apply(nodes, torch.searchsorted(inputs.owners.cpu(), edges).tolist())
    low, high, *stages = (_Gathered.apply(part, edges.tolist()) for part in (low, high, *stages))
    return Features(low, high, nodes, stages)


class _Gathered(torch.autograd.Function):
    """Every process's rows, which lie between these `edges` of the whole."""

    @staticmethod
    def forward(context: Any, own: Tensor, edges: list[int]) -> Tensor:
        context.rows, counts = slice(*edges[team.rank : team.rank + 2]), [b - a for a, b in pairwise(edges)]
        parts = list(own.new_empty(team.size, max(counts), *own.shape[1:]))
        parts[team.rank][: len(own)] = own
        dist.all_gather(parts, parts[team.rank])
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # All processes have this same gradient, so their sum needs no message.
        return gradient[context.rows] * team.size, None


@contextmanager
def _whole_batch_statistics(encoder: Encoder) -> Iterator[None]:
    """As SyncBatchNorm, which refuses CPU tensors. Running statistics are taken anew after training."""
    for norm in (norms := [norm for norm in batch_norms(encoder) if norm.training]):
        norm.forward = partial(_normalised, norm)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for norm in norms:
            del norm.forward


def _normalised(norm: Any, inputs: Tensor) -> Tensor:
    weight = norm.weight if norm.affine else torch.ones_like(norm.running_mean)
    outputs = _BatchNorm.apply(inputs, weight, norm.bias, norm.eps)
    return norm.act(norm.drop(outputs)) if hasattr(norm, "act") else outputs  # timm joins the two in one layer


def _rows(values: Tensor) -> Tensor:
    return values.movedim(1, -1).flatten(0, -2).float()


def _means(count: int, *own: Tensor) -> Tensor:
    """Over the whole batch, from this process's means over `count` rows."""
    dist.all_reduce(sums := torch.stack([torch.ones_like(own[0]), *own]).double() * count)
    return sums[1:] / sums[0]


class _BatchNorm(torch.autograd.Function):
    """It keeps only its input for the backward pass, as torch's does."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
        own_mean = (rows := _rows(inputs)).mean(0)
        own_variance, own_mean = (rows - own_mean).square_().mean(0), own_mean.double()
        mean, square = _means(len(rows), own_mean, own_variance + own_mean.square())
        mean, variance = mean.float(), (square - mean.square()).float()
        context.save_for_backward(inputs, weight, mean, (variance + eps).rsqrt())
        return nn.functional.batch_norm(inputs, mean, variance, weight, bias, eps=eps)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, mean, scale = context.saved_tensors
        slopes, standard = _rows(gradient), (_rows(inputs) - mean).mul_(scale)
        by_bias, by_weight = slopes.sum(0), (slopes * standard).sum(0)
        shift, tilt = _means(len(slopes), by_bias / len(slopes), by_weight / len(slopes)).float()
        by_rows = standard.mul_(-tilt).add_(slopes).sub_(shift).mul_(weight * scale).to(inputs.dtype)
        by_inputs = by_rows.view(inputs.movedim(1, -1).shape).movedim(-1, 1)
        return by_inputs, by_weight, by_bias if context.needs_input_grad[2] else None, None
