"""The device: choosing it and its precision, and keeping a GPU busy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, Literal

import torch

from manyview.core.errors import InputError
from manyview.core.threads import shared

Precision = Literal["auto", "float32", "bfloat16"]
cudnn: Any = torch.backends.cudnn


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
    """Without its cache of cast weights: any thread empties that, which changes how gradients are rounded."""
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


def exact_convolutions(device: torch.device) -> AbstractContextManager:
    """By default cuDNN rounds float32 to ten bits, and may sum in another order each time."""
    return _exact_cudnn() if device.type == "cuda" else nullcontext()


@shared
def _exact_cudnn() -> AbstractContextManager:
    """`cudnn.flags` reads `allow_tf32`, which raises an error once a caller has set `fp32_precision`."""
    changes = [(cudnn, "enabled", True), (cudnn, "benchmark", False), (cudnn, "deterministic", True)]
    return _changed([*changes, (cudnn.conv, "fp32_precision", "ieee")])


@shared
def default_cudnn_precision() -> AbstractContextManager:
    """For torch's exporter, which reads `allow_tf32` too, even on the CPU."""
    return _changed([(operation, "fp32_precision", "tf32") for operation in (cudnn.conv, cudnn.rnn)])


@contextmanager
def _changed(changes: Iterable[tuple[Any, str, Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in changes:
            if (before := getattr(owner, name)) != value:
                stack.callback(setattr, owner, name, before)
                setattr(owner, name, value)
        yield


def constant(values: Sequence[float], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Copied to a GPU only once, since the host waits for such a copy."""
    return (_tensor if device.type == "cpu" else _kept_tensor)(tuple(values), dtype, device)


def _tensor(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


_kept_tensor = cache(_tensor)


def side_by_side[Item, Result](job: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`job` on each item. In a CUDA graph they run at once, as one job's kernels are too small to fill the GPU."""
    if not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
        return list(map(job, items))
    main, branches, results = torch.cuda.current_stream(), [], []
    for item in items:
        branches.append(torch.cuda.Stream())
        branches[-1].wait_stream(main)
        with torch.cuda.stream(branches[-1]):
            results.append(job(item))
    for branch in branches:
        main.wait_stream(branch)
    return results
