"""The papers' tables and figures. Each is a file in `experiments/` that says what `compare` is to run."""

import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
from msgspec import field

from manyview.core.errors import InputError, note, unknown
from manyview.core.settings import Section, check
from manyview.studies import comparing, summary
from manyview.studies.bench import Bench
from manyview.studies.study import Study

SHORT = "SHORT BUDGET or changed settings: not comparable with the published figures"
HERE = Path(__file__).parent


class Layout(Section):
    """Paths under the data folder."""

    data: list[str]
    test: list[str] = field(default_factory=list)


class DataSet(Section):
    source: str  # where it is published
    layouts: list[Layout]
    settings: dict[str, Any] = field(default_factory=dict)


class Part(Section):
    """One comparison on one set. Published figures are by method, in the order of the sweep."""

    set: str
    fit_on: str | None = None
    compare: dict[str, Any] = field(default_factory=dict)  # laid over the experiment's
    published: dict[str, list[float]] = field(default_factory=dict)


class Experiment(Section):
    title: str
    compare: dict[str, Any]
    parts: list[Part]
    score: str | None = None
    unit: float = 0.01  # of the published figures
    remark: str = ""


def experiments() -> dict[str, Experiment]:
    paths = sorted((HERE / "experiments").glob("*.toml"))
    return {path.stem: check(Experiment, tomllib.loads(path.read_text("utf-8")), path.stem) for path in paths}


def data_sets() -> dict[str, DataSet]:
    return msgspec.convert(tomllib.loads((HERE / "sets.toml").read_text("utf-8")), dict[str, DataSet])


def needs(experiment: Experiment) -> Iterator[str]:
    for name in dict.fromkeys(filter(None, (name for part in experiment.parts for name in (part.fit_on, part.set)))):
        found = data_sets()[name]
        places = " or ".join(" and ".join(dict.fromkeys(layout.data + layout.test)) for layout in found.layouts)
        yield f"{name}: {places}. {found.source}"


def reproduce(
    name: str,
    data: str | Path,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    only_estimate: bool = False,
    verbose: bool = True,
    **changes: Any,
) -> dict[str, pd.DataFrame]:
    """`compare`'s table, with the columns `published` and `budget`, for each set that is in `data`.

    `changes` are `minutes`, `epochs`, `seeds`, `methods` and `settings`. Without them the paper's are used.
    """
    if name not in (known := experiments()):
        raise unknown("experiment", name, known)
    experiment = known[name]
    benches = dict(_benches(experiment, Path(data).expanduser(), changes, device))
    if not benches:
        raise InputError(f"{data}: has none of the data that {name} needs. " + " ".join(needs(experiment)))
    for title, (_, bench) in benches.items() if verbose or only_estimate else ():
        rest = "fine-tuning and scoring come" if bench.study.finetune else "scoring comes"
        print(f"{title}: training will take about {comparing.estimate(bench)}, and {rest} on top.", file=sys.stderr)
    tables, budget = {}, SHORT if changes.keys() - {"methods"} else "the paper's settings"
    for title, (part, bench) in () if only_estimate else benches.items():
        number = experiment.parts.index(part)
        table = comparing.run(
            bench, Path(out, f"{name}-{number}-{part.set}").expanduser() if out else None, verbose, overwrite
        )
        cells = [tuple(map(summary.as_cell, point.values())) for point in bench.study.points()]
        figures = {
            (method, *cell): value
            for method, values in part.published.items()
            for cell, value in zip(cells, values, strict=False)
        }
        figures |= {(method, *[""] * len(cells[0])): values[0] for method, values in part.published.items()}
        keys = table[["method", *bench.study.sweep]].itertuples(index=False, name=None)
        tables[title] = table.assign(
            published=[figures.get(key, float("nan")) * experiment.unit for key in keys], budget=budget
        )
    return tables


def _benches(
    experiment: Experiment, root: Path, changes: Mapping[str, Any], device: str
) -> Iterator[tuple[str, tuple[Part, Bench]]]:
    def found(name: str) -> tuple[list[Path], list[Path]] | None:
        layouts = (
            ([root / path for path in layout.data], [root / path for path in layout.test])
            for layout in data_sets()[name].layouts
        )
        return next((pair for pair in layouts if all(path.exists() for path in pair[0] + pair[1])), None)

    names = [part.set for part in experiment.parts]
    for number, part in enumerate(experiment.parts):
        paths, start = found(part.set), found(part.fit_on or part.set)
        if paths is None or start is None:
            note(f"{part.set} is left out, as {root} lacks {part.set if paths is None else part.fit_on}.")
            continue
        layers = [experiment.compare, {"settings": data_sets()[part.set].settings}, part.compare, changes]
        values = {key: value for layer in layers for key, value in layer.items()}
        if changes.get("minutes") or any(key.endswith(("steps", "epochs")) for key in changes.get("settings", ())):
            values["epochs"] = changes.get("epochs")  # a new length replaces the experiment's own
        values["settings"] = {key: value for layer in layers for key, value in layer.get("settings", {}).items()}
        bench = Bench(
            check(Study, values, "compare"), paths[0], paths[1] or None, fit_on=part.fit_on and start[0], device=device
        )
        title = part.set + (f" ({names[:number].count(part.set) + 1})" if names.count(part.set) > 1 else "")
        yield title, (part, bench)
