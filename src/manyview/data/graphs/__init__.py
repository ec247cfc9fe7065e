"""Graphs: molecules from SMILES, and PyTorch Geometric datasets."""

from manyview.data.graphs.reading import read
from manyview.data.graphs.settings import Settings
from manyview.data.graphs.views import GraphViews

VIEWS = GraphViews
DEFAULT_METHOD = "coconet"
__all__ = ["DEFAULT_METHOD", "VIEWS", "Settings", "read"]
