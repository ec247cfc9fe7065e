"""The `[data]` table of a recipe for images."""

from typing import Annotated

from msgspec import Meta, field

from manyview.core.settings import Fraction, Section, Whole

Size = Annotated[int, Meta(ge=16, le=1024)]


class Augmentation(Section):
    crop: Annotated[float, Meta(ge=0.25, le=1)] = 0.75  # a training crop's side, as a share of the image's
    min_area: Annotated[float, Meta(gt=0, le=1)] = 0.25  # the least of the image that a crop covers
    flip: bool = True
    jitter: Fraction = 0.4  # brightness, contrast and saturation vary by this much, hue by a quarter of it
    grayscale: Fraction = 0.0  # the share of crops that lose their colour
    shared_crop: bool = False  # whether a sample's views all come from one augmentation


class Settings(Augmentation):
    views: tuple[str, ...] = ()  # if empty: rgb, l and ab, or else every group of bands or parallel folder
    bands: dict[str, tuple[Whole, ...]] = field(default_factory=dict)  # views of your own, by band numbers from 0
    id_column: str | None = None  # the column of a label file that names the images
    format_1: bool = False  # whether to decode as version 0.1 did, which a run that it began needs to resume
    whole: bool = True  # whether all of an image is squeezed into a square, or only its central square is seen
    # The square's side is the images' typical shorter side, within these limits.
    min_size: Size = 16
    max_size: Size = 64
