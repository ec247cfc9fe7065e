"""Tables: several files, arrays or frames about the same samples, one for each view."""

from manyview.data.tables.inputs.reading import read
from manyview.data.tables.settings import Settings
from manyview.data.tables.views import TableViews

VIEWS = TableViews
DEFAULT_METHOD = "mfetch"
__all__ = ["DEFAULT_METHOD", "VIEWS", "Settings", "read"]
