"""The options that say what a table's columns are, which every verb that reads data takes."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option


@dataclass
class Columns:
    id_column: Annotated[str | None, Option(metavar="NAME", help="The column of ids, in the data or the labels.")] = (
        None
    )
    label_column: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column of labels, never a feature. For molecules, repeatable.")
    ] = None
    drop: Annotated[list[str] | None, Option(metavar="NAME", help="Tables: a feature to leave out. Repeatable.")] = None
    samples_in: Annotated[
        str | None, Option(metavar="rows|columns", help="Tables: where samples lie. Default: rows, unless proved.")
    ] = None
    smiles_column: Annotated[str | None, Option(metavar="NAME", help="Molecules: the column of SMILES.")] = None
    any_scale: Annotated[
        bool, Option("--any-scale", help="Tables: accept values on another scale than the run was fitted on.")
    ] = False

    @property
    def labels(self) -> list[str]:
        return self.label_column or []

    def settings(self, label_file: Path | None = None) -> dict[str, Any]:
        """Those that were given, as a recipe's settings. With a file of labels, the label column is that file's."""
        labels = None if label_file else self.labels[0] if len(self.labels) == 1 else self.labels
        return {f"data.{key}": value for key, value in (asdict(self) | {"label_column": labels}).items() if value}


def with_columns(verb: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Columns` in place of the verb's last parameter, `columns`."""
    own, added = inspect.signature(verb).parameters, inspect.signature(Columns).parameters

    @wraps(verb)
    def command(**values: Any) -> None:
        columns = Columns(**{name: values.pop(name) for name in added})
        verb(**values, columns=columns)

    command.__signature__ = inspect.Signature([*list(own.values())[:-1], *added.values()])  # type: ignore[attr-defined]
    return command
