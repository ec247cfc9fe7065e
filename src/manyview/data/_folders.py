"""The files under a folder, with their ids and the labels that their folders give."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import filterfalse, takewhile
from pathlib import Path

SPLIT_FOLDER = re.compile(
    r"((seg|data|img|images?)[ _.-])?(train(ing)?|test(ing)?|val(id|idation)?)([ _.-]?(set|data|images?|\d+))?", re.I
)
UNLABELLED_FOLDERS = {"unlabeled", "unlabelled"}


def find_files(paths: list[Path], choose: Callable[[Path, list[str], list[str]], list[str]]) -> dict[str, str]:
    """Each file by its id: its path within the one folder given, else within their common parent.

    `choose` gets each given path with its files and their endings, and returns the files to keep.
    """
    absolute = [os.path.abspath(path) for path in paths]  # noqa: PTH100 - links keep their own names
    root = os.path.commonpath([path if Path(path).is_dir() else Path(path).parent for path in absolute])
    start, found = len(root.rstrip(os.sep)) + 1, dict[str, str]()
    for given, path in zip(paths, absolute, strict=True):
        files = sorted(walk(path)) if given.is_dir() else [path]
        found |= {file[start:].replace(os.sep, "/"): file for file in choose(given, files, list(map(ending, files)))}
    return found


def ending(file: str) -> str:
    return os.path.splitext(file)[1].lower()  # noqa: PTH122 - Path is slow here


def walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Files that are not hidden. Links are followed, unless they lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
                continue
            yield from walk(entry.path, above | {real}) if entry.is_dir() else [entry.path]


def folder_labels(ids: list[str]) -> list[str | None]:
    """Each file's class: its first folder that is neither a split's nor shared by every file."""
    folders = [id_.split("/")[:-1] for id_ in ids]
    if all(SPLIT_FOLDER.fullmatch(names[0]) for names in folders if len(names) == 1):
        folders = [names if len(names) > 1 else [] for names in folders]
    # A file's own folder is kept whatever its name: beside "car", "train" is a class.
    folders = [[*filterfalse(SPLIT_FOLDER.fullmatch, names[:-1]), *names[-1:]] for names in folders]
    levels = zip(*{tuple(names[:-1]) for names in folders if names}, strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    classes = [names[shared] if names else None for names in folders]
    return [None if name is None or name.lower() in UNLABELLED_FOLDERS else name for name in classes]
