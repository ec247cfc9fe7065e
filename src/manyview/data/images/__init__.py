"""Images: folders, arrays and torch datasets, seen as colour views."""

from manyview.data.images.reading import read
from manyview.data.images.settings import Augmentation, Settings
from manyview.data.images.views import ImageViews

VIEWS = ImageViews
DEFAULT_METHOD = "coconet"
AFTER_READING = (*Augmentation.__struct_fields__, "views")
__all__ = ["AFTER_READING", "DEFAULT_METHOD", "VIEWS", "Settings", "read"]
