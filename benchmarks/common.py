"""What the benchmarks share: naming the machine, and measuring a job in a process of its own."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch


def machine() -> str:
    name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    card = f"{torch.cuda.get_device_name()}, " if torch.cuda.is_available() else ""
    return f"{card}{name}, {os.cpu_count()} cores, torch {torch.__version__}"


def memory_gb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with "VmRSS" its present one. Linux only."""
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e9


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def fastest(job: Callable[[], Any], repeats: int = 5) -> float:
    return min(timed(job)[0] for _ in range(repeats))


def isolated(job: Callable[..., Any], *arguments: Any, limit: float | None = None) -> Any:
    """The job's result from a fresh process, or None if it is still running after `limit` seconds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(job, *arguments).result(limit)
        except TimeoutError:
            for process in multiprocessing.active_children():
                process.kill()
            return None


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean, and the standard deviation if there are several."""
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}"


def command(*arguments: Any) -> str:
    """The time and peak memory of a manyview command, from start to exit."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "manyview", *map(str, arguments)], **quiet)
    seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
    assert status == 0, arguments
    return f"manyview {arguments[0]}: {seconds:.1f} s, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
