"""manyview report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options


def report(
    run: options.Run,
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    labels: options.Labels = None,
    task: options.Task = None,
    split: options.Split = None,
    layer: options.Layer = None,
    device: options.Device = "auto",
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    drop: options.Drop = None,
    samples_in: options.SamplesIn = None,
    smiles_column: options.SmilesColumn = None,
) -> None:
    """Write one page that says how good the embedding is, with a map of the samples."""
    from manyview.core.errors import optional
    from manyview.report.analysis import Analysis
    from manyview.runs import folder, outputs
    from manyview.runs.labels import read_labelled

    outputs.check_output(out, (".html", ".htm"))
    optional("bokeh", "report", "A report")
    model = folder.load(run, device, layer)
    settings = options.column_settings(id_column, None if labels else label_column, drop, samples_in, smiles_column)
    analysis = Analysis(model, read_labelled(model, data, None, settings, labels, label_column or [])[0], task, split)
    analysis.save(out)
    print(*analysis.verdict, f"Saved {out}.", sep="\n")
