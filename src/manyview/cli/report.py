"""manyview report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns


@with_columns
def report(
    run: options.Run,
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    labels: options.Labels = None,
    group: options.Group = None,
    metadata: options.Metadata = None,
    survival: options.Survival = None,
    task: options.Task = None,
    split: options.Split = None,
    layer: options.Layer = None,
    device: options.Device = "auto",
    overwrite: options.OverwriteFile = False,
    *,
    columns: Columns,
) -> None:
    """Write one page that says how good the embedding is, with a map of the samples."""
    from manyview.analysis.report.page import Report
    from manyview.core.errors import optional
    from manyview.runs import storing
    from manyview.runs.labels import read_labelled
    from manyview.runs.replacing import Output

    Output(out, "report", overwrite, [*data, labels, metadata])  # refuses now, and not after the work
    optional("bokeh", "report", "A report")
    model = storing.load(run, device, layer)
    settings = columns.settings(labels)
    samples = read_labelled(model, data, None, settings, labels, columns.labels, group, metadata)[0]
    analysis = Report(model, samples, task, split, options.parse_survival(survival))
    analysis.save(out, overwrite=overwrite)
    print(*analysis.verdict, f"Saved {out}.", sep="\n")
