"""`kill -9` at random moments of a run of each kind of data, which must then end with the bytes of a run left alone.

Checkpoints are saved without pause, so that many kills fall within one.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import inputs
from common import machine, timed
from manyview import cli
from manyview.core.files import DRAFT_PREFIX
from manyview.runs import checkpoints, folder

BANKS = [
    "--method",
    "coconet",
    "--set",
    "cross_view.negatives=50",
    "--set",
    "complementarity.negatives=50",
    "--set",
    "batch_size=16",
]
CASES = {
    "tables": (120, ["--recipe", "paper", "--set", "steps=100", "--set", "tolerance=0"]),
    "images": (64, [*BANKS, "--set", "steps=30"]),
    "molecules": (64, [*BANKS, "--set", "steps=60", "--views", "graph,augmented,fingerprint"]),
    "video": (16, [*BANKS, "--set", "steps=30"]),
}
SERVER = multiprocessing.get_context("forkserver")  # so that kills fall in the run, and not among the imports
SERVER.set_forkserver_preload(["inputs", "scipy.optimize", "manyview.cli", "manyview.runs.fitting"])


def fit(*arguments: object) -> None:
    checkpoints.LEAST_SECONDS, checkpoints.COST_SHARE = 0, 1e9
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    cli.main(["fit", *map(str, arguments), "--resume"])


def run(arguments: list, out: Path, seconds: float | None = None) -> bool:
    """Whether it had to be killed."""
    (process := SERVER.Process(target=fit, args=(*arguments, "--out", out))).start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return bool(process.exitcode)


def moment_of(out: Path) -> str:
    if any(out.glob(f"{DRAFT_PREFIX}*")) or (out / folder.INCOMING).exists():
        return "while writing"
    if folder.is_run(out):
        return "after saving"
    return "between checkpoints" if (out / folder.CHECKPOINT).exists() else "before the first"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, generator = parser.parse_args().kills, random.Random(0)
    print(machine())
    for kind, (count, options) in CASES.items():
        with tempfile.TemporaryDirectory() as name:
            scratch, os.environ["MANYVIEW_CACHE"] = Path(name), name
            arguments = [*inputs.MAKERS[kind](scratch, count), *options]
            run(arguments, scratch / "first")
            seconds, moments, same = timed(lambda a=arguments, s=scratch: run(a, s / "alone"))[0], Counter(), 0
            while moments.total() < kills:
                out = Path(tempfile.mkdtemp(dir=scratch))
                if run(arguments, out, generator.uniform(0, seconds)):
                    moments[moment_of(out)] += 1
                    run(arguments, out)
                    same += all(
                        (out / file).read_bytes() == (scratch / "alone" / file).read_bytes()
                        for file in (folder.WEIGHTS, folder.STATE)
                    )
            print(f"{kind}: {same} of {kills} the same; killed {dict(moments)}", flush=True)


if __name__ == "__main__":
    main()
