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
    *,
    columns: Columns,
) -> None:
    """Write each sample's class and score, or each picture's boxes, to a file."""
    from manyview.core.samples import note_skipped
    from manyview.runs import outputs, storing
    from manyview.transfer import predicting

    outputs.check_output(out, outputs.TABLE_ENDINGS, data)
    model = storing.load(run, device)
    predicting.require_task(model)
    samples = note_skipped(model.read(data, columns.settings()))
    found = predicting.predict(model, samples)
    outputs.write_table(out, found)
    print(f"Saved {out}: {len(found):,} rows for {len(samples.ids):,} samples.")
