"""The device, and the precision that is fastest on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from manyview.core.errors import InputError

Precision = Literal["auto", "float32", "bfloat16"]


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = name.partition(":")
    if name == "cpu" or (kind == "cuda" and number in ["", *map(str, range(torch.cuda.device_count()))]):
        if kind == "cuda" and not torch.cuda.is_available():
            raise InputError("Device 'cuda' is not available on this machine. Use the device 'cpu'.")
        return torch.device(name)
    raise InputError(f"Device {name!r} is not available. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware multiplies it natively: emulated, it is many times slower."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's own generator without disturbing the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
