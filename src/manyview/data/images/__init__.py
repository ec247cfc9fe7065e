"""Images: folders, arrays and torch datasets, seen as colour views."""

from manyview.data.images.reading import read
from manyview.data.images.settings import Settings
from manyview.data.images.views import ImageViews

VIEWS = ImageViews
DEFAULT_METHOD = "coconet"
__all__ = ["DEFAULT_METHOD", "VIEWS", "Settings", "read"]
