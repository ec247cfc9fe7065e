"""Scenes: whole pictures with boxes, for detection. A run of scenes starts from a run of images."""

from manyview.data.scenes.reading import read
from manyview.data.scenes.settings import Settings
from manyview.data.scenes.views import SceneViews

VIEWS = SceneViews
DEFAULT_METHOD = ""
__all__ = ["DEFAULT_METHOD", "VIEWS", "Settings", "read"]
