"""Every verb on every kind of data, small and large, by command and from Python, beside a peer or a floor."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import floors
import inputs
import manyview
from common import machine, timed
from manyview.core.contracts import Job
from manyview.evaluation.splits import folds
from manyview.runs.building import Setup
from manyview.transfer.finetuning import recipe_for

SIZES = {"tables": (300, 30_000), "images": (200, 4000), "molecules": (300, 5000), "video": (24, 240)}
VERBS = ("fit", "embed", "evaluate", "compare", "report", "search", "finetune", "predict", "export")
STEPS = {"training.steps": floors.STEPS}
REPEATED_BELOW_SECONDS = 0.5
WARMED_UP = ("report", "export")  # once, since they import much on first use


@dataclass
class Case:
    kind: str
    folder: Path
    data: list[Path]

    def __post_init__(self) -> None:
        self.labels = self.folder / "labels.csv" if self.kind == "tables" else None
        self.settings = {} if self.kind == "tables" else STEPS
        self.estimator = manyview.MFETCH if self.kind == "tables" else manyview.CoCoNet
        self.run, self.tuned, self.stored = (self.folder / name for name in ("run", "tuned", "z.npz"))

    def prepare(self) -> None:
        """The runs that the other verbs start from, and what the floors need of them."""
        estimator = self.estimator(settings={"steps": 3}, verbose=False).fit(self.data, out=self.run)
        manyview.finetune(self.run, self.data, self.labels, settings={"steps": 3}, verbose=False, out=self.tuned)
        model, samples = estimator.model_, estimator._labelled(self.data, self.labels)
        embedding, job = model.embed(samples), Job(0, torch.device("cpu"))
        np.savez(self.stored, ids=np.array(samples.ids, str), embeddings=embedding)
        rows = np.arange(len(embedding))
        fold_count = 1 if self.kind == "molecules" else len(folds(rows, rows, np.ones(len(rows), bool)))
        np.savez(self.folder / "scored.npz", embedding=embedding, labels=samples.labels.astype(str), folds=fold_count)
        kit, tuning = {}, recipe_for(model, "classify", {})
        for name, recipe, start in (("fit", model.recipe, None), ("finetune", tuning, model)):
            trainer = Setup(samples, job, start).trainer(recipe)
            batch = trainer.source.batch(trainer.schedule.index(0), torch.Generator())
            kit[name] = list(zip(trainer.encoders, batch.inputs, strict=True))
        rows = trainer.source.chunks(torch.arange(len(embedding)))[0]
        kit["plain"] = list(dict(zip(model.encoders, trainer.source.plain(rows).inputs, strict=True)).items())
        fusion = getattr(model.readout, "fusion", None)
        kit["products"] = list(map(torch.from_numpy, (fusion.frequencies, fusion.axes))) if fusion else []
        torch.save(kit | {"chunk": len(rows), "bfloat16": trainer.dtype == torch.bfloat16}, self.folder / "kit.pt")
        self.query = str(samples.ids[0])

    def command(self, verb: str, out: Path) -> list:
        labels = ["--labels", self.labels] if self.labels else []
        steps = ["--set", f"steps={floors.STEPS}"]
        return {
            "fit": [*self.data, *[*steps, "--method", "coconet"] * bool(self.settings), "--out", out / "run"],
            "embed": [self.run, *self.data, "--out", out / "z.npz"],
            "evaluate": [self.run, *self.data, *labels],
            "compare": [*self.data, *labels, *steps * bool(self.settings)],
            "report": [self.run, *self.data, *labels, "--out", out / "report.html"],
            "search": [self.run, self.stored, "--query", self.query],
            "finetune": [self.run, *self.data, *labels, *steps, "--out", out / "run"],
            "predict": [self.tuned, *self.data, "--out", out / "found.csv"],
            "export": [self.run, "--out", out / "model.onnx"],
        }[verb]

    def call(self, verb: str, out: Path) -> object:
        data, labels, load = self.data, self.labels, manyview.load
        return {
            "fit": lambda: self.estimator(settings=self.settings, verbose=False).fit(data),
            "embed": lambda: load(self.run).embed(data),
            "evaluate": lambda: load(self.run).evaluate(data, labels),
            "compare": lambda: manyview.compare(data, labels, settings=self.settings, verbose=False),
            "report": lambda: load(self.run).report(data, labels, out=out / "report.html"),
            "search": lambda: load(self.run).search(self.stored, self.query),
            "finetune": lambda: manyview.finetune(self.run, data, labels, settings=STEPS, verbose=False),
            "predict": lambda: load(self.tuned).predict(data),
            "export": lambda: load(self.run).export(out / "model.onnx"),
        }[verb]()


def python(*arguments: object) -> None:
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert not process.returncode, process.stderr


def seconds(job: Callable[[Path], object]) -> float:
    """With an empty cache and output folder. A short job is the best of three."""
    times: list[float] = []
    while not times or (len(times) < 3 and min(times) < REPEATED_BELOW_SECONDS):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MANYVIEW_CACHE"] = str(Path(scratch, "cache"))
            times.append(timed(lambda: job(Path(scratch)))[0])
    return min(times)


def row(case: Case, verb: str, way: str) -> dict:
    if way == "command":
        ours = seconds(lambda out: python("-m", "manyview", verb, *case.command(verb, out)))
        other = seconds(lambda out: python(floors.__file__, verb, case.kind, case.folder))
    else:
        ours = seconds(lambda out: case.call(verb, out))
        other = seconds(lambda out: floors.run(verb, case.kind, case.folder))
    against, target = ("peer", 0.5) if floors.is_peer(verb, case.kind) else ("floor", 1.5)
    return {
        "ours": ours,
        "other": other,
        "against": against,
        "ratio": ours / other,
        "over target": ours / other / target,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = {"kinds": list(SIZES), "verbs": VERBS, "sizes": ("small", "large"), "ways": ("command", "python")}
    for name, values in choices.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=values)
    parser.add_argument("--keep", type=Path, help="a folder in which the inputs stay for the next time")
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print(machine(), f"; --help takes {seconds(lambda out: python('-m', 'manyview', '--help')):.2f} s", sep="")
    with nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as root:
        for kind, size in product(arguments.kinds, arguments.sizes):
            folder = Path(root, f"{kind}-{size}")
            if not folder.exists():
                folder.mkdir(parents=True)
                inputs.MAKERS[kind](folder, SIZES[kind][size == "large"])
            for name in ("run", "tuned"):
                shutil.rmtree(folder / name, ignore_errors=True)
            os.environ["MANYVIEW_CACHE"] = str(folder / "cache")
            case = Case(
                kind, folder, sorted(path for name in ("view*", "files", "molecules.csv") for path in folder.glob(name))
            )
            case.prepare()
            for verb in set(WARMED_UP) & set(arguments.verbs) if not rows and kind != "molecules" else ():
                row(case, verb, "python")
            for verb, way in product(arguments.verbs, arguments.ways):
                if verb != "export" or (kind != "molecules" and size == "small"):  # it reads no data
                    rows.append({"verb": verb, "kind": kind, "size": size, "way": way, **row(case, verb, way)})
                    print(*(f"{v:.3f}" if isinstance(v, float) else v for v in rows[-1].values()), file=sys.stderr)
    print(pd.DataFrame(rows).sort_values("over target", ascending=False).to_string(index=False, float_format="%.2f"))


if __name__ == "__main__":
    main()
