"""Molecule embeddings under the scaffold split and linear probe of `manyview evaluate`."""

import argparse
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
from manyview.evaluation.splits import by_group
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


def baselines(samples: Graphs) -> dict[str, np.ndarray]:
    """ECFP4 log counts, and PCA on those and all of RDKit's descriptors, each view scaled as a whole."""

    def describe(rows: range) -> np.ndarray:
        return descriptors.describe([chemistry.parse(samples.smiles[row]) for row in rows], list(descriptors.FUNCTIONS))

    counts, values = (
        np.log1p(samples.fingerprints.astype(np.float32)),
        np.vstack(list(in_chunks(describe, len(samples.ids), 64))),
    )
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    views = [counts - counts.mean(0), values / (values.std(0) + 1e-6)]
    joined = np.hstack([view / np.linalg.norm(view) for view in views])
    return {"ECFP4": counts, "PCA": PCA(256, random_state=0).fit_transform(joined)}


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
        else:
            recipes = {"untrained": default.changed({"epochs": 0}), "default": default}
            for method, embedding in baselines(samples).items():
                report(name, method, protocol, [embedding])
        for method, recipe in recipes.items():
            seconds, embeddings = timed(
                lambda r=recipe, s=samples: [fit(s, r, seed).embed(s) for seed in range(arguments.seeds)]
            )
            report(name, method, protocol, embeddings, seconds / arguments.seeds)


if __name__ == "__main__":
    main()
