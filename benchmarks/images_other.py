"""Whether the image default carries over: to more classes, fewer images and larger pictures."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat
from sklearn.decomposition import PCA

from common import machine, timed
from manyview import CoCoNet, data
from manyview.analysis.protocol import Protocol
from manyview.analysis.scoring import label_scores
from manyview.data.images.settings import Settings
from manyview.runs.labels import with_labels


def grey(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    content = loadmat(folder / "tables" / f"{name}.mat")
    pixels = content["X"].reshape(-1, 32, 32).transpose(0, 2, 1)
    return (pixels / pixels.max() * 255).astype(np.uint8), content["Y"].ravel()


def cifar_pairs(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """64 px pictures of 100 classes: two images of one CIFAR-10 class above two of another."""
    images = data.read("images", folder / "images/cifar10/train", Settings())
    generator = np.random.default_rng(0)
    pairs = generator.permutation(images.pixels.reshape(10, -1, 3, 32, 32), axis=1).reshape(10, -1, 2, 3, 32, 32)
    pairs = np.concatenate(list(np.moveaxis(pairs, 2, 0)), axis=-1)
    above, below, turn = np.unravel_index(np.arange(10_000), (10, 10, 100))
    return np.concatenate(
        [pairs[above, 100 * below + turn], pairs[below, 1000 + 100 * above + turn]], 2
    ), 10 * above + below


def blood_cells(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """BCCD's boxes at 96 px, with as many red cells as white."""
    from manyview.data.scenes.annotations import find_annotations

    root, cells, labels = folder / "detection/bccd", [], []
    ids = sorted(f"JPEGImages/{path.name}" for path in (root / "JPEGImages").iterdir())
    for id_, annotation in find_annotations([root], ids)[0].items():
        with Image.open(root / id_) as picture:
            for name, box in dict(zip(annotation.names, annotation.boxes, strict=True)).items():
                cells.append(np.asarray(picture.resize((96, 96), box=box)))
                labels.append(name)
    return np.stack(cells), np.array(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print(machine())
    sets = {
        "COIL20": lambda: grey(folder, "COIL20"),
        "pairs": lambda: cifar_pairs(folder),
        "cells": lambda: blood_cells(folder),
    }
    for name, make in sets.items():
        pixels, labels = make()
        seconds, model = timed(lambda pixels=pixels: CoCoNet(verbose=False).fit(pixels))
        embeddings = {
            "PCA": PCA(256, random_state=0).fit_transform(pixels.reshape(len(pixels), -1).astype(np.float32)),
            "untrained": CoCoNet(epochs=0).fit_transform(pixels),
            f"CoCoNet, {seconds:.0f} s": model.transform(pixels),
        }
        protocol = Protocol(with_labels(model.model_.read(pixels), labels))
        for method, embedding in embeddings.items():
            scores = label_scores(protocol, embedding)
            shown = (f"{key} {100 * scores[f'{key}_accuracy']:.1f}" for key in ("linear", "knn", "few_label"))
            print(f"{name} {pixels.shape}, {method}:", *shown, flush=True)


if __name__ == "__main__":
    main()
