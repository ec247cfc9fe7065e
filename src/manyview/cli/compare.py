"""manyview compare"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns


@with_columns
def compare(
    data: options.Data,
    methods: options.Methods = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="Values to try for a setting. Repeatable.")
    ] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Runs of each.")] = 1,
    minutes: Annotated[float | None, Option(metavar="M", help="A time for each run.")] = None,
    epochs: options.Epochs = None,
    out: options.Kept = None,
    overwrite: options.OverwriteFile = False,
    as_json: options.Json = False,
    test: options.Test = None,
    labels: options.Labels = None,
    group: options.Group = None,
    view_columns: options.ViewColumns = None,
    types: options.Types = None,
    recipe: options.Recipe = None,
    changes: options.Changes = None,
    task: options.Task = None,
    split: options.Split = None,
    device: options.Device = "auto",
    *,
    columns: Columns,
) -> None:
    """Fit and score methods or settings at one budget, beside the untrained model and PCA."""
    from manyview.core.errors import note
    from manyview.core.settings import check
    from manyview.studies import comparing, summary
    from manyview.studies.bench import Bench
    from manyview.studies.study import Study

    settings = options.parse_changes(changes)
    settings |= columns.settings(labels) | options.parse_views(view_columns, types)
    values: dict[str, Any] = {
        "methods": options.names(methods),
        "sweep": options.parse_sweep(sweep),
        "seeds": seeds,
        "settings": settings,
    }
    values |= {"minutes": minutes, "epochs": epochs, "recipe": recipe, "task": task, "split": split}
    study = check(Study, options.given(values), "compare")
    bench = Bench(study, data, test, labels, columns.labels, device=device, group=group)
    table = comparing.run(bench, out, verbose=True, overwrite=overwrite)
    print(summary.as_json(table) if as_json else summary.as_text(table))
    if sweep:
        note(f"The sweep is drawn in {Path(out, 'sweep.png')}." if out else "With --out, the sweep is also drawn.")
