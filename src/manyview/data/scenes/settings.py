"""The `[data]` table of a recipe for detection."""

from typing import Annotated, Literal

from msgspec import Meta

from manyview.data.images.settings import Augmentation


class Settings(Augmentation):
    # The longer side of a picture as the network sees it. "auto" is the least at which small boxes are still found.
    size: Annotated[int, Meta(ge=32, le=2048)] | Literal["auto"] = "auto"
