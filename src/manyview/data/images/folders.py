"""The images under a folder, with their ids and labels."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse, takewhile
from pathlib import Path

from manyview.core.errors import InputError, examples, note
from manyview.data._endings import IMAGE_ENDINGS, TABLE_ENDINGS

SPLIT_FOLDER = re.compile(
    r"((seg|data|img|images?)[ _.-])?(train(ing)?|test(ing)?|val(id|idation)?)([ _.-]?(set|data|images?|\d+))?", re.I
)
UNLABELLED_FOLDERS = {"unlabeled", "unlabelled"}
UNSUPPORTED_PICTURES = {".heic", ".heif", ".avif", ".jxl", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".svg"}


def find_images(paths: list[Path]) -> dict[str, str]:
    """Each image's file by its id: its path within the one folder given, else within their common parent."""
    absolute = [os.path.abspath(path) for path in paths]  # noqa: PTH100 - links keep their own names
    root = os.path.commonpath([path if Path(path).is_dir() else Path(path).parent for path in absolute])
    files = [file for given, path in zip(paths, absolute, strict=True) for file in _images_in(given, path)]
    start = len(root.rstrip(os.sep)) + 1
    return {file[start:].replace(os.sep, "/"): file for file in files}


def match_folders(folders: list[Path]) -> tuple[list[str], list[list[str]], dict[str, str]]:
    """Match folders by file name, less its ending. Gives the ids, each folder's files, and those left over."""
    found = [find_images([folder]) for folder in folders]
    by_stem = [{id_.rpartition(".")[0]: id_ for id_ in files} for files in found]
    for folder, files, stems in zip(folders, found, by_stem, strict=True):
        if len(stems) < len(files):
            raise InputError(
                f"{folder}: {examples(files.keys() - stems.values())} has a twin with another ending. Keep one."
            )
    shared = [stem for stem in by_stem[0] if all(stem in stems for stems in by_stem)]
    if 2 * len(shared) <= min(map(len, found)) or all(SPLIT_FOLDER.fullmatch(folder.name) for folder in folders):
        raise InputError(
            f"{' and '.join(map(str, folders))}: several folders are views of the same samples, matched by file name, "
            "and these are not. To use them as one set of images, give the folder above them."
        )
    unmatched = {
        id_: f"not in {folder}"
        for stems in by_stem
        for stem, id_ in stems.items()
        for folder, other in zip(folders, by_stem, strict=True)
        if stem not in other
    }
    matched = [[paths[stems[stem]] for stem in shared] for paths, stems in zip(found, by_stem, strict=True)]
    return [by_stem[0][stem] for stem in shared], matched, unmatched


def _images_in(given: Path, path: str) -> list[str]:
    files = sorted(_walk(path, frozenset())) if given.is_dir() else [path]
    endings = [os.path.splitext(file)[1].lower() for file in files]  # noqa: PTH122 - Path is slow here
    images = [file for file, ending in zip(files, endings, strict=True) if ending in IMAGE_ENDINGS]
    if unsupported := Counter(ending for ending in endings if ending in UNSUPPORTED_PICTURES):
        note(f"{given}: left out {unsupported.total()} {examples(unsupported)} files. Convert them to use them.")
    if images:
        return images
    if TABLE_ENDINGS.intersection(endings):
        raise InputError(f"{given}: no images here. To use its tables, name each file, one for each view.")
    raise InputError(f"{given}: no images here. Give a folder of {', '.join(sorted(IMAGE_ENDINGS))} files.")


def _walk(folder: str, above: frozenset[str]) -> Iterator[str]:
    """Files that are not hidden. Links are followed, unless they lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                continue
            yield from _walk(entry.path, above | {real}) if entry.is_dir() else [entry.path]


def folder_labels(ids: list[str]) -> list[str | None]:
    """Each image's class: its first folder that is neither a split's nor shared by every image."""
    folders = [id_.split("/")[:-1] for id_ in ids]
    if all(SPLIT_FOLDER.fullmatch(names[0]) for names in folders if len(names) == 1):
        folders = [names if len(names) > 1 else [] for names in folders]
    # An image's own folder is kept whatever its name: beside "car", "train" is a class.
    folders = [[*filterfalse(SPLIT_FOLDER.fullmatch, names[:-1]), *names[-1:]] for names in folders]
    levels = zip(*{tuple(names[:-1]) for names in folders if names}, strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    classes = [names[shared] if names else None for names in folders]
    return [None if name is None or name.lower() in UNLABELLED_FOLDERS else name for name in classes]
