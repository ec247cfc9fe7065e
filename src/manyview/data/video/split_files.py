"""The lists that say which clips of UCF-101 and HMDB-51 are for training and which for testing."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from manyview.core.errors import InputError, examples, reading
from manyview.io.endings import VIDEO_ENDINGS
from manyview.io.folders import ending, walk
from manyview.io.opening import open_text

UCF_LIST = re.compile(r"(train|test)list0*(\d+)\.txt", re.IGNORECASE)
HMDB_LIST = re.compile(r"(.+)_test_split(\d+)\.txt", re.IGNORECASE)
HMDB_UNUSED, HMDB_TEST = "0", "2"


def is_list(path: Path) -> bool:
    """Return whether a text file names clips, where it might also be a table about them."""
    with reading(path, "UTF-8 text"), path.open(encoding="utf-8-sig", errors="replace") as file:
        name, *rest = file.readline().split() or [""]
    return ending(name) in VIDEO_ENDINGS and len(rest) <= 1 and all(map(str.isdecimal, rest))


def lists_in(path: Path, split: int) -> list[Path]:
    """`path` if it is a list; a split's lists if it is a folder of lists and no clips; else none."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".txt" else []
    numbers = {}
    for file in walk(str(path)):
        if ending(file) in VIDEO_ENDINGS:
            return []
        if found := UCF_LIST.fullmatch(Path(file).name) or HMDB_LIST.fullmatch(Path(file).name):
            numbers[Path(file)] = int(found[2])
    if numbers and split not in numbers.values():
        raise InputError(f"{path}: has no lists for split {split}. Set data.split to one that it has.")
    return sorted(file for file, number in numbers.items() if number == split)


def listed(lists: list[Path], ids: list[str]) -> tuple[dict[str, bool], dict[str, str]]:
    """Whether each listed clip is for testing, by id, and the listed clips that are missing."""
    by_name: dict[str, list[str]] = {}
    for id_ in ids:
        by_name.setdefault(PurePosixPath(id_).stem.casefold(), []).append(id_)
    tested, missing = dict[str, bool](), {}
    for folder, name, is_test in (line for path in lists for line in _lines(path)):
        # Endings are ignored, as people convert these sets. So is letter case: UCF-101 itself mixes it.
        matches = by_name.get(name.casefold(), [])
        if len(matches) > 1:
            matches = [id_ for id_ in matches if PurePosixPath(id_).parent.name.casefold() == folder.casefold()]
        if len(matches) != 1:
            missing[f"{folder}/{name}"] = "listed, but not found once in the folder"
        elif tested.setdefault(matches[0], is_test) != is_test:
            raise InputError(f"{matches[0]} is listed for both training and testing. Give the lists of one split.")
    if not tested:
        raise InputError(f"{lists[0]}: none of the listed clips ({examples(missing, 2)}) is in the folder. Check both.")
    return tested, missing


def _lines(path: Path) -> Iterator[tuple[str, str, bool]]:
    """Each clip's folder, its name without the ending, and whether it is for testing."""
    with open_text(path) as (file, _):
        lines = file.readlines()
    hmdb = HMDB_LIST.fullmatch(path.name)
    for line in filter(None, map(str.strip, lines)):
        name, number = found.groups() if (found := re.fullmatch(r"(.+?)\s+(\d+)", line)) else (line, "")
        clip = PurePosixPath(name.replace("\\", "/"))
        if not hmdb:
            yield clip.parent.name, clip.stem, bool(re.match(r"test|val", path.name, re.IGNORECASE))
        elif number != HMDB_UNUSED:
            yield hmdb[1], clip.stem, number == HMDB_TEST
