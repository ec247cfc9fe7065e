"""Running a study's trials, keeping those that finish."""

import json
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import msgspec
import numpy as np
import pandas as pd

from manyview import data as kinds
from manyview.analysis.controls import WIDEST
from manyview.core.errors import InputError, InputWarning, note
from manyview.core.files import DRAFT_PREFIX, check_writable, digest, staged
from manyview.core.settings import check
from manyview.core.threads import ignoring
from manyview.runs import budget, outputs
from manyview.runs.recipe import Recipe
from manyview.runs.replacing import Output, is_output_of
from manyview.studies import summary
from manyview.studies.bench import Bench
from manyview.studies.study import BASELINE, UNTRAINED, Study, Trial

MARKER = "comparison.json"


def compare(
    data: Any,
    labels: Any = None,
    *,
    methods: Sequence[str] = (),
    sweep: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 1,
    test: Any = None,
    group: Any = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    verbose: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Fit and score methods at one budget, beside the untrained model and the plain baseline.

    Args:
        data, labels, test, group: As in `evaluate`.
        methods: Recipes' names or TOML files, and for tables also "cca", "mcca" and the other closed-form baselines.
        sweep: Values to try for settings, such as {"training.rate": [0.001, 0.01]}. Every combination is run.
        seeds: How many, from 0.
        out: A folder that keeps each finished run, so that calling again goes on where it stopped.
        overwrite: Whether to replace a table or picture in `out` that has been changed since it was written.
        options: `minutes` or `epochs` for each run, `recipe`, `settings`, `task` and `split`.

    Returns:
        A row for each method and swept value, with each score's mean and `_spread`, the times, and any `error`.
        `attrs["findings"]` lists, for each row, what was found about repeats and groups.
    """
    swept = {key: [np.asarray(value).tolist() for value in values] for key, values in (sweep or {}).items()}
    study = check(Study, {"methods": list(methods), "sweep": swept, "seeds": seeds, **options}, "compare")
    bench = Bench(study, data, test, labels, device=device, group=group)
    return run(bench, Path(out).expanduser() if out else None, verbose, overwrite)


def run(bench: Bench, out: Path | None, verbose: bool, overwrite: bool = False) -> pd.DataFrame:
    trials, records = plan(bench), list[dict[str, Any]]()
    if out:
        _claim(out)
        inputs = [path for source in (bench.data, bench.test, bench.labels) for path in kinds.files_of(source) or ()]
        results = Output(out / "results.csv", "compare", overwrite, inputs)
        picture = Output(out / "sweep.png", "compare", overwrite, inputs) if bench.study.sweep else None
        bench.overwrite = overwrite
    log = _Log(bench, out, verbose)
    for trial, recipe in trials:
        records.append(log.result(trial, recipe, 0))
    controls = _controls(bench, records)
    for (point, recipe, width), seed in product(controls, range(bench.study.seeds)):
        methods = [UNTRAINED] if recipe.terms else []
        if bench.study.finetune != "detect" and (not seed or bench.study.per_class or bench.study.finetune):
            methods.append(BASELINE)
        # A single control stands for every swept value.
        shown = {"point": point if len(controls) > 1 else {}}
        records += [log.result(Trial(method, point, seed), recipe, width) | shown for method in methods]
    bench.forget()
    if all("error" in record for record in records):
        raise InputError(records[0]["error"])
    table = summary.summarise(records, list(bench.study.sweep))
    if out:
        with results.writing() as draft:
            outputs.write_table(draft, table)
        if picture:
            with picture.writing() as draft:
                summary.sweep(table).savefig(draft, dpi=150)
        elif is_output_of("compare", out / "sweep.png"):
            (out / "sweep.png").unlink()  # it is an earlier comparison's
        _mark(out)
    return table


def _controls(bench: Bench, records: list[dict[str, Any]]) -> list[tuple[dict[str, Any], Recipe, int]]:
    """A swept point, recipe and width for each encoder that the first trained method ended up with."""
    method, found = (
        max(records, key=lambda record: (bool(record.get("steps")), "recipe" in record))["method"],
        dict[str, tuple[dict[str, Any], Recipe, int]](),
    )
    for record in sorted((one for one in records if one["method"] == method), key=lambda one: "recipe" not in one):
        trial = Trial(method, record["point"], 0)
        recipe = Recipe.from_table(bench.kind, method, record["recipe"]) if "recipe" in record else bench.recipe(trial)
        width = record.get("width") or getattr(recipe.encoder, "n_components", 0) or WIDEST
        key = repr((recipe.data, recipe.encoder, bench.study.settings_of(trial.point, finetuning=True)))
        if key not in found and all(trial.point != point for point, _, _ in found.values()):
            found[key] = (trial.point, recipe, width)
    return list(found.values())


def plan(bench: Bench) -> list[tuple[Trial, Recipe]]:
    """Every recipe is checked, and the data is read, before anything is trained."""
    bench.study.methods = tuple(
        dict.fromkeys(
            method if method.endswith(".toml") else method.lower() for method in bench.study.methods or [bench.method()]
        )
    )
    if twice := bench.study.sweep.keys() & bench.study.settings.keys():
        raise InputError(f"{min(twice)} is both set and swept. Leave out one.")
    trials = [(trial, bench.recipe(trial)) for trial in bench.study.trials()]
    for trial, _ in trials:
        budget.deadline_for(bench.study.minutes, bench.study.settings_of(trial.point), 0)
    bench.samples(trials[0][1])
    return trials


def estimate(bench: Bench) -> timedelta:
    """Of pretraining alone, from a few steps of each method at the first and last swept values."""
    plan(bench)
    points, seconds = bench.study.points(), 0.0
    ends = points[:: max(1, len(points) - 1)]
    for method, point in product(bench.study.methods, ends):
        with suppress(InputError):  # it will fail at once, and say why
            seconds += bench.seconds(Trial(method, point, 0))
    bench.forget()
    return timedelta(seconds=round(seconds * bench.study.seeds * len(points) / len(ends)))


def _claim(out: Path) -> None:
    if out.exists() and not (
        out.is_dir()
        and ((out / MARKER).exists() or all(entry.name.startswith(DRAFT_PREFIX) for entry in out.iterdir()))
    ):
        raise InputError(f"{out}: is not empty, and is not a comparison. Choose a new or empty folder.")
    check_writable(out)
    if not (out / MARKER).exists():  # an old marker stays until its results, which have no receipts, are replaced
        _mark(out)


def _mark(out: Path) -> None:
    with staged(out / MARKER) as draft:
        draft.write_text('{"format_version": 2}\n')


class _Log:
    """A result is kept under a digest of all that decides it, so it is never reused for other data or settings."""

    def __init__(self, bench: Bench, out: Path | None, verbose: bool) -> None:
        self.bench, self.out, self.verbose = bench, out, verbose
        shared = msgspec.structs.replace(bench.study, methods=(), sweep={}, seeds=1)
        sources = (bench.data, bench.test, bench.labels, bench.fit_on)
        group = joblib.hash(bench.group)
        self.context = out and digest(shared, bench.label_columns, group, list(map(_fingerprint, sources)))

    def result(self, trial: Trial, recipe: Recipe, width: int) -> dict[str, Any]:
        name = re.sub(r"\W", "-", trial.method) + f"-seed{trial.seed}-{digest(self.context, trial, recipe.table())[:8]}"
        record = trial._asdict()
        # The code of a user's own term may have changed.
        if self.out and not recipe.has_outside_terms and (kept := self.out / f"{name}.json").exists():
            return json.loads(kept.read_text()) | record
        if self.verbose:
            print(
                trial.method,
                *(f"{key}={value}" for key, value in trial.point.items()),
                f"seed {trial.seed}",
                file=sys.stderr,
            )
        try:
            with (
                ignoring(InputWarning) if trial.seed else warnings.catch_warnings(action="once", category=InputWarning)
            ):
                record |= self.bench.run(trial, recipe, width, self.out and self.out / name)
        except OSError:  # such as a full disk, which is no failure of the method
            raise
        except Exception as error:  # one method's failure must not lose the others
            record["error"] = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            note(f"{trial.method} failed: {record['error']}")
            return record
        if self.out:
            with staged(self.out / f"{name}.json") as draft:
                draft.write_text(json.dumps(record, indent=1))
        return record


def _fingerprint(source: Any) -> Any:
    return kinds.stamps(paths) if (paths := kinds.files_of(source)) else joblib.hash(source)
