"""The `[data]` table of a recipe for video."""

from typing import Annotated, Literal

from msgspec import Meta

from manyview.core.settings import Count
from manyview.data.images.settings import Augmentation, Size


class Settings(Augmentation):
    views: Annotated[tuple[Literal["frame", "nearby", "flow"], ...], Meta(min_length=1)] = ("frame", "nearby", "flow")
    size: Size = 64  # frames are cut to their central square, at this many pixels
    moments: Annotated[int, Meta(ge=1, le=64)] = 8  # taken at even steps through a clip, however long it is
    fields: Annotated[int, Meta(ge=1, le=32)] = 4  # of flow, around a moment's frame
    frame_rate: Annotated[float, Meta(ge=0.1, le=240)] = 12.5  # of the frames that flow lies between
    steady: bool = False  # whether flow leaves out the camera's motion, in clips where something else moves
    format_1: bool = False  # whether to decode as version 0.1 did, which a run that it began needs to resume
    split: Count = 1  # which of UCF-101's or HMDB-51's three, where a folder of split files is given
    id_column: str | None = None  # the column of a label file that names the clips
