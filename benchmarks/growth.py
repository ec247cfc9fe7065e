"""Time and memory of `fit` for one epoch and of `embed`, at one size and at ten times that."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import inputs
from common import isolated, machine, memory_gb

CASES: dict[str, tuple[int, Callable[[Path, int], list[Path]]]] = {
    "rows": (20_000, lambda folder, count: inputs.tables(folder, count, (100, 100))),
    "columns": (5_000, lambda folder, count: inputs.tables(folder, 500, (count, count))),
    "images": (50_000, lambda folder, count: inputs.images(folder, count, (32, 32))),
    "molecules": (3_000, inputs.molecules),
    "clips": (200, inputs.clips),
}


def measured(*arguments: object) -> tuple[float, float]:
    """A command's seconds, without the imports that would flatter a ratio, and its peak memory."""
    import manyview.runs.fitting  # noqa: F401
    from manyview.cli import main

    started = time.perf_counter()
    try:
        main(list(map(str, arguments)))
    except SystemExit as exit_:
        assert not exit_.code
    return time.perf_counter() - started, memory_gb()


def at_size(name: str, count: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data, run, found = CASES[name][1](folder, count), folder / "run", {}
        # A size of its own keeps the encoder from growing with the run.
        fixed = ["--set", "channels=[64, 128, 256]", "--set", "residuals=0"] * (name == "images")
        fixed += ["--method", "coconet"] * (name in ("images", "molecules", "video"))
        for verb, *arguments in (
            ("fit", *data, "--epochs", 1, "--out", run, *fixed),
            ("embed", run, *data, "--out", folder / "z.npz"),
        ):
            os.environ["MANYVIEW_CACHE"] = str(folder / verb)
            found[verb] = isolated(measured, verb, *arguments)
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    lines = [machine()]
    for name in parser.parse_args().only:
        count = CASES[name][0]
        small, large = at_size(name, count), at_size(name, 10 * count)
        for verb, (seconds, peak) in small.items():
            lines.append(
                f"{count:,} {name} and ten times as many, {verb}: {seconds:.1f} and {large[verb][0]:.1f} s, "
                f"{large[verb][0] / seconds:.1f} times; {peak:.2f} and {large[verb][1]:.2f} GB"
            )
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
