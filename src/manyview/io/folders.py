"""The files under a folder, with their ids the labels and split that their folders give."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import filterfalse, takewhile
from pathlib import Path

import numpy as np

SPLIT_FOLDER = re.compile(
    r"((seg|data|img|images?)[ _.-])?(labell?ed|train(ing)?|test(ing)?|val(id|idation)?)"
    r"([ _.-]?(set|data|images?|\d+))?",
    re.I,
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
        found |= {_as_id(file[start:]): file for file in choose(given, files, list(map(ending, files)))}
    return found


def _as_id(name: str) -> str:
    """Bytes of a name that are not UTF-8 are spelt out, as in `caf\\xe9.png`, since no output could hold them."""
    return name.replace(os.sep, "/").encode(errors="surrogateescape").decode(errors="backslashreplace")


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
            # `entry.is_dir` raises an error for a link that loops.
            if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
                yield from walk(entry.path, above | {real})
            elif entry.is_symlink() or entry.is_file():  # reading a pipe would never end
                yield entry.path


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


def stamps(paths: list[Path]) -> list[tuple[str, int, int]]:
    """The name, size and time of last change of every file there, to notice when any differs."""
    files = [
        file
        for path in paths
        for file in (sorted(walk(str(path.resolve()))) if path.is_dir() else [str(path.resolve())])
    ]
    found = []
    for file in files:
        with suppress(OSError):  # a link that loops, or leads nowhere
            status = os.stat(file)  # noqa: PTH116 - Path is slow here
            found.append((file, status.st_size, status.st_ctime_ns))
    return found


def folder_split(ids: list[str], has_classes: bool = True) -> np.ndarray | None:
    """Which files lie in a test or validation folder, if others lie in a training folder."""
    parts = [
        next((name.lower() for name in id_.split("/")[: -1 - has_classes] if SPLIT_FOLDER.fullmatch(name)), "")
        for id_ in ids
    ]
    held_out = np.array(["test" in part or "val" in part for part in parts])
    return held_out if held_out.any() and any("train" in part for part in parts) else None
