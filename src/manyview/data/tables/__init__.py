"""Tables: several files, arrays or frames about the same samples, one for each view."""

from manyview.data.tables.inputs.reading import read
from manyview.data.tables.settings import Settings
from manyview.data.tables.views import TableViews

VIEWS = TableViews
DEFAULT_METHOD = "mfetch"
PLAIN = {"data.scaling": "plain", "data.neighbours": 0, "data.rank": 256}  # for the baseline: no preprocessing of ours
__all__ = ["DEFAULT_METHOD", "PLAIN", "VIEWS", "Settings", "read"]
