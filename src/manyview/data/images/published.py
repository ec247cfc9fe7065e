"""CIFAR, STL-10, Tiny ImageNet and ImageNet, in the layouts in which they are published."""

import csv
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from manyview.core.errors import reading
from manyview.io.endings import PACKED_IMAGES

CIFAR_BYTES = 3 * 32 * 32


class Packed(NamedTuple):
    ids: list[str]
    images: list[np.ndarray]
    labels: list[str | None]


def packed_files(paths: list[Path]) -> list[Path]:
    """The files of images among `paths`. A set's folder stands for its training files."""
    files = []
    for path in paths:
        entries = path.iterdir() if path.is_dir() else [path]
        files += sorted(file for file in entries if PACKED_IMAGES.fullmatch(file.name))
    return [file for file in files if file.is_file() and (file in paths or "test" not in file.name)]


def read_packed(files: list[Path]) -> Packed:
    packed = Packed([], [], [])
    for file in files:
        with reading(file, "CIFAR or STL-10"):
            pixels, labels = _stl(file) if file.name.endswith("_X.bin") else _cifar(file)
        packed.ids.extend(f"{file.name}/{number}" for number in range(len(pixels)))
        packed.images.extend(pixels)
        packed.labels.extend([None] * len(pixels) if labels is None else map(str, labels))
    return packed


def _stl(file: Path) -> tuple[np.ndarray, np.ndarray | None]:
    label_file = file.with_name(file.name.replace("_X", "_y"))
    by_column = np.memmap(file, np.uint8, "r").reshape(-1, 3, 96, 96)
    return by_column.transpose(0, 3, 2, 1), np.fromfile(label_file, np.uint8) if label_file.exists() else None


def _cifar(file: Path) -> tuple[np.ndarray, Any]:
    if file.suffix == ".bin":
        label_bytes = 1 if "batch" in file.name else 2  # CIFAR-100 has a coarse label before the fine one
        records = np.fromfile(file, np.uint8).reshape(-1, label_bytes + CIFAR_BYTES)
        pixels, labels = records[:, label_bytes:], records[:, label_bytes - 1]
    else:
        with file.open("rb") as stream:
            batch = _ArraysOnly(stream, encoding="latin1").load()
        pixels, labels = batch["data"], batch.get("labels") or batch["fine_labels"]
    return pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's Python version is a pickle. This builds NumPy arrays from one, and can call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"ndarray": np.ndarray, "dtype": np.dtype, "_reconstruct": np.empty(0).__reduce__()[0]}
        if module.split(".")[0] != "numpy" or name not in allowed:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, which CIFAR does not")
        return allowed[name]


def validation_labels(folder: Path) -> dict[str, str]:
    """Classes by file stem, for the flat validation folders of Tiny ImageNet and ImageNet."""
    folder = folder.absolute()
    if "val" not in f"{folder.parent.name}/{folder.name}".lower():
        return {}
    for place in [folder, *folder.parents][:5]:
        for name, parse in _VALIDATION_LISTS.items():
            if (place / name).is_file():
                with reading(place / name, "a list of validation labels"):
                    return parse(place / name)
    return {}


def _tiny_imagenet(file: Path) -> dict[str, str]:
    return {Path(row[0]).stem: row[1] for row in map(str.split, file.read_text().splitlines())}


def _imagenet_solution(file: Path) -> dict[str, str]:
    return {stem: boxes.split()[0] for stem, boxes in csv.reader(file.read_text().splitlines())}


def _imagenet_devkit(file: Path) -> dict[str, str]:
    from scipy.io import loadmat

    synsets = {
        int(row["ILSVRC2012_ID"]): str(row["WNID"])
        for row in loadmat(file.with_name("meta.mat"), squeeze_me=True)["synsets"]
    }
    return {f"ILSVRC2012_val_{n:08}": synsets[int(id_)] for n, id_ in enumerate(file.read_text().split(), start=1)}


_VALIDATION_LISTS = {
    "val_annotations.txt": _tiny_imagenet,
    "LOC_val_solution.csv": _imagenet_solution,
    "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": _imagenet_devkit,
}
