"""A folder of clips, and perhaps its split files, as cached moments."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from manyview.core.errors import InputError, note, optional, or_cause, reading
from manyview.core.files import cache_folder
from manyview.core.memory import require_memory
from manyview.core.parallel import in_chunks
from manyview.core.processes import from_each
from manyview.core.samples import Samples
from manyview.data.video import split_files
from manyview.data.video.settings import Settings
from manyview.io.endings import VIDEO_ENDINGS
from manyview.io.folders import find_files, folder_labels, folder_split
from manyview.views.video.sampling import Sampling


@dataclass
class Clips(Samples):
    schema: Sampling
    entries: list[str | np.ndarray]  # each clip's file in the cache, or its moments if that could not be written

    def moments(self, row: int) -> np.ndarray:
        """Return the moments of the clip at this position. Raises InputError if its file was lost meanwhile."""
        if isinstance(entry := self.entries[row], np.ndarray):
            return entry
        with reading(entry, "a cached clip", "Run the command again, and it will be made anew."):
            return np.load(entry, mmap_mode="r")

    def arrays(self) -> Iterable[np.ndarray]:
        return map(self.moments, range(len(self.entries)))

    def identity(self, row: int) -> bytes:
        np.save(file := BytesIO(), self.moments(row))  # with its header, as fine-tuned runs remember it
        return file.getvalue()

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        return {"entries": [self.entries[row] for row in rows]}

    def picture(self, row: int) -> Image.Image:
        frames = self.moments(row)["frame"]
        return Image.fromarray(frames[len(frames) // 2].transpose(1, 2, 0))


def read(data: Any, settings: Settings, schema: Sampling | None) -> Clips:
    if not (isinstance(data, list) and data and isinstance(data[0], Path)):
        raise InputError(f"Expected a folder of clips, or their files; got {type(data).__name__}.")
    lists = {path: split_files.lists_in(path, settings.split) for path in data}
    if all(lists.values()):
        raise InputError(f"{data[0]}: only lists clips. Give their folder as well.")
    files = find_files([path for path in data if not lists[path]], _clips_in)
    labels = dict(zip(files, folder_labels(list(files)), strict=True))
    tested, missing = dict.fromkeys(files, False), dict[str, str]()
    if any(lists.values()):
        tested, missing = split_files.listed(list(chain.from_iterable(lists.values())), list(files))
    is_split = len(set(tested.values())) > 1
    ids = [id_ for id_ in files if id_ in tested]
    wanted = (settings.size, settings.moments, settings.fields, settings.frame_rate)
    sampling = schema or Sampling(*wanted, resized_in_rgb=not settings.format_1, steadied=settings.steady)
    entries, failures = _cached([files[id_] for id_ in ids], sampling)
    if not entries:
        raise InputError(f"{data[0]}: none of the clips can be read. For example, {ids[0]}: {failures[0]}.")
    clips = Clips(ids, sampling, entries, skipped=missing, is_listed=is_split)
    clips.labels = np.array([labels[id_] for id_ in ids], object) if any(labels.values()) else None
    clips.held_out = np.array([tested[id_] for id_ in ids]) if is_split else folder_split(ids)
    return clips.without(failures)


def _clips_in(given: Path, files: list[str], endings: list[str]) -> list[str]:
    if clips := [file for file, ending in zip(files, endings, strict=True) if ending in VIDEO_ENDINGS]:
        return clips
    raise InputError(f"{given}: no clips here. Give a folder of {', '.join(sorted(VIDEO_ENDINGS))} files.")


def _cached(files: list[str], sampling: Sampling) -> tuple[list[str | np.ndarray], dict[int, str]]:
    """The entries of the clips that can be read, and the cause for each that cannot."""
    for module in ("av", "cv2"):
        optional(module, "video", "Reading video", package="av opencv-python-headless")
    from manyview.data.video import moments

    try:
        folder = cache_folder("clips")
    except InputError:
        folder = Path(os.devnull)  # nothing can be read or stored below it, so every clip is held in memory
    entries, failures = {}, {}
    for number, file in enumerate(files):
        try:
            entries[number] = moments.entry_for(file, sampling, folder)
        except OSError as error:  # a link that leads nowhere
            failures[number] = str(error.strerror)
    lacking_here = {number for number, entry in entries.items() if not moments.is_intact(entry)}
    lacking, in_memory = sorted(set().union(*from_each(lacking_here))), dict[int, np.ndarray]()

    def compute(place: range) -> np.ndarray | str:
        return or_cause(lambda file: moments.compute(file, sampling), files[lacking[place.start]])

    # FFmpeg and OpenCV release the interpreter's lock, and would hang in a fork of a process that has used them.
    for number, found in zip(lacking, in_chunks(compute, len(lacking), 1, "threads"), strict=True):
        if isinstance(found, str):
            failures[number] = found
        elif number in lacking_here:
            try:
                moments.store(found, entries[number])
            except OSError:
                if not in_memory:
                    problem = "The cache of clips is full or read-only"
                    remedy = "Make room in it, or set MANYVIEW_CACHE to another folder."
                    needed = found.nbytes * sum(later >= number for later in lacking)
                    require_memory(needed, f"{problem}, and holding the clips", remedy)
                    note(f"{problem}, so the clips are held in memory and will be decoded again next time. {remedy}")
                in_memory[number] = found
    usable = [number for number in entries if number not in failures]
    return [in_memory.get(number, str(entries[number])) for number in usable], failures
