"""A folder, or one table's columns, of images or clips."""

from typing import Any

from manyview.core.errors import InputError, examples
from manyview.data.tables import reading
from manyview.data.tables.samples import Tables
from manyview.data.tables.settings import Settings
from manyview.io.tables.schema import Schema


def read(data: Any, settings: Settings, fitted: Schema | None) -> Tables:
    """Return the samples with their one view's features.

    Raises:
        InputError: If the data has several views, or one of another type, or if an image size is set.
    """
    if settings.image_size:
        raise InputError("The method backbone sees images as timm does. Leave out image_size, or --method.")
    samples = reading.read(data, settings, fitted, fewest_views=1)
    first, *others = samples.tables
    if others or samples.schema.types_of(first)[0] not in ("image", "video"):
        raise InputError(
            f"The method backbone takes one view of images or clips, and got {examples(samples.tables)}. Give a folder "
            "or one --columns, or leave out --method to fuse the views."
        )
    return samples
