"""What to tell a user who gives one table and names no views in it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError, examples
from manyview.data.tables.mixed import likely_ids, open_as_written
from manyview.data.tables.planning import guess_type
from manyview.io.tables.table import Table
from manyview.views.featuriser import TABULAR, texts_of


def one_table_error(table: Table, data: Any) -> InputError:
    """Return the error for a lone table, which lists each of its columns with its type, and a command to copy."""
    message = f"{table.origin}: is one view, and at least two are needed. Give one table for each view"
    if table.slot:
        return InputError(
            f"{table.origin}: is one view, of {table.shape[0]:,} samples and {table.shape[1]:,} features, and at least "
            "two are needed. Give another file about the same samples"
            + f", or name the views with --views (in Python, views=[...]) among {examples(table.beside, 30)}"
            * (len(table.beside) > 1)
            + "."
        )
    source = data[0] if isinstance(data, list) and len(data) == 1 else None
    if (
        not isinstance(source, Path)
        or (cells := open_as_written(source)) is None
        or cells.columns is None
        or cells.shape[1] > 60
    ):
        return InputError(f"{message}, one file that holds several, or groups of its columns with --columns VIEW=A,B.")
    ids = likely_ids(cells, [])
    others = [(n, name) for n, name in enumerate(cells.columns) if ids is None or (name or "id") != ids.name]
    types = {name: guess_type(texts_of(cells, n)) for n, name in others}
    listing = "".join(f"\n  {name:<24}{kind}" for name, kind in types.items())
    command = shlex.join(["manyview", "fit", str(source), *_suggested_options(types), "--out", "run"])
    return InputError(
        f"{message}, or name the views among its columns, which are:{listing}\n"
        f"Leave out any that you will use as labels:\n  {command}"
    )


def _suggested_options(types: Mapping[str, str]) -> Iterator[str]:
    views: dict[str, list[str]] = {}
    for name, kind in types.items():
        views.setdefault(("categories" if kind == "category" else "numbers") if kind in TABULAR else name, []).append(
            name
        )
    for view, columns in views.items():
        yield from ("--columns", f"{view}={','.join(columns)}")
