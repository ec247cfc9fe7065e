"""MFETCH's own protocol: fit on M samples a class alone, 1-NN on the rest, five repeats, per view and fused."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

import table_sets
from manyview import ALPCCA, CCA, GDMCCA, KMSA, LPCCA, MCCA, MFETCH, PCA

PER_CLASS = {"Yale": 6, "ORL": 4, "COIL20": 6, "Handwritten": 6}
MF_VIEWS = (0, 1, 4)  # FAC, FOU and PIX
REPEATS = 5
METHODS = {
    "raw views": None,
    **{kind.__name__: kind() for kind in (PCA, CCA, MCCA, LPCCA, ALPCCA, GDMCCA, KMSA)},
    "CMC": MFETCH(recipe="cmc-paper"),
    "Barlow Twins": MFETCH(recipe="barlow-twins-paper"),
    "MFETCH paper, untrained": MFETCH(recipe="paper", epochs=0),
    "MFETCH paper": MFETCH(recipe="paper"),
    "MFETCH paper, scaled views": MFETCH(recipe="paper", settings={"data.scaling": "plain"}),
    "MFETCH default": MFETCH(),
}


def embeddings(method: Any, views: list[np.ndarray], train: np.ndarray) -> list[np.ndarray]:
    """Each view's embedding of all the samples, then the fused one."""
    if method is None:
        return [*views, np.hstack([view / np.sqrt(view[train].var(0).sum()) for view in views])]
    model = clone(method).fit([view[train] for view in views])
    return [*model.transform_views(views).values(), model.transform(views)]


def accuracies(method: Any, views: list[np.ndarray], labels: np.ndarray, per_class: int, seed: int) -> list[float]:
    generator = np.random.default_rng(seed)
    members = [np.flatnonzero(labels == name) for name in np.unique(labels)]
    train = np.concatenate([generator.permutation(rows)[:per_class] for rows in members])
    test = np.setdiff1d(np.arange(len(labels)), train)
    return [
        100 * KNeighborsClassifier(1).fit(embedding[train], labels[train]).score(embedding[test], labels[test])
        for embedding in embeddings(method, views, train)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tables/")
    folder = parser.parse_args().data
    warnings.simplefilter("once")
    table: dict[str, dict[str, str]] = {}
    for name, per_class in PER_CLASS.items():
        views, labels = table_sets.load(folder, name)
        views = [views[number] for number in MF_VIEWS] if name == "Handwritten" else views
        for label, method in METHODS.items():
            *each, fused = np.mean([accuracies(method, views, labels, per_class, seed) for seed in range(REPEATS)], 0)
            table.setdefault(name, {})[label] = f"{fused:.1f} ({', '.join(f'{score:.1f}' for score in each)})"
    print("Accuracy in %: fused (each view)", pd.DataFrame(table).to_string(), sep="\n")


if __name__ == "__main__":
    main()
