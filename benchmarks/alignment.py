"""Search across views: the aligned space beside tuned ridge CCA and the unaligned space, and `predict_view`.

Protocol: fit on all but 1,000 pairs, and score how often one view of those finds its other view first, or among the
first ten. Baselines choose their ridge on a further 1,000 of the training pairs, and are then fitted on all of them.
With --validation the 1,000 are never touched: those further 1,000 are scored. Products that repeat a photo or a title
count once. By default only quality is printed, which does not depend on what else the machine is doing.
"""

import argparse
import hashlib
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import pandas as pd
import scipy.linalg
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.metrics import r2_score

from common import fastest, machine, timed
from manyview import MFETCH, InputWarning, data
from manyview.core.neighbours import nearest
from manyview.data.tables import readout
from manyview.data.tables.samples import Tables
from manyview.nn.terms.feature import Feature
from manyview.nn.terms.recovery import Recovery
from manyview.runs import aligning
from manyview.runs.fitting import fit
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe

SCORED, PRINCIPAL_AXES = 1000, 512
RIDGES, POWERS = (0.003, 0.03, 0.3, 3), (0, 1, 2)
# A file, and the columns of the query's view and of the view that is searched.
SETS = {
    "chebi20": ("mixed/chebi20.csv", {"text": ["description"], "molecule": ["SMILES"]}),
    "fashion": ("mixed/fashion/products.csv", {"title": ["ProductTitle"], "photo": ["Image"]}),
    "cells": ("cells/pbmc_2batch_cite.h5mu", {"rna": [], "adt": []}),
}


class Task:
    """One set, read and split."""

    def __init__(self, folder: Path, name: str, validation: bool) -> None:
        file, columns = SETS[name]
        self.name, self.file, self.views = name, folder / file, list(columns)
        self.recipe = Recipe.resolve("tables", settings={} if name == "cells" else {"data.columns": columns})
        self.samples: Tables = data.read("tables", [self.file], self.recipe.data)
        rows = np.arange(len(self.samples.ids))
        if name == "fashion":
            frame = pd.read_csv(self.file)
            photos = frame.Image.map(lambda path: hashlib.sha256((self.file.parent / path).read_bytes()).digest())
            rows = rows[~(photos.duplicated() | frame.ProductTitle.duplicated())]
        self.count = min(SCORED, len(rows) // 4)
        order = np.random.default_rng(0).permutation(rows)[: -self.count if validation else None]
        self.train, self.test = order[: -self.count], order[-self.count :]

    def fitted(self, width: int, align: bool = False) -> Model:
        return fit(self.samples.take(self.train), self.recipe.changed({"n_components": width, "align": align}))

    def scores(self, model: Model, aligned: bool = True) -> str:
        views = model.embed_views(self.samples.take(self.test), aligned)
        return shown(*(views[name] for name in self.views))

    def usual_features(self) -> list:
        """What a user would give to CCA: tf-idf of characters and of ECFP4, pretrained features, or logarithms."""
        first, second = (self.samples.held(name)[0].values for name in self.views)
        if self.name == "chebi20":
            texts = pd.read_csv(self.file).description
            characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), min_df=2, sublinear_tf=True)
            bits = TfidfTransformer(sublinear_tf=True).fit(second[self.train])
            return [characters.fit(texts[self.train]).transform(texts), bits.transform(second)]
        if self.name == "cells":
            return [log_normalised(dense(first)), np.log1p(dense(second))]
        return [first, second]


def dense(values) -> np.ndarray:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32)


def log_normalised(counts: np.ndarray) -> np.ndarray:
    return np.log1p(1e4 * counts / counts.sum(1, keepdims=True))


def hits(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    return nearest(references, queries, 10)[1] == np.arange(len(queries))[:, None]


def shown(queries: np.ndarray, references: np.ndarray) -> str:
    found = hits(queries, references)
    return f"{100 * found[:, 0].mean():.1f} / {100 * found.any(1).mean():.1f}"


def principal(values, train: np.ndarray) -> np.ndarray:
    if sparse.issparse(values) and values.shape[1] > 4096:  # from the rows' Gram matrix, which is the smaller
        gram = dense(values @ values[train].T)
        gram -= gram[train].mean(0)
        gram -= gram.mean(1, keepdims=True)
        pca = PCA(PRINCIPAL_AXES, random_state=0).fit(gram[train])
        return gram @ pca.components_.T / np.sqrt(pca.singular_values_)
    values = dense(values)
    return PCA(min(PRINCIPAL_AXES, values.shape[1]), random_state=0).fit(values[train]).transform(values)


def ridge_cca(views: list[np.ndarray], train: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    whitened = []
    for view in (view - view[train].mean(0, dtype=float) for view in views):
        energies, axes = np.linalg.eigh(view[train].T @ view[train])
        whitened.append(view @ (axes / np.sqrt(energies + ridge * energies.mean())))
    left, correlations, right = np.linalg.svd(whitened[0][train].T @ whitened[1][train], full_matrices=False)
    return whitened[0] @ left, whitened[1] @ right.T, correlations


def tuned_cca(task: Task, views: list[np.ndarray], width: int) -> str:
    """Tune the ridge, and the power of its correlation by which each component is scaled."""

    def scaled(solution: tuple, rows: np.ndarray, power: float) -> list[np.ndarray]:
        return [(view[rows] * solution[2] ** power)[:, :width] for view in solution[:2]]

    inner, held = task.train[: -task.count], task.train[-task.count :]
    solutions = {ridge: ridge_cca(views, inner, ridge) for ridge in RIDGES}
    ridge, power = max(
        product(RIDGES, POWERS),
        key=lambda pair: (hits(*scaled(solutions[pair[0]], held, pair[1])) / np.arange(1, 11)).sum(),
    )
    return shown(*scaled(ridge_cca(views, task.train, ridge), task.test, power))


def with_heads(task: Task, width: int) -> str:
    model = task.fitted(width, align=True)
    return task.scores(model) + ("" if model.readout.alignment.heads[0].hidden.size else " (not kept)")


def quality(task: Task, widths: list[int]) -> None:
    views, table = [principal(values, task.train) for values in task.usual_features()], {}
    for width in widths:
        model = task.fitted(width)
        table[f"{width} wide"] = {
            "unaligned": task.scores(model, aligned=False),
            "tuned ridge CCA": tuned_cca(task, views, width),
            "aligned": task.scores(model),
            "--align": with_heads(task, width),
        }
    print(pd.DataFrame(table).to_string(), flush=True)


def terms(task: Task) -> None:
    """Train the heads with each further term, and keep them whether or not they win."""
    model = task.fitted(128)
    batches = model.inputs.source(
        task.samples.take(task.train), task.recipe.data, job := aligning.Job(0, model.encoders[0].device)
    )
    pairs = readout.Pairs.of(batches, readout.Sources.of(model.inputs))
    first = readout.Solution.fit(pairs, 128)
    for added in ({}, {Feature: 0.2}, {Recovery: 0.2}, {Feature: 1.0, Recovery: 1.0}):
        changed = {term: msgspec.structs.replace(aligning.TERMS[term], weight=added[term]) for term in added}
        with patch.dict(aligning.TERMS, changed):
            model.readout.alignment = readout.Alignment.fit(
                pairs, first, lambda *both: aligning.train_heads(*both, job)
            )
        names = "".join(f" + {weight} {term.__name__.lower()}" for term, weight in added.items())
        print(f"sample{names}: {task.scores(model)}", flush=True)


def prediction(task: Task) -> None:
    """Predict protein counts from RNA. The baselines are ridge regressions on all the log-normalised genes."""
    rna, protein = (dense(task.samples.held(name)[0].values) for name in task.views)
    genes, model = log_normalised(rna), task.fitted(32)

    def regression(forth: Callable, back: Callable) -> np.ndarray:
        def predictions(train: np.ndarray, rows: np.ndarray, ridges: list[float]) -> list[np.ndarray]:
            centred, targets = genes - genes[train].mean(0), forth(protein[train])
            gram, products = centred[train].T @ centred[train], centred[train].T @ targets
            ridge = gram.diagonal().mean() * np.eye(len(gram), dtype=np.float32)
            slopes = (scipy.linalg.solve(gram + size * ridge, products, assume_a="pos") for size in ridges)
            return [centred[rows] @ own + targets.mean(0) for own in slopes]

        ridges, held = [0.3, 1.0, 3.0], task.train[-task.count :]
        scores = [r2_score(forth(protein[held]), own) for own in predictions(task.train[: -task.count], held, ridges)]
        return back(predictions(task.train, task.test, [ridges[np.argmax(scores)]])[0]).clip(0)

    given = task.samples.take(task.test).only(["rna"])
    methods = {
        "ridge on counts": regression(np.asarray, np.asarray),
        "ridge on logarithms": regression(np.log1p, np.expm1),
        "linear from the embedding": model.readout.loadings[1].predict(model.embed(given)),
        "predict_view": model.readout.predict("adt", given, model.encoders),
    }
    scales = {"R2 of counts": np.asarray, "R2 of logarithms": np.log1p}
    table = {
        scale: {name: r2_score(to(protein[task.test]), to(own)) for name, own in methods.items()}
        for scale, to in scales.items()
    }
    print(pd.DataFrame(table).round(3).to_string(), flush=True)


def fit_times(task: Task, widths: list[int]) -> None:
    """Time fits after featurising: without the aligned space and the predictor, with them, and with heads."""
    for width in widths:
        with patch.object(readout, "_across_views", lambda *_: (None, None)):
            without = fastest(lambda width=width: task.fitted(width), 3)
        closed = fastest(lambda width=width: task.fitted(width), 3)
        trained = timed(lambda width=width: task.fitted(width, align=True))[0]
        print(f"{width} wide: {without:.2f} s without, {closed:.2f} s with, {trained:.1f} s with --align")


def search_times(widths: list[int], count: int = 1_000_000) -> None:
    """Time one query among a million made-up samples, and check its answer against a full sort in float64."""
    generator = np.random.default_rng(0)
    factors = generator.standard_normal((count, 64), np.float32)
    views = {name: factors @ generator.standard_normal((64, 64), np.float32) for name in "ab"}
    ids = pd.Index([f"s{number}" for number in range(count)])
    views = {name: pd.DataFrame(view, ids, copy=False) for name, view in views.items()}
    for width in widths:
        model = MFETCH(width).fit({name: view[:5000] for name, view in views.items()})
        frame, searcher, new = model.embed(views), model.searcher(views), {"a": views["a"][:1]}
        queries = {
            "an id, in a frame from embed": lambda model=model, frame=frame: model.search(frame, "s7"),
            "a new sample": lambda searcher=searcher, new=new: searcher.search(new),
            "an id, across views": lambda searcher=searcher: searcher.search("s7", views=["a", "b"]),
        }
        for name, query in queries.items():
            query()
            print(f"{width} wide, {name}: {np.median([timed(query)[0] for _ in range(5)]):.3f} s", flush=True)
        rows = frame.to_numpy(float)
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        recall = [ids[np.argsort(-rows @ rows[n])[1:11]].isin(searcher.search(ids[n]).id).mean() for n in range(5)]
        print(f"{width} wide, recall at 10: {np.mean(recall):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mixed/ and cells/")
    parser.add_argument("--only", choices=SETS, nargs="+", default=list(SETS))
    parser.add_argument("--widths", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--validation", action="store_true")
    parts = parser.add_mutually_exclusive_group()
    parts.add_argument("--terms", action="store_true", help="what the feature and recovery terms add, at 128 wide")
    parts.add_argument("--fit-times", action="store_true", help="what the closed form and the heads cost")
    parts.add_argument("--search-times", action="store_true", help="search among a million samples")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    print(machine())
    if arguments.search_times:
        search_times(arguments.widths)
        return
    for name in arguments.only:
        task = Task(arguments.data, name, arguments.validation)
        print(f"\n{name}, {' to '.join(task.views)}: {len(task.train):,} to fit, {task.count:,} to search")
        if arguments.terms:
            terms(task)
        elif arguments.fit_times:
            fit_times(task, arguments.widths)
        else:
            quality(task, arguments.widths)
            if name == "cells":
                prediction(task)


if __name__ == "__main__":
    main()
