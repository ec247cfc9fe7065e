"""manyview explain"""

from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns


@with_columns
def explain(
    run: options.Run,
    data: options.Data,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the tables in.")],
    metadata: options.Metadata = None,
    survival: options.Survival = None,
    labels: options.Labels = None,
    resamples: Annotated[
        int, Option(min=0, metavar="N", help="How many refits measure the factors' stability; 0 skips them.")
    ] = 10,
    device: options.Device = "auto",
    overwrite: options.OverwriteFile = False,
    *,
    columns: Columns,
) -> None:
    """Say what the factors mean: variance, loadings, covariates, marker features and stability."""
    from manyview.analysis.explaining.explanation import Explanation, outputs_in
    from manyview.core.errors import note
    from manyview.runs import storing
    from manyview.runs.labels import read_labelled

    outputs_in(out, overwrite, [*data, labels, metadata])  # refuses now, and not after the work
    model = storing.load(run, device)
    samples = read_labelled(model, data, None, columns.settings(labels), labels, columns.labels, metadata=metadata)[0]
    explanation = Explanation(model, samples, options.parse_survival(survival), resamples)
    for sentence in explanation.notes:
        note(sentence)
    explanation.save(out, overwrite=overwrite)
    print(*explanation.summary, f"Saved {out}.", sep="\n")
