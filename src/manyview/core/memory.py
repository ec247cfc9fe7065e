"""Refusing a job that plainly cannot fit in memory, before the system kills it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from manyview.core.errors import InputError

ALWAYS_FITS = 2**26
CGROUPS = Path("/sys/fs/cgroup")


def free_memory(device: Any = None) -> float:
    """In bytes, on a torch device or else in main memory, under any cap on this process or its container."""
    if device is not None and device.type == "cuda":
        cuda = sys.modules["torch"].cuda  # a caller with a device has imported torch, and readers of files need not
        return cuda.mem_get_info(device)[0] + cuda.memory_reserved(device) - cuda.memory_allocated(device)
    # macOS makes swap and compresses as it needs to, so what it calls available says little.
    memory = psutil.virtual_memory()
    free = memory.total if sys.platform == "darwin" else memory.available
    return min([free + psutil.swap_memory().free, *_room_under_caps()])


def _room_under_caps() -> Iterator[float]:
    if sys.platform != "linux":
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield cap - taken
    # Containers and Slurm cap a control group, in one of two layouts.
    with suppress(OSError):
        for _, controller, group in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()):
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            for folder in (Path(group), *Path(group).parents) if name else ():
                with suppress(OSError, ValueError):  # no cap there
                    yield int((CGROUPS / controller / f".{folder}" / str(name)).read_text()) - (used.rss - used.shared)


def require_memory(needed: float, job: str, remedy: str, device: Any = None) -> None:
    """`needed` is a low estimate, in bytes, so that no job that could fit is refused."""
    if needed > ALWAYS_FITS and needed > (free := free_memory(device)):
        where = " on the GPU" if device is not None and device.type == "cuda" else ""
        raise InputError(
            f"{job} needs at least {needed / 1e9:,.1f} GB of memory{where}, and {max(0, free) / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )
