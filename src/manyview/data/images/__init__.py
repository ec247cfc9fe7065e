"""Images: folders, arrays and torch datasets, seen as colour views."""

from pathlib import Path

from manyview.data._kind import Evidence, Kind
from manyview.data.images.settings import Augmentation
from manyview.io.endings import IMAGE_ENDINGS, PACKED_IMAGES


def holds_pictures(paths: list[Path]) -> bool:
    return any(
        path.is_dir() or path.suffix.lower() in IMAGE_ENDINGS or PACKED_IMAGES.fullmatch(path.name) for path in paths
    )


def _suits_pretrained(paths: list[Path]) -> bool:
    from manyview.data.images.reading import are_ordinary_pictures

    return are_ordinary_pictures(paths)


KIND = Kind(
    __name__,
    "coconet",
    takes=holds_pictures,
    evidence=lambda paths: Evidence.FORM if holds_pictures(paths) else Evidence.NONE,
    evidence_in_memory=lambda data: Evidence.FALLBACK,
    suits_pretrained=_suits_pretrained,
    after_reading=(*Augmentation.__struct_fields__, "views"),
    format_1={"data.format_1": True, "data.whole": False},
)
