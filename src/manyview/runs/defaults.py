"""Which recipe a fit follows when the user has named none."""

from collections.abc import Mapping
from typing import Any

from manyview import data as kinds
from manyview.core.errors import InputError, note
from manyview.runs.recipe import Recipe

FUSING_KIND = "tables"  # whose views may be folders that a pretrained model describes
COMPONENTS = 128  # a folder may show many more kinds of things than tables have factors
# Both defaults have settings of these names, but whoever sets one on a folder means the one that trains from scratch.
FROM_SCRATCH = ("views", "kind")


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
    remedy = f"--method {own.default_method} (in Python, method={own.default_method!r})"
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


def _has(kind: str, settings: Mapping[str, Any]) -> bool:
    try:
        Recipe.resolve(kind, settings=settings)
    except InputError:
        return False
    return True
