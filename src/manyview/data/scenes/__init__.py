"""Scenes: whole pictures with boxes, for detection. A run of scenes starts from a run of images."""

from pathlib import Path

from manyview.core.errors import InputError
from manyview.data._kind import Evidence, Kind
from manyview.data.images import holds_pictures

NOT_FITTED = "boxes are learned by `finetune --task detect`. First `fit` on the pictures' folder."


def _evidence(paths: list[Path]) -> Evidence:
    if paths[0].suffix.lower() == ".json" and not holds_pictures(paths):
        raise InputError(f"{paths[0]}: {NOT_FITTED}")
    return Evidence.NONE


KIND = Kind(__name__, "", lambda paths: holds_pictures(paths) or paths[0].suffix.lower() == ".json", _evidence)
