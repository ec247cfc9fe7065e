"""`report`, `search` and `export` on large inputs, from the command line and from Python."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import manyview
from common import command, machine, timed


def report(name: str, data: Path, scratch: Path) -> Path:
    run, page = scratch / name, scratch / f"{name}.html"
    command("fit", data, "--out", run, "--set", "steps=20", *["--method", "coconet"] * (name != "tables"))
    print(name, command("report", run, data, "--out", page), f"{page.stat().st_size / 1e6:.1f} MB", flush=True)
    return run


def search(run: Path, folder: Path, scratch: Path) -> None:
    """The folder twice over, which makes 100,000 files."""
    (twice := scratch / "twice").mkdir()
    for name in "ab":
        (twice / name).symlink_to(folder.resolve())
    query, model = f"a/{next(folder.glob('*/*')).relative_to(folder)}", manyview.load(run)
    print("first", command("search", run, twice, "--query", query))
    print("again", command("search", run, twice, "--query", query))
    frame = pd.DataFrame(np.random.default_rng(0).random((100_000, model.model_.width), np.float32), copy=False)
    frame = frame.add_prefix("z").rename_axis("id")
    for metric in ("cosine", "l1"):
        stored, given = (
            timed(lambda pair=pair, m=metric: model.search(*pair, metric=m))[0] for pair in ((twice, query), (frame, 7))
        )
        print(f"Python, {metric}: {stored:.2f} s for the folder, {given:.2f} s for a frame")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        scratch, os.environ["MANYVIEW_CACHE"] = Path(name), name
        report("molecules", folder / "molecules/lipophilicity.csv", scratch)
        report("tables", folder / "tables/Handwritten.mat", scratch)
        run = report("images", folder / "images/cifar10/train", scratch)
        print(command("export", run, "--out", scratch / "model.onnx"))
        search(run, folder / "images/cifar10/train", scratch)


if __name__ == "__main__":
    main()
