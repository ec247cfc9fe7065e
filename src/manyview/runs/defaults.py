"""Which recipe a fit follows when the user has named none."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from manyview import data as kinds
from manyview import recipes
from manyview.core.errors import InputError, note
from manyview.runs.recipe import Recipe

FUSING_KIND = "tables"  # whose views may be folders that a pretrained model describes
COMPONENTS = 128  # a folder may show many more kinds of things than tables have factors
FEWEST_COMPONENTS = 16  # with nearly as many components as samples, a classifier would learn their noise
# Both defaults have settings of these names, but whoever sets one on a folder means the one that trains from scratch.
FROM_SCRATCH = ("views", "kind")
LENGTHS = ("training.epochs", "training.steps")


class Choice(NamedTuple):
    """A recipe, and whether it is the one that fuses a pretrained model's features of a folder."""

    recipe: Recipe
    is_pretrained: bool = False


def choose_recipe(data: Any, kind: str, method: str | None, recipe: Any, settings: Mapping[str, Any]) -> Choice:
    """Return the recipe that the user has named, or else the default for the data.

    For photos, clips and molecules that default trains no encoder. A length of training asks for one that does.

    Args:
        kind: The kind that the data would be read as, to train on it from scratch.
        method, recipe, settings: As in `manyview.fit`.

    Raises:
        InputError: If a setting is wrong, or belongs to training that will not take place.
    """
    own, named, paths = kinds.kind_named(kind), (method or "").lower(), kinds.files_of(data)
    may_fuse = named in ("", kinds.kind_named(FUSING_KIND).default_method)
    is_pretrained = bool(not recipe and may_fuse and paths and own.suits_pretrained(paths))
    is_untrained = not recipe and (named == own.untrained_method if named else own.suits_untrained(data))
    lengths = [key for key, value in settings.items() if value and f"training.{key.rpartition('.')[2]}" in LENGTHS]
    if (is_pretrained or is_untrained) and lengths and not method:
        note(f"The default for this data trains nothing. As {lengths[0]} is set, the fit uses {_to_train(own)}.")
    elif is_pretrained:
        _refuse([key for key, value in settings.items() if _is_from_scratch(kind, key, value)], "the default", own)
        return Choice(Recipe.resolve(FUSING_KIND, settings={"encoder.n_components": COMPONENTS, **settings}), True)
    elif is_untrained:
        _refuse(list(training_settings(kind, settings)), f"the method {own.untrained_method}", own)
        method = own.untrained_method
    return Choice(Recipe.resolve(kind, method, recipe, settings))


def narrowed(recipe: Recipe, samples: int, settings: Mapping[str, Any]) -> Recipe:
    """Return a pretrained default with no more components than so many samples support, unless the user chose them."""
    if any(key.endswith("n_components") for key in settings):
        return recipe
    return recipe.changed({"encoder.n_components": min(COMPONENTS, max(FEWEST_COMPONENTS, samples // 3))})


def _refuse(keys: list[str], method: str, kind: kinds.Kind) -> None:
    if keys:
        raise InputError(
            f"The setting {keys[0]} belongs to training from scratch, and {method} trains nothing. Leave it out, or "
            f"use {_to_train(kind)}."
        )


def _is_from_scratch(kind: str, key: str, value: Any) -> bool:
    is_ambiguous = key.rpartition(".")[2] in FROM_SCRATCH
    return _has(kind, {key: value}) and (is_ambiguous or not _has(FUSING_KIND, {key: value}))


def training_settings(kind: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the keys of the settings that only training uses, each with its full name. A length of 0 is none."""
    complete, found = Recipe.resolve(kind).table(), dict[str, str]()
    augmenting = [f"data.{name}" for name in kinds.kind_named(kind).augmenting]
    for key, value in settings.items():
        name = next(iter(recipes.flat(recipes.nest({key: value}, complete))))
        if value != 0 if name in LENGTHS else name.startswith(("terms", "training", *augmenting)):
            found[key] = name
    return found


def _to_train(kind: kinds.Kind) -> str:
    return f"--method {kind.default_method} (in Python, method={kind.default_method!r})"


def _has(kind: str, settings: Mapping[str, Any]) -> bool:
    try:
        Recipe.resolve(kind, settings=settings)
    except InputError:
        return False
    return True
