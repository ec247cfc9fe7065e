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
            "Start fewer, or raise training.batch_size."
        )
    # Some recipes leave a head unused.
    return DistributedDataParallel(_Weights(weights), find_unused_parameters=True).__call__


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


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Summed.forward(context, gradient)


@contextmanager
def _whole_batch_statistics(encoder: Encoder) -> Iterator[None]:
    """As SyncBatchNorm, which refuses CPU tensors. Running statistics are taken anew after training."""
    for norm in (norms := batch_norms(encoder)):
        norm.forward = partial(_normalised, norm)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for norm in norms:
            del norm.forward


def _normalised(norm: Any, inputs: Tensor) -> Tensor:
    values = inputs.movedim(1, -1).float()
    rows = values.flatten(0, -2)
    own_mean = rows.mean(0)
    moments = torch.stack([torch.ones_like(own_mean), own_mean, (rows - own_mean).square().mean(0)]).double()
    moments = torch.stack([moments[0], moments[1], moments[2] + moments[1].square()])
    count, total, squares = _Summed.apply(moments * len(rows))
    mean = total / count
    values = (values - mean.float()) * (squares / count - mean.square() + norm.eps).rsqrt().float()
    outputs = (torch.addcmul(norm.bias, values, norm.weight) if norm.affine else values).to(inputs.dtype).movedim(-1, 1)
    return norm.act(norm.drop(outputs)) if hasattr(norm, "act") else outputs  # timm joins the two in one layer
