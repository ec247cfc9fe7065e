"""Reading files on every core, and under torchrun on every process."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any, Literal

from manyview.core.processes import dealt, team

Workers = Literal["forks", "threads", "none"]
MOST_WORKERS = 16
_inherited: dict[str, Callable[[range], Any]] = {}


def in_chunks[Result](
    job: Callable[[range], Result], count: int, size: int, workers: Workers = "forks"
) -> Iterator[Result]:
    """`job` on each run of `size` numbers below `count`, in order. In forks, it must use no library's threads."""
    chunks = [range(start, min(count, start + size)) for start in range(0, count, size)]
    return dealt(chunks, partial(_on_every_core, job, workers))


def _on_every_core[Result](
    job: Callable[[range], Result], workers: Workers, chunks: Sequence[range]
) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(cores // team.local_size, MOST_WORKERS, len(chunks))
    if count < 2 or workers == "none":
        yield from map(job, chunks)
        return
    pool: Executor
    # Readers hold the interpreter's lock, so they need processes. Only forked ones start without importing anew.
    # A fork of another thread than the main one would inherit its sibling threads' locks, and could wait for ever.
    may_fork = threading.current_thread() is threading.main_thread() and not multiprocessing.current_process().daemon
    if workers == "forks" and sys.platform == "linux" and may_fork:
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker, (job,))
        job = _run_inherited
    else:
        pool = ThreadPoolExecutor(count)
    try:
        yield from pool.map(job, chunks)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: Callable[[range], Any]) -> None:
    gc.disable()  # but between chunks
    # It then neither scans nor frees the objects that it has inherited. Scanning alone would double RDKit's time.
    gc.freeze()
    _inherited["job"] = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _run_inherited(chunk: range) -> Any:
    gc.collect()
    return _inherited["job"](chunk)
