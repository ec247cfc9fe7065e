"""manyview reproduce"""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from manyview.cli import _options as options
from manyview.core.errors import InputError, unknown


def reproduce(
    name: Annotated[str | None, Argument(metavar="NAME", help="A table or figure, as --list shows.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="The folder that holds the sets.")] = None,
    listing: Annotated[bool, Option("--list", help="Show every table and figure.")] = False,
    estimate: Annotated[bool, Option("--estimate", help="Only say how long it would take.")] = False,
    minutes: Annotated[float | None, Option(metavar="M", help="A short budget for each run.")] = None,
    epochs: options.Epochs = None,
    seeds: Annotated[int | None, Option(min=1, metavar="N", help="Runs of each. Default: the paper's.")] = None,
    methods: options.Methods = None,
    changes: options.Changes = None,
    out: options.Kept = None,
    overwrite: options.OverwriteFile = False,
    as_json: options.Json = False,
    device: options.Device = "auto",
) -> None:
    """Run a table or figure of the papers, and print the published figures beside ours."""
    from manyview.studies import reproducing, summary

    known = reproducing.experiments()
    if listing or name is None:
        print("\n".join(f"{key:<20}{experiment.title}" for key, experiment in known.items()))
        return
    if name not in known:
        raise unknown("experiment", name, known)
    needs = "\n  ".join(["It needs any of these under --data:", *reproducing.needs(known[name])])
    if data is None:
        raise InputError(f"Give the folder of {name}'s data. {needs}")
    print(known[name].title, needs, sep="\n", file=sys.stderr)
    budget = options.given({"minutes": minutes, "epochs": epochs, "settings": options.parse_changes(changes) or None})
    wanted = options.given({"seeds": seeds, "methods": options.names(methods)})
    if out is None and known[name].compare.get("plots"):
        raise InputError(f"{name} is a picture. Give --out DIR to draw it in.")
    tables = reproducing.reproduce(
        name, data, out=out, overwrite=overwrite, device=device, only_estimate=estimate, **budget, **wanted
    )
    if as_json:
        rows = {title: json.loads(table.to_json(orient="records")) for title, table in tables.items()}
        print(json.dumps(rows))
        return
    for title, table in tables.items():
        print(
            f"{name}, {title} ({table.budget[0]})",
            summary.as_text(table, known[name].score),
            known[name].remark,
            sep="\n",
        )
