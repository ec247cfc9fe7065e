"""The table benchmarks' data sets, as lists of views with labels. docs/benchmarks.md names their sources."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from PIL import Image
from skimage.feature import hog, local_binary_pattern
from sklearn import datasets

from manyview import data
from manyview.data.tables.settings import Settings
from manyview.io.tables.label_files import labels_from_file

Labelled = tuple[list[np.ndarray], np.ndarray]

FACES_AND_OBJECTS = ("Yale", "ORL", "COIL20")
# The default's constants were chosen on validation rows of these ten sets.
DEVELOPMENT = ("Handwritten", "3Sources", "BBCSport", "CiteSeer", "MSRC-v5", "Prokaryotic", "ProteinFold")
DEVELOPMENT += FACES_AND_OBJECTS
# Smaller sets, which played no part in the design of the common space.
UNSEEN = ("digits", "breast-cancer", "wine", "nutrimouse", "CLL", "newsgroups", "CIFAR-features")


@cache
def load(folder: Path, name: str) -> Labelled:
    tables = folder / "tables"
    if name in FACES_AND_OBJECTS:
        return _grey_and_texture(tables / f"{name}.mat")
    if name in DEVELOPMENT:
        return _read([tables / f"{name}.mat"])
    if name == "newsgroups":
        return _read([tables / "layouts" / "NGs_Per0.5.mat"])
    if name == "nutrimouse":
        return _read([tables / name / "gene.csv", tables / name / "lipid.csv"], tables / name / "diet.csv")
    if name == "CLL":
        files = [tables / "cll" / f"cll_{part}.csv" for part in ("drugs", "mutations", "metadata")]
        return _read(files[:2], files[2], "IGHV")
    if name == "CIFAR-features":
        return _picture_features(folder / "images" / "cifar10" / "test")
    loader, cuts = {
        "digits": (datasets.load_digits, [32]),
        "breast-cancer": (datasets.load_breast_cancer, [10, 20]),
        "wine": (datasets.load_wine, [6]),
    }[name]
    table, labels = loader(return_X_y=True)
    return np.split(table, cuts, axis=1), labels


def _read(files: list[Path], label_file: Path | None = None, label: str | None = None) -> Labelled:
    samples = data.read("tables", files, Settings(drop=(label,) if label else ()))
    labels = labels_from_file(label_file, samples.ids, label).to_numpy() if label_file else samples.labels
    known = pd.notna(labels)
    views = [
        np.where(samples.rows[name][:, None] < 0, np.nan, table.values[samples.rows[name]])[known]
        for name, table in samples.tables.items()
    ]
    return views, labels[known].astype(str)


def _texture(grey: np.ndarray) -> np.ndarray:
    return np.bincount(local_binary_pattern(grey, 8, 1).astype(int).ravel(), minlength=256).astype(float)


def _grey_and_texture(path: Path) -> Labelled:
    """MFETCH's two views of a 32 px image: 16x16 grey values, and a histogram of local binary patterns."""
    file = scipy.io.loadmat(path)
    images = file["X"].astype(float).reshape(-1, 32, 32)
    images *= 255 / images.max()
    grey = images.reshape(-1, 16, 2, 16, 2).mean((2, 4)).reshape(-1, 256)
    return [grey, np.array([_texture(image) for image in images.round().astype(np.uint8)])], file["Y"].ravel()


def _picture_features(folder: Path) -> Labelled:
    """Gradients, colours and texture of every fifth image."""
    files = sorted(folder.glob("*/*.jpg"))[::5]
    rows = []
    for file in files:
        with Image.open(file) as image:
            grey, colours = np.asarray(image.convert("L")), np.asarray(image.convert("RGB")) // 64
        histogram = np.bincount((colours @ [16, 4, 1]).ravel(), minlength=64).astype(float)
        rows.append((hog(grey, cells_per_block=(2, 2)), histogram, _texture(grey)))
    return [np.array(view) for view in zip(*rows, strict=True)], np.array([file.parent.name for file in files])
