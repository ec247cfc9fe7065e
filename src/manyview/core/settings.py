"""Checked settings: each part declares a struct, and a recipe's tables are converted into it."""

import math
import pkgutil
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Annotated, Any

import msgspec

from manyview.core.errors import InputError, unknown

Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Whole = Annotated[int, msgspec.Meta(ge=0)]


class Section(msgspec.Struct, forbid_unknown_fields=True):
    """One table of a recipe."""


def check[S: Section](section: type[S], values: Mapping[str, Any], where: str) -> S:
    """Convert `values`, naming any wrong key or value by its dotted path under `where`."""
    for key, value in values.items():
        if key not in section.__struct_fields__:
            raise unknown("setting", f"{where}.{key}", (f"{where}.{name}" for name in section.__struct_fields__))
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"Setting {where}.{key} must be a finite number, not {value}.")
    try:
        return msgspec.convert(values, section, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise InputError(f"Setting {where}{path.rstrip('`')} is wrong: {cause}.") from error


def plugins(package: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(import_module(package).__path__) if module.name[0] != "_"]


def plugin(package: str, name: str, what: str) -> ModuleType:
    """The module `name` of one of manyview's own packages: a recipe can never name other code."""
    if name not in (names := plugins(package)):
        raise unknown(what, name, names)
    return import_module(f"{package}.{name}")
