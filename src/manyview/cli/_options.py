"""Arguments and options that several verbs share."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from manyview.core.errors import InputError, unknown

Run = Annotated[Path, Argument(metavar="RUN", help="A run folder made by `fit`.")]
Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...", help="A folder of images or clips, a file of molecules, or tables: one file for each view."
    ),
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="Images: high, low, conv1, conv2, ...")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="S", help="The random seed.")]
Epochs = Annotated[float | None, Option(min=0, metavar="N", help="Passes over the data; 0 saves the untrained model.")]
Minutes = Annotated[float | None, Option(metavar="M", help="A time for the whole job.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe. Repeatable.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier run in the folder.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace a file that this verb did not write.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint, if it has one.")]
Labels = Annotated[Path | None, Option(metavar="FILE", help="A table of ids and labels.")]
Metadata = Annotated[
    Path | None, Option(metavar="FILE", help="A table of ids and further columns about the samples, joined by id.")
]
Survival = Annotated[
    list[str] | None,
    Option(
        metavar="TIME,EVENT", help="The columns of a survival time and of its event (1, or 0 if censored). Repeatable."
    ),
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="A column, such as the patient, whose samples stay on one side of a split."),
]
ViewColumns = Annotated[
    list[str] | None,
    Option("--columns", metavar="VIEW=A,B", help="A view's columns in one table; margin* is a pattern. Repeatable."),
]
Types = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="NAME=TYPE",
        help="A view or column is: number, counts, category, date, text, image, smiles or video.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, with shares as fractions.")]
Test = Annotated[
    list[Path] | None,
    Option(metavar="DATA", help="Samples to score on; repeat it for each view. Default: held-out parts of DATA."),
]
Recipe = Annotated[str | None, Option(metavar="NAME_OR_FILE", help="paper, another shipped recipe, or a TOML file.")]
Methods = Annotated[str | None, Option(metavar="A,B", help="The methods to run.")]
Kept = Annotated[Path | None, Option(metavar="DIR", help="Keep the runs here, and go on from those that are there.")]
Task = Annotated[str | None, Option(metavar="classify|regress", help="Default: told from the labels.")]
Split = Annotated[str | None, Option(metavar="scaffold|random", help="Default: scaffold for molecules.")]


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def outcome(out: Path, was_finished: bool) -> str:
    return f"{out} had already finished" if was_finished else f"Saved {out}"


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def parse_survival(pairs: list[str] | None) -> list[list[str]]:
    return [names(pair) or [] for pair in pairs or []]


def parse_sweep(sweeps: list[str] | None) -> dict[str, list[Any]]:
    """KEY=A,B, where the values are TOML or else plain words."""
    parsed = {}
    for key, equals, values in (text.partition("=") for text in sweeps or []):
        if not equals or not values:
            raise InputError(f"--sweep {key}: expected KEY=A,B, such as training.rate=0.001,0.01.")
        listed = _setting(f"{key}=[{values}]")[1]
        parsed[key.strip()] = (
            listed if isinstance(listed, list) else [_setting(f"{key}={one}")[1] for one in values.split(",")]
        )
    return parsed


def parse_views(columns: list[str] | None, types: list[str] | None) -> dict[str, Any]:
    """Return --columns and --type as a recipe's settings."""
    views: dict[str, list[str]] = {}
    for view, listed in _pairs(columns, "--columns", "VIEW=A,B, such as tags=Gender,Colour"):
        views.setdefault(view, []).extend(filter(None, names(listed) or ()))
    kinds = {name: kind.lower() for name, kind in _pairs(types, "--type", "NAME=TYPE, such as zipcode=category")}
    if kinds:
        from manyview.views.featuriser import ColumnType

        for kind in set(kinds.values()) - set(get_args(ColumnType)):
            raise unknown("type", kind, get_args(ColumnType))
    return given({"data.columns": views or None, "data.types": kinds or None})


def parse_weights(weights: list[str] | None) -> dict[str, Any]:
    """Return --weight as a recipe's settings."""
    parsed = {}
    for view, number in _pairs(weights, "--weight", form := "VIEW=W, such as tags=0.5"):
        try:
            parsed[view] = float(number)
        except ValueError:
            raise InputError(f"--weight {view}={number}: expected {form}.") from None
    return given({"data.weights": parsed or None})


def _pairs(texts: list[str] | None, option: str, form: str) -> Iterator[tuple[str, str]]:
    for text in texts or []:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value.strip(",")):
            raise InputError(f"{option} {text}: expected {form}.")
        yield name, value


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    return dict(map(_setting, changes or []))


def _setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise InputError(f"--set {text}: expected KEY=VALUE, such as training.batch_size=128.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value
