"""A whole step as one CUDA graph. Launching its thousand small kernels takes far longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

EAGER_STEPS = 2  # in which cuDNN chooses its kernels and constants reach the device


class Replay:
    """What differs between steps lies in buffers that the graph reads: the samples, the rate and the seed."""

    def __init__(self, batch_size: int, device: torch.device) -> None:
        self.index = torch.zeros(batch_size, dtype=torch.long, device=device)
        self.scale, self.generator = torch.zeros((), device=device), torch.Generator(device)
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        self.graph.register_generator_state(self.generator)
        self.calls, self.outputs = 0, None

    def __call__(self, step: Callable[..., Any], index: Tensor, scale: float, seed: int) -> Any:
        """The step's outputs, which the next call overwrites."""
        self.index.copy_(index, non_blocking=True)
        self.scale.fill_(scale)
        self.generator.manual_seed(seed)
        self.calls += 1
        if self.calls <= EAGER_STEPS:
            return step(self.index, self.scale, self.generator)
        with torch.cuda.device(self.index.device):
            if self.outputs is None:
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.outputs = step(self.index, self.scale, self.generator)
            self.graph.replay()
        return self.outputs
