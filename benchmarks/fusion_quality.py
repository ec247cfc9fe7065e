"""The fusion beside its own views, and what one more useless view costs it.

The protocol is that of tables_quality.py, with fewer draws. Sets of cells are cut to 2,000 samples, and the houses'
classes are quartiles of price. A photo is the backbone's pooled output alone. A single view is its 128 principal axes
in the default's units, and "side by side" joins those. The lead is over whichever of them scores highest, which a user
without labels could not know. "Trained" and the columns of the study of missing views take 30 steps.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mixed_quality
import table_sets
from manyview import InputWarning, data
from manyview.data.tables.samples import Tables
from manyview.data.tables.space.reduction import coordinates_of
from manyview.evaluation.scores import few_label_accuracy
from manyview.runs.fitting import fit
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe
from tables_quality import TERMS, TRAINED, split_rows

CELLS = ("pbmc_2batch_cite", "snare_cortex", "scicar_a549", "patchseq_m1", "tcga_brca", "miniacc")
MOST_CELLS, FEWEST_OF_A_CLASS = 2000, 20
LACKING = 0.5  # the share of samples that lose a view in the study of missing views
Embeddings = Iterator[tuple[str, np.ndarray]]


def recipe(settings: dict[str, Any] | None = None) -> Recipe:
    return Recipe.resolve("tables", None, None, settings)


def read(source: Any, **settings: Any) -> Tables:
    return data.read("tables", source, recipe(settings | {"image_size": 0}).data)


def labelled_sets(folder: Path) -> Iterator[tuple[str, Tables, np.ndarray]]:
    for name in table_sets.DEVELOPMENT:
        views, labels = table_sets.load(folder, name)
        yield name, read(views), labels
    rows, labels = mixed_quality.distinct_products(file := folder / "mixed/fashion/products.csv")
    yield "fashion", read([file], columns=mixed_quality.FASHION).take(rows), labels[rows]
    quartiles = pd.qcut(pd.read_csv(file := folder / "mixed/houses/houses.csv").price, 4, labels=False).to_numpy()
    yield "houses", read([file], columns=mixed_quality.HOUSES, types={"zipcode": "category"}), quartiles
    for name in CELLS:
        samples = read([folder / f"cells/{name}.h5mu"], label_column="label")
        known = pd.Series(np.asarray(samples.labels, object)).dropna().sample(frac=1, random_state=0)[:MOST_CELLS]
        known = known[known.map(known.value_counts()) >= FEWEST_OF_A_CLASS]
        yield name, samples.take(known.index.to_numpy()), known.to_numpy(str)


def fused(samples: Tables, train: np.ndarray, draw: int, settings: dict[str, Any] | None = None) -> np.ndarray:
    return fit(samples.take(train), recipe(settings), draw, verbose=False).embed(samples)


def principal_coordinates(model: Model, samples: Tables) -> list[np.ndarray]:
    before, everyone = model.inputs.before, np.arange(len(samples.ids))
    return coordinates_of(model.inputs.checked(samples), before.names, before.reductions, everyone)[0]


def quality(samples: Tables, train: np.ndarray, draw: int) -> Embeddings:
    model = fit(samples.take(train), recipe(), draw, verbose=False)
    views = principal_coordinates(model, samples)
    yield from ((f"view {number}", view) for number, view in enumerate(views))
    yield "side by side", np.hstack(views)
    yield "fused", model.embed(samples)
    yield "trained", fused(samples, train, draw, TRAINED)


def with_one_more(samples: Tables, draw: int) -> Iterator[tuple[str, Tables]]:
    generator, count, first = np.random.default_rng(draw), len(samples.ids), next(iter(samples.tables))
    useless = {
        "4 of noise": generator.normal(size=(count, 4)),
        "300 of noise": generator.normal(size=(count, 300)),
        "3 categories": np.hstack([np.eye(levels)[generator.integers(levels, size=count)] for levels in (2, 4, 8)]),
    }
    extras = {name: (table, np.arange(count)) for name, table in read(useless).tables.items()}
    extras["a copy"] = samples.tables[first], samples.rows[first]
    for name, (table, rows) in extras.items():
        yield name, replace(samples, tables=samples.tables | {name: table}, rows=samples.rows | {name: rows})


def added(samples: Tables, train: np.ndarray, draw: int) -> Embeddings:
    yield "fused", fused(samples, train, draw)
    yield from ((name, fused(more, train, draw)) for name, more in with_one_more(samples, draw))


def lone(samples: Tables, train: np.ndarray, draw: int) -> Embeddings:
    """The first view alone, and then fused with nothing but a useless view."""
    samples = samples.only(list(samples.tables)[:1])
    for number, (name, more) in enumerate(with_one_more(samples, draw)):
        model = fit(more.take(train), recipe(), draw, verbose=False)
        if not number:
            yield "first view", principal_coordinates(model, more)[0]
        yield name, model.embed(more)


def missing(samples: Tables, train: np.ndarray, draw: int) -> Embeddings:
    """Half of the samples that have every view lose one, both in fitting and in scoring."""
    generator, count = np.random.default_rng(draw), len(samples.ids)
    is_complete = np.all([rows >= 0 for rows in samples.rows.values()], axis=0)
    lost = np.where(
        is_complete & (generator.random(count) < LACKING), generator.integers(len(samples.rows), size=count), -1
    )
    kept = {name: np.where(lost == view, -1, rows) for view, (name, rows) in enumerate(samples.rows.items())}
    samples = replace(samples, rows=kept)
    yield "fused", fused(samples, train, draw)
    for name, terms in {"sample": TERMS[:1], "+ feature": TERMS[:2], "+ recovery": TERMS[::2], "all": TERMS}.items():
        yield name, fused(samples, train, draw, TRAINED | {f"{t}.weight": 0 for t in TERMS if t not in terms})


STUDIES: dict[str, Callable[[Tables, np.ndarray, int], Embeddings]] = {
    "quality": quality,
    "added": added,
    "lone": lone,
    "missing": missing,
}


def scores(study: str, samples: Tables, labels: np.ndarray, draws: int, validation: bool) -> pd.Series:
    rows = []
    for draw in range(draws):
        parts = split_rows(labels, draw, validation)
        rows.append(
            {
                name: 100 * few_label_accuracy(*((embedding[part], labels[part]) for part in parts), seed=draw)
                for name, embedding in STUDIES[study](samples, parts[0], draw)
            }
        )
    means = pd.DataFrame(rows).mean()
    if study != "quality":
        return means.where(means.index == means.index[0], means - means.iloc[0])
    single = means.filter(like="view ")
    lead = means["fused"] - max(single.max(), means["side by side"])
    return pd.Series({"best view": single.max(), **means.drop(single.index), "lead": lead})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tables/, mixed/ and cells/")
    parser.add_argument("--study", choices=list(STUDIES), help="default: all")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--draws", type=int, default=1, help="sets of under 1,000 samples get three times as many")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    sets = list(labelled_sets(arguments.data))
    for study in [arguments.study] if arguments.study else STUDIES:
        table = pd.DataFrame(
            {
                name: scores(
                    study, samples, labels, arguments.draws * (3 if len(labels) < 1000 else 1), arguments.validation
                )
                for name, samples, labels in sets
            }
        ).T
        table.loc["mean"] = table.mean()
        legend = "" if study == "quality" else ", as changes from the first column"
        print(f"\n{study}{legend}\n{table.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    main()
