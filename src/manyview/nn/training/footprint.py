"""What training will hold in memory, measured before it is held."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from manyview.core.hardware import choose_dtype
from manyview.core.memory import require_memory
from manyview.core.processes import team
from manyview.nn.training.schedule import Schedule

COPIES = 3  # a weight, its gradient and its momentum
_counted: ContextVar[tuple[list[int], torch.device] | None] = ContextVar("counted", default=None)


@contextmanager
def weights_must_fit(device: torch.device) -> Iterator[None]:
    """Count each weight that this thread makes meanwhile, before its first values touch the memory."""
    token = _counted.set(([], device))
    try:
        yield
    finally:
        _counted.reset(token)


def _count(module: nn.Module, name: str, weight: Tensor) -> None:
    if counted := _counted.get():
        sizes, device = counted
        sizes.append(weight.nbytes)
        require_memory((COPIES - 1) * sum(sizes) + weight.nbytes, "The network", "Make it narrower.", device)


# Once and for good: adding or removing a hook raises an error in any thread that is building a network just then.
register_module_parameter_registration_hook(_count)


@contextmanager
def steps_must_fit(schedule: Schedule, samples: int, device: torch.device) -> Iterator[None]:
    """Count what the backward pass would keep of these few samples that are encoded meanwhile, and scale it up."""
    kept: dict[int, Tensor] = {}

    def count(tensor: Tensor) -> None:
        if tensor.grad_fn and not isinstance(tensor._base, nn.Parameter):
            kept[tensor.data_ptr()] = tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.zeros(())):
        yield
    per_sample = (
        sum(map(Tensor.numel, kept.values())) / samples * choose_dtype(schedule.settings.precision, device).itemsize
    )
    needed = per_sample * schedule.batch_size / team.size * bool(schedule.steps)
    require_memory(needed, f"A step on {schedule.batch_size:,} samples", "Lower training.batch_size.", device)
