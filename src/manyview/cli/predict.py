"""manyview predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from manyview.cli import _options as options


def predict(
    run: Annotated[Path, Argument(metavar="RUN2", help="A run folder made by `finetune`.")],
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    device: options.Device = "auto",
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    drop: options.Drop = None,
    samples_in: options.SamplesIn = None,
    smiles_column: options.SmilesColumn = None,
) -> None:
    """Write each sample's class and score, or each picture's boxes, to a file."""
    from manyview.runs import folder, outputs
    from manyview.runs.model import note_skipped
    from manyview.transfer import predicting

    outputs.check_output(out, outputs.TABLE_ENDINGS, data)
    model = folder.load(run, device)
    predicting.require_task(model)
    samples = note_skipped(
        model.read(data, options.column_settings(id_column, label_column, drop, samples_in, smiles_column))
    )
    found = predicting.predict(model, samples)
    outputs.write_table(out, found)
    print(f"Saved {out}: {len(found):,} rows for {len(samples.ids):,} samples.")
