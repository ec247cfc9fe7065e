"""Progress on stderr: a bar on a terminal, and a line now and then in a log file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Show = Callable[[int, dict[str, float]], None]
SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(steps: int, batch_size: int, verbose: bool, first: int = 0) -> Iterator[Show]:
    """Yield a function to call with the steps done and the latest log record."""
    if not verbose or not steps:
        yield lambda done, record: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    started = last_line = time.perf_counter()
    with Progress(BarColumn(None), TextColumn("{task.description}"), console=console, disable=not live) as bar:
        task = bar.add_task("", total=steps)

        def show(done: int, record: dict[str, float]) -> None:
            nonlocal last_line
            now = time.perf_counter()
            pace = (now - started) / (done - first)
            knn = f"kNN {record['batch_knn']:.0%}  " if "batch_knn" in record else ""
            status = (
                f"step {done}/{steps}  loss {record['loss']:.3f}  rank {record['effective_rank']:.0f}  {knn}"
                f"{batch_size / pace:,.0f} samples/s  {timedelta(seconds=round(pace * (steps - done)))} left"
            )
            bar.update(task, completed=done, description=status)
            if not live and (done == steps or now - last_line > SECONDS_BETWEEN_LINES):
                print(status, file=sys.stderr)
                last_line = now

        yield show
