"""Random numbers that depend on a seed alone."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

CPU = torch.device("cpu")
_BORROWING = threading.RLock()


def seed_for(seed: int, purpose: str, number: int) -> int:
    """A random stream of its own for each seed, purpose and number."""
    return int(np.random.SeedSequence([seed, number, *purpose.encode()]).generate_state(1)[0])


def shuffled(count: int, seed: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(seed).permutation(count))


@contextmanager
def seeded(seed: int, device: torch.device = CPU, redirects: bool = True) -> Iterator[dict[str, torch.Generator]]:
    """Yield a seeded generator for the CPU and for the device, by type, and leave the caller's random state alone.

    Meanwhile this thread's draws that name no generator, as in torch's own layers, use them too. That takes some
    microseconds for each operation, so a training step turns `redirects` off, and uses `DrawingFrom` if it must.
    """
    if device.type == "cpu":
        generator = torch.Generator().manual_seed(seed)
        with DrawingFrom(generator) if redirects else nullcontext():
            yield {"cpu": generator}
        return
    # CUDA graphs and fused dropout use torch's default generator, so threads take turns at borrowing it.
    torch.cuda.init()
    number = torch.cuda.current_device() if device.index is None else device.index
    with _BORROWING, torch.random.fork_rng(devices=[device]):
        defaults = {"cpu": torch.default_generator, "cuda": torch.cuda.default_generators[number]}
        yield {kind: generator.manual_seed(seed) for kind, generator in defaults.items()}


class DrawingFrom(TorchDispatchMode):
    """Gives a generator to each random operation that has none. A dispatch mode holds for its own thread only."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    # The base class also sets flags for torch.compile that all threads share, and they would be left set.
    def __enter__(self) -> None:
        _push_mode(self)

    def __exit__(self, *error: object) -> None:
        _pop_mode()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the compiler, which takes a second

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        variant = _taking_generator(operation)
        if variant and not any(isinstance(value, torch.Generator) for value in (*args, *kwargs.values())):
            return variant(*args, **kwargs | {"generator": self.generator})
        return operation(*args, **kwargs)


@cache
def _taking_generator(operation: Any) -> Any:
    """The overload of a random operation that has the same arguments and a generator, or None."""
    if torch.Tag.nondeterministic_seeded not in operation.tags:
        return None

    def arguments(overload: Any) -> dict[str, str]:
        return {argument.name: str(argument.type) for argument in overload._schema.arguments}

    wanted, family = arguments(operation) | {"generator": "Optional[Generator]"}, operation.overloadpacket
    return next((one for name in family.overloads() if arguments(one := getattr(family, name)) == wanted), None)


def drawn(draw: Callable[..., Tensor], size: object, generator: torch.Generator, to: torch.device) -> Tensor:
    """`torch.rand` or its like, from a generator on any device."""
    return draw(size, generator=generator, device=generator.device).to(to, non_blocking=True)
