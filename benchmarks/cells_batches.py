"""Batch correction beside Harmony on the usual pipeline. Needs harmonypy and mudata.

The usual pipeline is log-normalised PCA for RNA, centred log ratios for protein and LSI for chromatin, side by side.
Mixing is the share of a cell's 30 neighbours that come from other batches, over the share that its type allows.
Every method sees all the cells and no labels. Probes learn from half of the cells and are scored on a quarter: the
validation quarter with --validation, and otherwise the test quarter. "Across" learns from the largest batch alone.
A "new batch" run is fitted on the largest batch, and the others are mapped onto it afterwards. Seconds go from the
counts in memory to the embedding.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mudata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import normalize, scale

from common import machine
from manyview import MFETCH
from manyview.evaluation.scores import few_label_accuracy

NEIGHBOURS, AXES, GENES = 30, 30, 2000


def usual_view(name: str, counts: Any) -> np.ndarray:
    counts = sparse.csr_array(counts, dtype=np.float32)
    if name == "atac":
        weighted = sparse.csr_array(normalize(counts, "l1") * (counts.shape[0] / counts.sum(0).clip(1)))
        return scale(TruncatedSVD(AXES + 1, random_state=0).fit_transform((1e4 * weighted).log1p())[:, 1:])
    if name == "adt":
        values = np.log1p(counts.toarray())
        values -= values.mean(1, keepdims=True)
    else:
        values = (1e4 * normalize(counts, "l1")).log1p().toarray()
        values = scale(values[:, np.argsort(-values.var(0))[:GENES]]).clip(max=10)
    return PCA(min(AXES, values.shape[1] - 1), random_state=0).fit_transform(values)


def usual_pipeline(cells: mudata.MuData) -> np.ndarray:
    views = [usual_view(name, view.X) for name, view in cells.mod.items()]
    return np.hstack([view / np.sqrt(view.var(0).sum()) for view in views])


def harmony(embedding: np.ndarray, batches: np.ndarray) -> np.ndarray:
    import harmonypy

    return np.asarray(harmonypy.run_harmony(embedding, pd.DataFrame({"b": batches}), "b", verbose=False).Z_corr)


def mixing(embedding: np.ndarray, batches: np.ndarray, labels: np.ndarray, scored: np.ndarray) -> dict[str, float]:
    """Return the ratio of the mean shares, and the mean of each cell's own ratio."""
    found = NearestNeighbors(n_neighbors=NEIGHBOURS + 1).fit(embedding).kneighbors(embedding[scored])[1]
    cells = pd.DataFrame({"batch": batches, "label": labels, "one": 1})
    allowed = 1 - cells.groupby(["label", "batch"]).one.transform("size") / cells.groupby("label").one.transform("size")
    shares, allowed = (batches[found[:, 1:]] != batches[scored, None]).mean(1), allowed.to_numpy()[scored]
    return {"mixing": shares.mean() / allowed.mean(), "by cell": np.mean(shares[allowed > 0] / allowed[allowed > 0])}


def scores(embedding: np.ndarray, batches: np.ndarray, labels: np.ndarray, validation: bool) -> dict[str, float]:
    known = pd.notna(labels)
    embedding, batches, labels = embedding[known], batches[known], labels[known].astype(str)
    embedding = (embedding - embedding.mean(0)) / embedding.std(0).mean()
    quarter = np.random.default_rng(0).permutation(len(labels)) % 4
    train, test, largest = quarter < 2, quarter == 3 - validation, batches == pd.Series(batches).mode()[0]

    def accuracy(probe: Any, train: np.ndarray, test: np.ndarray) -> float:
        return probe.fit(embedding[train], labels[train]).score(embedding[test], labels[test])

    found = {
        **mixing(embedding, batches, labels, test),
        "by cosine": mixing(normalize(embedding), batches, labels, test)["mixing"],
        "linear": accuracy(LogisticRegression(C=0.1, max_iter=300), train, test),
        "15-NN": accuracy(KNeighborsClassifier(15), train, test),
        "across": accuracy(KNeighborsClassifier(15), train & largest, test & ~largest),
        "5 labels": few_label_accuracy((embedding[train], labels[train]), (embedding[test], labels[test]), seed=0),
    }
    return {name: round(100 * float(value), 1) for name, value in found.items()}


def embeddings(cells: mudata.MuData, batches: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield each method's name, its embedding in the order of the cells, and its seconds."""

    def ours(model: MFETCH, training: mudata.MuData) -> np.ndarray:
        return model.set_params(random_state=seed).fit(training).embed(cells).loc[cells.obs_names].to_numpy()

    largest = cells[batches == pd.Series(batches).mode()[0]].copy()
    methods = {"manyview": lambda: ours(MFETCH(), cells), "--batch": lambda: ours(MFETCH(batch="batch"), cells)}
    if all(len(view) == len(cells) for view in cells.mod.values()):  # the usual pipeline needs every view of every cell
        methods["--batch, new batch"] = lambda: ours(MFETCH(batch="batch"), largest)
        methods["usual"] = lambda: usual_pipeline(cells)
        methods["usual + Harmony"] = lambda: harmony(usual_pipeline(cells), batches)
        for name, view in cells.mod.items():
            methods[f"{name} + Harmony"] = lambda name=name, view=view: harmony(usual_view(name, view.X), batches)
    for name, method in methods.items():
        started = time.perf_counter()
        yield name, method(), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with cells/")
    parser.add_argument("--sets", nargs="+", default=["pbmc_2batch_cite", "snare_cortex", "pbmc_mosaic"])
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    for name in arguments.sets:
        cells = mudata.read_h5mu(arguments.data / f"cells/{name}.h5mu")
        batches, labels = cells.obs["batch"].to_numpy(str), cells.obs["label"].to_numpy(object)
        rows = {
            method: scores(embedding, batches, labels, arguments.validation) | {"seconds": round(seconds, 1)}
            for method, embedding, seconds in embeddings(cells, batches, arguments.seed)
        }
        print(f"\n{name}\n{pd.DataFrame(rows).T.to_string()}", flush=True)


if __name__ == "__main__":
    main()
