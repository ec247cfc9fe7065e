"""A whole step as one CUDA graph. Launching its thousand small kernels takes far longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

EAGER_STEPS = 2  # in which libraries set themselves up and constants reach the device


class Replay:
    """What differs between steps is read at each replay: the samples, the rate, and the seed of the GPU's generator."""

    def __init__(self, batch_size: int, device: torch.device) -> None:
        self.index, self.scale = (
            torch.zeros(batch_size, dtype=torch.long, device=device),
            torch.zeros((), device=device),
        )
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        self.calls, self.outputs = 0, None

    def __call__(self, step: Callable[..., Any], index: Tensor, scale: float) -> Any:
        """The step's outputs, which the next call overwrites."""
        self.index.copy_(index, non_blocking=True)
        self.scale.fill_(scale)
        self.calls += 1
        if self.calls <= EAGER_STEPS:
            return step(self.index, self.scale)
        with torch.cuda.device(self.index.device):
            if self.outputs is None:
                with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                    self.outputs = step(self.index, self.scale)
            self.graph.replay()
        return self.outputs
