"""Few-label accuracy of the default on tables, beside its baselines or its own variants.

Protocol: fit 32 components without labels on 70% of the rows; cosine 1-NN from five labels a class;
score the other 30%; ten draws. With --validation the 30% are never touched: a part of the 70% is scored.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import table_sets
from manyview import MCCA, MFETCH, PCA, InputWarning
from manyview.evaluation.scores import few_label_accuracy

TERMS = ("sample", "feature", "recovery")
BASELINES = {"PCA": PCA(), "MCCA": MCCA()}


def variant(**settings: Any) -> MFETCH:
    return MFETCH(settings={key.replace("__", "."): value for key, value in settings.items()})


def only(*kept: str) -> MFETCH:
    return MFETCH(settings={f"terms.{term}.weight": 0 for term in TERMS if term not in kept})


STUDIES = {
    "headline": {**BASELINES, "untrained": MFETCH(epochs=0), "MFETCH": MFETCH()},
    "terms": {
        **{f"only {term}": only(term) for term in TERMS},
        **{f"no {term}": only(*set(TERMS) - {term}) for term in TERMS},
    },
    "steps": {
        "plain scaling": variant(data__scaling="plain"),
        "PCA, auto scaling": MFETCH(recipe="cmc", epochs=0),
        **{name: MFETCH(recipe=name) for name in ("cmc", "barlow-twins", "mfetch-mlp", "coconet")},
    },
}
CANDIDATES = {
    f"{rate} {temperature} {noise}": variant(training__rate=rate, sample__temperature=temperature, noise=noise)
    for rate, temperature, noise in product((0.1, 0.4, 1.2), (0.4, 1.0), (0.0, 0.6))
}


def accuracy(model: Any, views: list[np.ndarray], labels: np.ndarray, draw: int, validation: bool) -> float:
    rows = np.arange(len(labels))
    train, scored = train_test_split(rows, train_size=0.7, stratify=labels, random_state=draw)
    if validation:
        train, scored = train_test_split(train, train_size=0.78, stratify=labels[train], random_state=draw)
    model = clone(model).fit([view[train] for view in views])
    known, new = ((model.transform([view[part] for view in views]), labels[part]) for part in (train, scored))
    return 100 * few_label_accuracy(known, new, seed=draw)


def study(models: dict[str, Any], folder: Path, sets: tuple[str, ...], draws: int, validation: bool) -> pd.DataFrame:
    """Mean accuracy, sets by models."""

    def mean(model: Any, name: str) -> float:
        return np.mean([accuracy(model, *table_sets.load(folder, name), draw, validation) for draw in range(draws)])

    return pd.DataFrame({label: {name: mean(model, name) for name in sets} for label, model in models.items()})


def leave_sets_out(folder: Path, draws: int) -> pd.DataFrame:
    """Score each set with the training settings that do best on the other nine's validation rows."""
    validation = study(CANDIDATES, folder, table_sets.DEVELOPMENT, 3, validation=True)
    rows = []
    for name in table_sets.DEVELOPMENT:
        best = validation.drop(name).mean().idxmax()
        print(f"Without {name}, the best rate, temperature and noise are {best}.")
        rows.append(study({**BASELINES, "MFETCH": CANDIDATES[best]}, folder, (name,), draws, validation=False))
    return pd.concat(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tables/, and for --unseen also images/cifar10/")
    parser.add_argument("--study", choices=[*STUDIES, "leave-out"], default="headline")
    parser.add_argument("--unseen", action="store_true", help="use the sets that played no part in any choice")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    if arguments.study == "leave-out":
        table = leave_sets_out(arguments.data, arguments.draws)
    else:
        sets = table_sets.UNSEEN if arguments.unseen else table_sets.DEVELOPMENT
        table = study(STUDIES[arguments.study], arguments.data, sets, arguments.draws, arguments.validation)
    if "MFETCH" in table:
        table["lead"] = table["MFETCH"] - table[list(BASELINES)].max(axis=1)
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
