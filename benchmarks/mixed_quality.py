"""Mixed tables: the default beside each view alone, the scaled views side by side, and 30 steps of training.

Protocol: fit 32 components without labels on 70% of the rows, and score the other 30%; five draws. Products with
the same photo count once. With --validation the 30% are never touched: a part of the 70% is scored.
"""

import argparse
import hashlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from manyview import InputWarning, data
from manyview.data.tables.samples import Tables
from manyview.evaluation.scores import few_label_accuracy
from manyview.io.tables.table import Content
from manyview.runs.fitting import fit
from manyview.runs.recipe import Recipe

DRAWS, FEWEST_OF_A_TYPE, FEW_PRICES = 5, 30, 30
FASHION = {"photo": ["Image"], "title": ["ProductTitle"], "tags": ["Gender", "Colour", "Usage"]}
HOUSES = {
    "photos": ["frontal", "bedroom", "bathroom", "kitchen"],
    "numbers": ["bedrooms", "bathrooms", "area"],
    "place": ["zipcode"],
}
Score = Callable[[np.ndarray, np.ndarray, np.ndarray, int], float]


def plain_views(samples: Tables, train: np.ndarray) -> dict[str, np.ndarray]:
    """Each view as its usual recipe gives it, centred and scaled to a total variance of one on the training rows."""
    views = {}
    for name, table in samples.tables.items():
        values = table.values
        if sparse.issparse(values):
            values = TfidfTransformer().fit(values[train]).transform(values).toarray()
        values = StandardScaler(with_std=table.content == Content.MIXED_UNITS).fit(values[train]).transform(values)
        views[name] = np.nan_to_num(values) / np.sqrt(np.nanvar(values[train], axis=0).sum())
    return views


def embeddings(samples: Tables, recipe: Recipe, train: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    views = plain_views(samples, train)
    yield from views.items()
    yield "side by side", np.hstack(list(views.values()))
    variants = {"manyview": (recipe, samples), "trained": (recipe.changed({"training.steps": 30}), samples)}
    for part in ("title", "title words") if "title" in views else ():
        variants[f"manyview without {part}"] = recipe, samples.only([name for name in views if name != part])
    for name, (own, given) in variants.items():
        yield name, fit(given.take(train), own, seed, verbose=False).embed(given)


def study(file: Path, settings: dict, rows: np.ndarray, scores: dict[str, Score], validation: bool) -> None:
    recipe = Recipe.resolve("tables", None, None, settings)
    samples, results = data.read("tables", [file], recipe.data), []
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(rows)
        order = order[: int(0.7 * len(order))] if validation else order
        train, test = np.split(order, [int(0.7 * len(order))])
        for name, embedding in embeddings(samples, recipe, train, draw):
            results.append(
                {"method": name} | {key: score(embedding, train, test, draw) for key, score in scores.items()}
            )
    print(f"{file.name}, {len(rows):,} rows\n{pd.DataFrame(results).groupby('method', sort=False).mean().round(2)}")


def distinct_products(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The rows with distinct photos and a common type, and every row's type."""
    frame = pd.read_csv(file)
    photos = frame.Image.map(lambda path: hashlib.sha256((file.parent / path).read_bytes()).digest())
    types = frame.ProductType[~photos.duplicated()]
    rows = types.index[types.map(types.value_counts()) >= FEWEST_OF_A_TYPE]
    return rows.to_numpy(), frame.ProductType.to_numpy(object)


def fashion(file: Path, validation: bool) -> None:
    rows, labels = distinct_products(file)

    def accuracy(embedding: np.ndarray, train: np.ndarray, test: np.ndarray, draw: int) -> float:
        return 100 * few_label_accuracy(*((embedding[part], labels[part]) for part in (train, test)), seed=draw)

    print(f"{len(set(labels[rows]))} types")
    study(file, {"data.columns": FASHION}, rows, {"five labels a class": accuracy}, validation)


def houses(file: Path, validation: bool) -> None:
    prices = np.log(pd.read_csv(file).price.to_numpy(float))

    def r_squared(count: int | None) -> Score:
        def score(embedding: np.ndarray, train: np.ndarray, test: np.ndarray, draw: int) -> float:
            embedding = embedding / np.sqrt(embedding[train].var(0).sum())
            parts = np.array_split(train[: count * 10], 10) if count else [train]
            probes = [RidgeCV(np.logspace(-3, 3, 13)).fit(embedding[part], prices[part]) for part in parts]
            return float(np.median([probe.score(embedding[test], prices[test]) for probe in probes]))

        return score

    settings = {"data.columns": HOUSES, "data.types": {"zipcode": "category"}}
    scores = {f"R2, {FEW_PRICES} prices": r_squared(FEW_PRICES), "R2, all prices": r_squared(None)}
    study(file, settings, np.arange(len(prices)), scores, validation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mixed/")
    parser.add_argument("--only", choices=["fashion", "houses"])
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    if arguments.only != "houses":
        fashion(arguments.data / "mixed/fashion/products.csv", arguments.validation)
    if arguments.only != "fashion":
        houses(arguments.data / "mixed/houses/houses.csv", arguments.validation)


if __name__ == "__main__":
    main()
