"""manyview search"""

from functools import cache
from typing import Annotated, Any

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns


@with_columns
def search(
    run: options.Run,
    data: options.Data,
    query: Annotated[str, Option(metavar="FILE_OR_ID", help="A sample's id, a new file, a SMILES or plain words.")],
    count: Annotated[int, Option("--count", "-k", min=1, metavar="N", help="Neighbours to list.")] = 10,
    metric: Annotated[str, Option(metavar="cosine|l1", help="The distance.")] = "cosine",
    views: Annotated[
        str | None, Option(metavar="A,B", help="Tables: take the query in view A, and search view B.")
    ] = None,
    as_json: options.Json = False,
    layer: options.Layer = None,
    device: options.Device = "auto",
    *,
    columns: Columns,
) -> None:
    """List the samples nearest to a query. DATA may also be a file that `embed` wrote."""
    from manyview.analysis.searching import Searcher

    @cache
    def model() -> Any:
        from manyview.runs import storing

        loaded = storing.load(run, device, layer)
        loaded.recipe = loaded.recipe.changed(columns.settings())
        return loaded

    searcher = Searcher.of(data, model()) if layer or columns.settings() else Searcher.saved(data, run, model)
    found = searcher.search(query, count, metric=metric, views=options.names(views))
    print(found.to_json(orient="records") if as_json else found.to_string(index=False, float_format="{:.4f}".format))
