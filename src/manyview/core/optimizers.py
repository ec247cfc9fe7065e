"""Optimisers whose state is buffers, so that it is saved as safetensors with everything else.

They call torch's fused functional steps. Its `Optimizer` classes import the compiler, which takes
longer than fitting a small table.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from manyview.core.hardware import side_by_side
from manyview.core.processes import average

Rate = Any  # a float, or a tensor where a CUDA graph must read it


class Optimizer(nn.Module):
    slots: tuple[str, ...] = ("momentum",)

    def __init__(self, weights: Iterable[Tensor], rate: float, momentum: float = 0.9, decay: float = 0) -> None:
        super().__init__()
        self.weights = list(weights)
        self.rate, self.momentum, self.decay = rate, momentum, decay
        for slot in self.slots:
            for number, weight in enumerate(self.weights):
                state = weight.new_zeros(()) if slot == "count" else torch.zeros_like(weight)
                self.register_buffer(f"{slot}{number}", state)

    def minimise(self, loss: Tensor) -> None:
        """Take one step on a loss of these weights alone."""
        loss.backward(inputs=self.weights)
        average([weight.grad for weight in self.weights if weight.grad is not None])  # or rounding would part them
        self.step()

    @torch.no_grad()
    def step(self, scale: Rate = 1.0) -> None:
        """Apply the weights' gradients at `scale` times the rate, and clear them."""
        gradients = {n: weight.grad for n, weight in enumerate(self.weights) if weight.grad is not None}
        weights = [self.weights[n] for n in gradients]
        state = [[self._buffers[f"{slot}{n}"] for n in gradients] for slot in self.slots]
        if weights:
            self.update(weights, list(gradients.values()), state, self.rate * scale)
        for weight in weights:
            weight.grad = None

    def update(self, weights: list[Tensor], gradients: list[Tensor], state: list[list], rate: Rate) -> None:
        raise NotImplementedError


class AdamW(Optimizer):
    slots = ("momentum", "square", "count")

    def update(self, weights: list[Tensor], gradients: list[Tensor], state: list[list], rate: Rate) -> None:
        means, squares, counts = state
        adamw(
            weights, gradients, means, squares, [], counts, fused=True, amsgrad=False, maximize=False,
            beta1=self.momentum, beta2=0.999, eps=1e-8, lr=rate, weight_decay=self.decay,
        )  # fmt: skip


class SGD(Optimizer):
    def update(self, weights: list[Tensor], gradients: list[Tensor], state: list[list], rate: Rate) -> None:
        sgd(
            weights, gradients, state[0] if self.momentum else [None] * len(weights), fused=True, lr=rate,
            momentum=self.momentum, weight_decay=self.decay, dampening=0, nesterov=False, maximize=False,
        )  # fmt: skip


class Muon(Optimizer):
    """Orthogonalised momentum, for filters that a batch norm follows. Filters keep unit norm on average.

    torch's own Muon takes matrices only, and always works in bfloat16.
    """

    def __init__(self, weights: Iterable[Tensor], rate: float, momentum: float, dtype: torch.dtype) -> None:
        super().__init__(weights, rate, momentum)
        self.dtype = dtype

    def update(self, weights: list[Tensor], gradients: list[Tensor], state: list[list], rate: Rate) -> None:
        def move(number: int) -> None:
            weight, gradient, momentum = weights[number], gradients[number], state[0][number]
            momentum.mul_(self.momentum).add_(gradient)
            # Channels last, as the filters are stored, so that flattening copies nothing.
            ahead = gradient.add_(momentum, alpha=self.momentum).movedim(1, -1)
            direction = _orthogonalise(ahead.flatten(1).to(self.dtype)).reshape(ahead.shape).movedim(-1, 1)
            weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(direction.float().mul_(rate))

        side_by_side(move, range(len(weights)))


def _orthogonalise(matrix: Tensor, iterations: int = 3) -> Tensor:
    """Push the singular values towards one by Newton-Schulz, with Jordan et al.'s coefficients."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise(matrix.T, iterations).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
