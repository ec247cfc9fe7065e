"""Video: folders of clips, seen as a frame, a nearby frame and optical flow."""

from collections import Counter
from pathlib import Path

from manyview.core.errors import note
from manyview.data import images
from manyview.data._kind import Evidence, Kind
from manyview.io.endings import IMAGE_ENDINGS, VIDEO_ENDINGS
from manyview.io.folders import ending, walk


def mostly_clips(origin: Path, files: list[str]) -> bool:
    """Return whether a folder of these files is one of clips, and not of images.

    Clips often have a thumbnail each, and a phone's photos have some clips among them.
    """
    files = list(map(str.lower, files))
    endings = Counter(map(ending, files))
    if endings[".mov"]:  # the moving half of a Live Photo is no clip of its own
        stills = {file.rpartition(".")[0] for file in files if ending(file) in IMAGE_ENDINGS}
        endings[".mov"] -= sum(file.endswith(".mov") and file[:-4] in stills for file in files)
    clips, pictures = (sum(endings[name] for name in known) for known in (VIDEO_ENDINGS, IMAGE_ENDINGS))
    if clips and pictures:
        used = "clips" if clips >= pictures else "images"
        note(
            f"{origin}: has {clips:,} clips and {pictures:,} images, "
            f"and only the {used} are used. For the others, name their files."
        )
    return clips >= max(1, pictures)


def _evidence(paths: list[Path]) -> Evidence:
    if any(path.suffix.lower() in VIDEO_ENDINGS for path in paths):
        return Evidence.CONTENT
    files = [file for path in paths if path.is_dir() for file in walk(str(path))]
    return Evidence.CONTENT if mostly_clips(paths[0], files) else Evidence.NONE


KIND = Kind(
    __name__,
    "coconet",
    takes=lambda paths: any(path.is_dir() or path.suffix.lower() in VIDEO_ENDINGS for path in paths),
    evidence=_evidence,
    suits_pretrained=lambda paths: True,
    format_1={"data.format_1": True, "data.steady": False},
    after_reading=images.KIND.after_reading,
)
