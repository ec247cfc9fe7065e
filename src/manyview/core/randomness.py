"""Random numbers that depend on a seed alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")


def seed_for(seed: int, purpose: str, number: int) -> int:
    """A random stream of its own for each seed, purpose and number."""
    return int(np.random.SeedSequence([seed, number, *purpose.encode()]).generate_state(1)[0])


def shuffled(count: int, seed: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(seed).permutation(count))


def own_generator(device: torch.device) -> torch.Generator:
    """The one that torch uses there when it is given none."""
    if device.type == "cpu":
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's own generators without disturbing the caller's random state."""
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else [device]):
        for place in {CPU, device}:
            own_generator(place).manual_seed(seed)
        yield


def drawn(draw: Callable[..., Tensor], size: object, generator: torch.Generator, to: torch.device) -> Tensor:
    """`torch.rand` or its like, from a generator on any device."""
    return draw(size, generator=generator, device=generator.device).to(to, non_blocking=True)
