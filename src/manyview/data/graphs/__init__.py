"""Graphs: molecules from SMILES, and PyTorch Geometric datasets."""

from manyview.data.graphs.reading import read
from manyview.data.graphs.settings import Settings
from manyview.data.graphs.views import GraphViews

VIEWS = GraphViews
DEFAULT_METHOD = "coconet"
PLAIN: dict = {"data.views": []}
AFTER_READING = ("views", "augmentations", "node_share", "share")
__all__ = ["AFTER_READING", "DEFAULT_METHOD", "PLAIN", "VIEWS", "Settings", "read"]
