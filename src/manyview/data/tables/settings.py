"""The `[data]` table of a recipe for tables."""

from typing import Annotated, Literal

from msgspec import Meta, field

from manyview.core.settings import Count, NonNegative, Section, Whole
from manyview.views.featuriser import ColumnType

Scaling = Literal["auto", "plain", "none"]


class Settings(Section):
    views: tuple[str, ...] = ()  # all of them, if empty
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of one table, by view; margin* is a pattern
    types: dict[str, ColumnType] = field(default_factory=dict)  # by view or column, where the guess would be wrong
    image_model: str = "vit_small_patch14_dinov2.lvd142m"  # any timm model, or a folder that holds one
    # The side at which that model sees each whole image. With 0, it sees the centre as timm crops it, and no texture.
    image_size: Annotated[int, Meta(ge=0, le=1024)] = 140
    # Whether clips are described by how their scene looks. "auto" removes it if they repeat a few similar scenes.
    scene: Literal["auto", "keep", "remove"] = "auto"
    split: Count = 1  # which of UCF-101's or HMDB-51's three, where a folder of split files is given
    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"  # likewise, or "none" for the words alone
    id_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None  # as --group names it; the file of labels may have it instead
    batch: str = ""  # the column of batches, such as donors or libraries, whose effects are removed
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # columns that are features, though their names suggest ids or labels
    samples_in: Literal["auto", "rows", "columns"] = "auto"
    # "plain" centres each view and scales it as a whole; "auto" first evens out counts and outsize columns.
    scaling: Scaling = "auto"
    align: bool = False  # whether heads are trained to improve the space in which a sample's views find each other
    robust: bool = True  # with "auto" scaling: whether codes such as -999 count as missing, and outliers are capped
    any_scale: bool = False  # whether new samples may be on another scale than the training samples
    rank: Count | Literal["all"] = 128  # principal axes kept of each view; at least twice the components
    # Above 0, each sample is paired with one of this many neighbours, in a space that all views share.
    neighbours: Whole = 0
    weights: dict[str, float] = field(default_factory=dict)  # by view, in place of those found; an average view has 1
    noise: NonNegative = 0  # added to the inputs in training, relative to their typical spread
