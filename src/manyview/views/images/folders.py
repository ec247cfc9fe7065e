"""The images under a folder, or under several parallel ones."""

from collections import Counter
from pathlib import Path

from manyview.core.errors import InputError, examples, note, optional
from manyview.io.endings import HEIF_ENDINGS, IMAGE_ENDINGS, TABLE_ENDINGS
from manyview.io.folders import SPLIT_FOLDER, find_files

UNSUPPORTED_PICTURES = {".jxl", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".svg"}


def find_images(paths: list[Path]) -> dict[str, str]:
    """Each image's file by its id."""
    return find_files(paths, images_in)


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


def images_in(given: Path, files: list[str], endings: list[str]) -> list[str]:
    """Return the images among a folder's files, or raise InputError if there are none."""
    images = [file for file, ending in zip(files, endings, strict=True) if ending in IMAGE_ENDINGS]
    if unsupported := Counter(ending for ending in endings if ending in UNSUPPORTED_PICTURES):
        note(f"{given}: left out {unsupported.total()} {examples(unsupported)} files. Convert them to use them.")
    if not set(HEIF_ENDINGS).isdisjoint(endings):
        enable_heif(given)
    if images:
        return images
    if TABLE_ENDINGS.intersection(endings):
        raise InputError(f"{given}: no images here. To use its tables, name each file, one for each view.")
    raise InputError(f"{given}: no images here. Give a folder of {', '.join(sorted(IMAGE_ENDINGS))} files.")


def enable_heif(origin: str | Path) -> None:
    """Let Pillow open HEIC files, or raise InputError that names the `origin` and the extra that is missing."""
    optional("pillow_heif", "images", f"{origin}: reading HEIC", "pillow-heif").register_heif_opener()
