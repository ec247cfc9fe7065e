"""manyview search"""

from typing import Annotated

from typer import Option

from manyview.cli import _options as options


def search(
    run: options.Run,
    data: options.Data,
    query: Annotated[str, Option(metavar="FILE_OR_ID", help="A sample's id, a new file, or a SMILES.")],
    count: Annotated[int, Option("--count", "-k", min=1, metavar="N", help="Neighbours to list.")] = 10,
    metric: Annotated[str, Option(metavar="cosine|l1", help="The distance.")] = "cosine",
    views: Annotated[
        str | None, Option(metavar="A,B", help="Tables: take the query in view A, and search view B.")
    ] = None,
    as_json: options.Json = False,
    layer: options.Layer = None,
    device: options.Device = "auto",
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    drop: options.Drop = None,
    samples_in: options.SamplesIn = None,
    smiles_column: options.SmilesColumn = None,
) -> None:
    """List the samples nearest to a query. DATA may also be a file that `embed` wrote."""
    from manyview.runs import folder, searching

    model = folder.load(run, device, layer)
    model.recipe = model.recipe.changed(
        options.column_settings(id_column, label_column, drop, samples_in, smiles_column)
    )
    found = searching.search(model, data, query, count, metric, options.names(views))
    print(found.to_json(orient="records") if as_json else found.to_string(index=False, float_format="{:.4f}".format))
