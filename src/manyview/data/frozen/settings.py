"""A backbone's view is named and read as one of several views would be."""

from manyview.data.tables.settings import Settings

__all__ = ["Settings"]
