"""Which recipe a fit follows when the user has named none."""

from collections.abc import Mapping
from typing import Any

from manyview import data as kinds
from manyview import recipes
from manyview.core.errors import InputError, note
from manyview.runs.recipe import Recipe

FUSING_KIND = "tables"  # whose views may be folders that a pretrained model describes
COMPONENTS = 128  # a folder may show many more kinds of things than tables have factors
# Both defaults have settings of these names, but whoever sets one on a folder means the one that trains from scratch.
FROM_SCRATCH = ("views", "kind")
LENGTHS = ("training.epochs", "training.steps")


def pretrained_recipe(data: Any, kind: str, method: str | None, settings: Mapping[str, Any]) -> Recipe | None:
    """Return the recipe that fuses a pretrained model's features, if that is the default for this data.

    Args:
        kind: The kind that the data would be read as, to train on it from scratch.
        method: The one that the user has named, if any.

    Raises:
        InputError: If a setting belongs to training from scratch.
    """
    paths, own = kinds.files_of(data), kinds.kind_named(kind)
    is_asked_for = (method or "").lower() in ("", kinds.kind_named(FUSING_KIND).default_method)
    if not (is_asked_for and paths and own.suits_pretrained(paths)):
        return None
    remedy = _to_train(own)
    for key, value in settings.items():
        name = key.rpartition(".")[2]
        if _has(kind, {key: value}) and (name in FROM_SCRATCH or not _has(FUSING_KIND, {key: value})):
            raise InputError(
                f"The setting {key} belongs to an encoder that is trained from scratch, and the default for {kind} "
                f"starts from pretrained weights. Leave it out, or add {remedy}."
            )
        if name in ("epochs", "steps") and value:
            note(
                f"The pretrained model stays frozen, so {name} count for its fusion alone. To train one, add {remedy}."
            )
    return Recipe.resolve(FUSING_KIND, settings={"encoder.n_components": COMPONENTS, **settings})


def method_for(data: Any, kind: str, method: str | None, settings: Mapping[str, Any]) -> str | None:
    """Return the method to fit by, which for some data is one that trains nothing. None is the kind's default.

    Args:
        method: The one that the user has named, if any.

    Raises:
        InputError: If the method trains nothing, and a setting belongs to training.
    """
    own = kinds.kind_named(kind)
    if not (method.lower() == own.untrained_method if method else own.suits_untrained(data)):
        return method
    unused = training_settings(kind, settings)
    if not method and (lengths := [key for key, name in unused.items() if name in LENGTHS]):
        note(f"The default for this data trains nothing. As {lengths[0]} is set, the fit uses {_to_train(own)}.")
        return own.default_method
    if unused:
        raise InputError(
            f"The setting {next(iter(unused))} belongs to training, and the method {own.untrained_method} trains "
            f"nothing. Leave it out, or use {_to_train(own)}."
        )
    return own.untrained_method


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
