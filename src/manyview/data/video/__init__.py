"""Video: folders of clips, seen as a frame, a nearby frame and optical flow."""

from manyview.data.images.settings import Augmentation
from manyview.data.video.reading import read
from manyview.data.video.settings import Settings
from manyview.data.video.views import VideoViews

VIEWS = VideoViews
DEFAULT_METHOD = "coconet"
AFTER_READING = (*Augmentation.__struct_fields__, "views")
__all__ = ["AFTER_READING", "DEFAULT_METHOD", "VIEWS", "Settings", "read"]
