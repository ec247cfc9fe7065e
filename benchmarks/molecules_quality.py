"""Molecule embeddings under the scaffold split and linear probe of `manyview evaluate`."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from rdkit import Chem, rdBase
from sklearn.decomposition import PCA

from common import machine, spread, timed
from manyview import data
from manyview.analysis.protocol import Protocol
from manyview.analysis.scoring import label_scores
from manyview.core.parallel import in_chunks
from manyview.data.graphs.reading import Graphs
from manyview.evaluation.linear import principal, ridge_path
from manyview.evaluation.splits import by_group
from manyview.evaluation.targets import as_flags, as_numbers
from manyview.evaluation.task_scores import rmse, roc_auc
from manyview.runs.fitting import fit
from manyview.runs.recipe import Recipe
from manyview.views.molecules import chemistry, descriptors

LABELS = {
    "esol": "measured log solubility in mols per litre",
    "lipophilicity": None,
    "bbbp": None,
    "tox21": None,
    "sider": None,
}
PAPER_METHODS = ("gin", "infograph", "graphcl", "ad-gcl", "gloco-graphcl", "gloco-ad-gcl", "loco", "coconet")


def pca(samples: Graphs, seed: int) -> np.ndarray:
    """PCA on ECFP4 log counts and all of RDKit's descriptors, each view scaled as a whole."""

    def describe(rows: range) -> np.ndarray:
        return descriptors.describe([chemistry.parse(samples.smiles[row]) for row in rows], list(descriptors.FUNCTIONS))

    counts, values = (
        np.log1p(samples.fingerprints.astype(np.float32)),
        np.vstack(list(in_chunks(describe, len(samples.ids), 64))),
    )
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    views = [counts - counts.mean(0), values / (values.std(0) + 1e-6)]
    joined = np.hstack([view / np.linalg.norm(view) for view in views])
    return PCA(256, random_state=seed).fit_transform(joined)


def fitted(recipe: Recipe, samples: Graphs, seed: int) -> np.ndarray:
    return fit(samples, recipe, seed).embed(samples)


def one_view(name: str, samples: Graphs, seed: int) -> np.ndarray:
    """A view as it enters the default's kernel."""
    alone = Recipe.resolve("graphs", "kernel", settings={"views": [name], "n_components": 0})
    return fitted(alone, samples, seed)


def as_tables(dense_views: list[str], samples: Graphs, seed: int) -> np.ndarray:
    """The fusion of tables, on the fingerprint and these views."""
    views = {name: one_view(name, samples, seed) for name in dense_views}
    recipe = Recipe.resolve("tables", settings={"n_components": 256})
    tables = data.read("tables", {"fingerprint": samples.fingerprints.astype(np.float32), **views}, recipe.data)
    return fit(tables, recipe, seed).embed(tables)


Method = Callable[[Graphs, int], np.ndarray]
WITHOUT_GIN = {"views": ["fingerprint", "descriptors"], "data.linear_views.fingerprint": 0.5}
METHODS: dict[str, Method] = {
    **{name: partial(one_view, name) for name in ("fingerprint", "descriptors", "graph")},
    "PCA": pca,
    "tables": partial(as_tables, ["descriptors"]),
    "tables-gin": partial(as_tables, ["descriptors", "graph"]),
    "no-gin": partial(fitted, Recipe.resolve("graphs", "kernel", settings=WITHOUT_GIN)),
    "untrained": partial(fitted, Recipe.resolve("graphs", "coconet", settings={"epochs": 0})),
    "coconet": partial(fitted, Recipe.resolve("graphs", "coconet")),
    "default": partial(fitted, Recipe.resolve("graphs", "kernel")),
}
WITHOUT_SEED = ("fingerprint", "descriptors", "PCA")


def validation_folds(samples: Graphs) -> list[tuple[np.ndarray, np.ndarray]]:
    """Five scaffold folds of all but the test part, twice over for a small set. Very common scaffolds always train."""
    scaffolds = np.array(samples.scaffolds())
    known = by_group(scaffolds.tolist()).known
    _, numbers, sizes = np.unique(scaffolds[known], return_inverse=True, return_counts=True)
    folds = []
    for seed in range(2 if len(known) < 3000 else 1):
        fold_of = np.random.default_rng(seed).permutation(len(sizes)) % 5
        fold_of[sizes > 0.05 * len(known)] = -1
        folds += [(known[fold_of[numbers] != fold], known[fold_of[numbers] == fold]) for fold in range(5)]
    return folds


def report_folds(name: str, method: str, protocol: Protocol, embeddings: list[np.ndarray], seconds: float) -> None:
    """The mean over the folds at the best penalty. Ridge regression scores the yes-or-no tasks too, for speed."""
    is_regression = protocol.task == "regress"
    targets = (as_numbers if is_regression else as_flags)(protocol.labels)
    folds, metric = validation_folds(protocol.samples), rmse if is_regression else roc_auc

    def by_penalty(embedding: np.ndarray, train: np.ndarray, held: np.ndarray) -> list[float]:
        filled = np.where(np.isnan(targets[train]), np.nanmean(targets[train], axis=0), targets[train])
        features, rest = principal(embedding[train], embedding[held])
        return [metric(targets[held], predictions) for predictions in ridge_path(features, filled, rest)]

    means = np.mean([[by_penalty(embedding, *fold) for fold in folds] for embedding in embeddings], axis=1)
    score = spread(means.min(1).tolist(), 3) if is_regression else spread((100 * means.max(1)).tolist())
    print(f"{name:<15}{method:<15}folds {score:<16}{seconds:4.0f} s", flush=True)


def report(name: str, method: str, protocol: Protocol, embeddings: list[np.ndarray], seconds: float = 0) -> None:
    key, factor, digits = ("rmse", 1, 3) if protocol.task == "regress" else ("roc_auc", 100, 1)
    scores = pd.DataFrame(label_scores(protocol, embedding) for embedding in embeddings) * factor
    test, validation = (spread(scores[column].tolist(), digits) for column in (key, f"validation_{key}"))
    print(f"{name:<15}{method:<15}{key} {test:<16}validation {validation:<16}{seconds:4.0f} s", flush=True)


def check_against_ogb(folder: Path) -> None:
    def table(name: str) -> np.ndarray:
        return pd.read_csv(folder / f"{name}.csv.gz", header=None).to_numpy()

    smiles = pd.read_csv(folder / "mapping/mol.csv.gz").smiles.str.strip().tolist()
    _, atoms, _, bonds, ends = chemistry.graph_features(list(map(Chem.MolFromSmiles, smiles)))
    for name, ours in {"node-feat": atoms, "edge-feat": bonds, "edge": ends}.items():
        print(f"{name}: {(table(f'raw/{name}') != ours).any(1).sum()} of {len(ours)} rows differ from OGB's")
    for name, rows in zip(("train", "valid", "test"), by_group(chemistry.scaffolds(smiles)), strict=True):
        print(f"{name} equals OGB's: {set(rows) == set(table(f'split/scaffold/{name}').ravel())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with MoleculeNet's CSV files")
    parser.add_argument("--sets", nargs="*", default=list(LABELS))
    parser.add_argument("--methods", nargs="*", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--folds", action="store_true", help="score on validation folds, and leave the test part alone")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--paper", type=int, metavar="EPOCHS", help="the paper's recipes, for so many epochs")
    arguments = parser.parse_args()
    print(machine())
    rdBase.DisableLog("rdApp.*")
    check_against_ogb(arguments.data / "ogb-esol")
    for name in arguments.sets:
        default = Recipe.resolve("graphs", settings={"label_column": LABELS.get(name)})
        samples = data.read("graphs", arguments.data / f"{name}.csv", default.data)
        protocol = Protocol(samples)
        print(protocol.describe())
        if arguments.paper:
            lengths = {method: {"epochs": arguments.paper * (method != "gin")} for method in PAPER_METHODS}
            recipes = {method: Recipe.resolve("graphs", method, "paper", length) for method, length in lengths.items()}
            methods: dict[str, Method] = {method: partial(fitted, recipe) for method, recipe in recipes.items()}
        else:
            methods = {method: METHODS[method] for method in arguments.methods}
        for method, embed in methods.items():
            seeds = range(1 if method in WITHOUT_SEED else arguments.seeds)
            seconds, embeddings = zip(*(timed(partial(embed, samples, seed)) for seed in seeds), strict=True)
            (report_folds if arguments.folds else report)(name, method, protocol, list(embeddings), np.mean(seconds))


if __name__ == "__main__":
    main()
