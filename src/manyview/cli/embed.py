"""manyview embed"""

from collections import deque
from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns
from manyview.cli._processes import together


@with_columns
def embed(
    run: options.Run,
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .npz, .csv, .parquet, .h5mu or .h5ad file to write.")],
    metadata: options.Metadata = None,
    layer: options.Layer = None,
    device: options.Device = "auto",
    overwrite: options.OverwriteFile = False,
    *,
    columns: Columns,
) -> None:
    """Write each sample's id and embedding to a file. An .h5mu or .h5ad file also gets a copy of the data."""
    from manyview.core.processes import by_leader, team
    from manyview.core.samples import note_skipped
    from manyview.runs import outputs, storing
    from manyview.runs.metadata import with_metadata
    from manyview.runs.replacing import Output

    settings = columns.settings()
    with together(device):
        output = by_leader(lambda: Output(out, "embed", overwrite, [*data, metadata]))
        model = storing.load(run, device, layer)
        samples = with_metadata(note_skipped(model.read(data, settings)), metadata)
        parts = model.embed_in_parts(samples)
        if team.leads:
            with output.writing() as draft:
                outputs.write_embedded(draft, model, samples, parts, data)
        deque(parts, maxlen=0)  # the other processes only compute
        print(f"Saved {out}: {len(samples.ids):,} samples, {model.width:,} components.")
