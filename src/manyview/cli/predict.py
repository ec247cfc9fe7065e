"""manyview predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns


@with_columns
def predict(
    run: Annotated[Path, Argument(metavar="RUN2", help="A run folder made by `finetune`.")],
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    device: options.Device = "auto",
    overwrite: options.OverwriteFile = False,
    *,
    columns: Columns,
) -> None:
    """Write each sample's class and score, or each picture's boxes, to a file."""
    from manyview.core.samples import note_skipped
    from manyview.runs import outputs, storing
    from manyview.runs.replacing import Output
    from manyview.transfer import predicting

    output = Output(out, "predict", overwrite, data)
    model = storing.load(run, device)
    predicting.require_task(model)
    samples = note_skipped(model.read(data, columns.settings()))
    found = predicting.predict(model, samples)
    with output.writing() as draft:
        outputs.write_table(draft, found)
    print(f"Saved {out}: {len(found):,} rows for {len(samples.ids):,} samples.")
