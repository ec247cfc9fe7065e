"""Video: folders of clips, seen as a frame, a nearby frame and optical flow."""

from manyview.data.video.reading import read
from manyview.data.video.settings import Settings
from manyview.data.video.views import VideoViews

VIEWS = VideoViews
DEFAULT_METHOD = "coconet"
__all__ = ["DEFAULT_METHOD", "VIEWS", "Settings", "read"]
