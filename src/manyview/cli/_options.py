"""Arguments and options that several verbs share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Run = Annotated[Path, Argument(metavar="RUN", help="A run folder made by `fit`.")]
Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="A folder of images, one table file for each view, or one file of views."),
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="Images: high, low, conv1, conv2, ...")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The random seed.")]
IdColumn = Annotated[str | None, Option(metavar="NAME", help="Tables: the column of sample ids.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="Tables: a column of labels, never a feature.")]
Drop = Annotated[list[str] | None, Option(metavar="NAME", help="Tables: a feature to leave out. Repeatable.")]
SamplesIn = Annotated[
    str | None,
    Option(metavar="rows|columns", help="Tables: where samples lie. Default: rows, unless proved."),
]


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def table_settings(
    id_column: str | None, label_column: str | None, drop: list[str] | None, samples_in: str | None
) -> dict[str, Any]:
    """The table options that were given, as a recipe's settings."""
    options = {
        "id_column": id_column,
        "label_column": label_column,
        "drop": drop or None,
        "samples_in": samples_in,
    }
    return given({f"data.{key}": value for key, value in options.items()})
