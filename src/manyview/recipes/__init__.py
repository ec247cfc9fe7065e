"""Recipes: TOML files that name a method's views, encoder, terms and training."""

import tomllib
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError, reading, unknown

Table = dict[str, Any]
Choice = str | Path | Mapping[str, Any] | None
SECTIONS = ("data", "encoder", "terms", "training")
_EMPTY: Table = {section: {} for section in SECTIONS}
_NEED_TRAINING = ("terms.", "training.", "encoder.kind", "encoder.start", "data.noise")
_HERE = Path(__file__).parent


def _files(kind: str) -> dict[str, Path]:
    """In `recipes/KIND`, or in the kind's own folder."""
    package = find_spec(f"manyview.data.{kind}")
    folders = [_HERE / kind, *map(Path, (package and package.submodule_search_locations) or ())]
    return {path.stem: path for folder in folders for path in folder.glob("*.toml")}


def names(kind: str) -> list[str]:
    """The recipes that ship for a kind of data."""
    return sorted(_files(kind))


def is_method(kind: str, recipe: Choice) -> bool:
    """Whether it names a whole method, and not settings that any method can take."""
    file = _files(kind).get(recipe) if isinstance(recipe, str) else None
    return file is not None and _read(file).get("extends") not in ("default", "paper")


def load(kind: str, method: str, recipe: Choice) -> Table:
    """The method's default, "paper", another shipped recipe, or the user's own file or table.

    The user's own is laid over the recipe that it `extends`: the method's default unless it says, or "none".
    """
    shipped = names(kind)
    if method not in shipped:
        raise unknown(f"method for {kind}", method, shipped)
    if recipe in (None, "default", "paper"):
        return _shipped(kind, method, method, published=recipe == "paper")
    if isinstance(recipe, Mapping):
        table = dict(recipe)
    elif str(recipe) in shipped:
        return _shipped(kind, method, str(recipe))
    elif Path(str(recipe)).is_file():
        table = _read(Path(str(recipe)))
    else:
        raise unknown(f"recipe for {kind}", str(recipe), ["default", "paper", *shipped, "FILE.toml"])
    parent = table.pop("extends", "default")
    if parent not in (parents := ["none", "default", "paper", *shipped]):
        raise unknown("recipe to extend", str(parent), parents)
    return overlay(_EMPTY if parent == "none" else load(kind, method, parent), table)


def _shipped(kind: str, method: str, name: str, published: bool = False) -> Table:
    """If `published`, the nearest recipe in the chain of `extends` that has a -paper version is swapped for it."""
    if published and f"{name}-paper" in names(kind):
        return _shipped(kind, method, f"{name}-paper")
    table = _read(_files(kind)[name])
    parent = table.pop("extends", None)
    if parent in ("default", "paper") and name != method:
        return overlay(_shipped(kind, method, method, published=parent == "paper"), table)
    if parent == "default":
        raise InputError(f"{method!r} is a recipe for any method. Pass it as the recipe.")
    if parent == "paper" or (parent is None and published):
        raise InputError(f"{method!r} has no published settings for {kind}. Choose another method, or no recipe.")
    return overlay(_shipped(kind, method, parent, published) if parent else _EMPTY, table)


def _read(path: Path) -> Table:
    with reading(path, "a TOML recipe"):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def overlay(base: Table, changes: Table) -> Table:
    """`base` with `changes` laid over it, table by table."""
    for section, table in changes.items():
        if section == "growth":
            if not (isinstance(table, list) and all(isinstance(stage, dict) for stage in table)):
                raise InputError("'growth' is a list of tables. Write each as [[growth]].")
        elif section not in SECTIONS:
            raise unknown("recipe section", section, SECTIONS)
        elif not isinstance(table, dict):
            raise InputError(f"{section!r} is a table of settings. Set one of them, as {section}.NAME.")
    base = dict(base)
    if changes.get("encoder", {}).get("kind") not in (None, base["encoder"].get("kind")):
        base["encoder"] = {"shared": base["encoder"].get("shared", False)}  # the other settings do not apply
        base["growth"] = []
    # What is set outright no longer grows.
    fixed = set(flat(changes))
    base["growth"] = [
        {**stage, "settings": {key: value for key, value in stage.get("settings", {}).items() if key not in fixed}}
        for stage in base.get("growth", [])
    ]
    if changes.get("training", {}).keys() & {"epochs", "steps"}:  # a new length replaces the old
        base["training"] = {**base["training"], "epochs": 0, "steps": 0, "steps_if_changed": 0}
    elif (steps := base["training"].get("steps_if_changed")) and any(key.startswith(_NEED_TRAINING) for key in fixed):
        base["training"] = {**base["training"], "steps": steps}  # or the change would silently do nothing
    return _merge(base, changes)


def _merge(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def nest(settings: Mapping[str, Any], complete: Table) -> Table:
    """Dotted keys as nested tables. A key may be shortened to any ending that is unique in `complete`."""
    known, nested = list(flat(complete)), dict[str, Any]()
    for key, value in settings.items():
        matches = [key] if key.split(".")[0] in SECTIONS else [k for k in known if k.endswith(f".{key}")]
        if not matches:
            raise unknown("setting", key, known)
        if len(matches) > 1:
            raise InputError(f"The setting {key!r} could be {' or '.join(matches)}. Name it in full.")
        for part in reversed(matches[0].split(".")):
            value = {part: value}
        nested = _merge(nested, value)
    return nested


def flat(table: Table, prefix: str = "") -> Table:
    """Nested tables by dotted key."""
    found: Table = {}
    for key, value in table.items():
        found |= flat(value, f"{prefix}{key}.") if value and isinstance(value, dict) else {prefix + key: value}
    return found
