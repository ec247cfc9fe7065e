"""Few-label accuracy of the default on tables, beside its baselines or its own variants.

Protocol: fit 32 components without labels on 70% of the rows; cosine 1-NN from five labels a class;
score the other 30%; ten draws. With --validation the 30% are never touched: a part of the 70% is scored.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import table_sets
from manyview import MCCA, MFETCH, PCA, InputWarning
from manyview.evaluation.scores import few_label_accuracy

TERMS = ("sample", "feature", "recovery")
TRAINED = {"training.steps": 30}
BASELINES = {"PCA": PCA(), "MCCA": MCCA()}


def only(*kept: str) -> MFETCH:
    return MFETCH(settings={f"terms.{term}.weight": 0 for term in TERMS if term not in kept})


STUDIES = {
    "headline": {
        **BASELINES,
        "PCA, our units": MFETCH(recipe="cmc", epochs=0),
        "MFETCH": MFETCH(),
        "trained": MFETCH(settings=TRAINED),
    },
    "terms": {
        **{f"only {term}": only(term) for term in TERMS},
        **{f"no {term}": only(*set(TERMS) - {term}) for term in TERMS},
    },
}
# The values tried for each setting, and for each constant of the preprocessing that was tuned.
CHOICES = {
    "training.steps": (30,),
    "priors.COPY": (0.7, 0.9),
    "priors.REDUNDANCY_POWER": (0, 1),
    "reduction.SKEWED": (-9, 9),
    "reduction.COLUMN_CAP": (3, 1e9),
    "agreement.LEAST_GAIN": (0.15, 1),
    "agreement.WEIGHT_POWER": (0, 1.25),
    "neighbours.SOFTNESS": (0.1, 0.4),
    "neighbours.VIEW_SHARE": (0.01, 0.4),
    "neighbours.FLATTENING": (0.5, 100),
    "neighbours.JOINT_WIDTHS": ((32,),),
    "common_space.VIEW_RIDGE": (0.3, 100),
    "common_space.JOINT_RIDGE": (0.05, 0.3),
    "common_space.SHARPENING": (0, 1),
    "common_space.CLARITY_POWER": (0, 0.5),
}


@contextmanager
def changed(choices: dict[str, Any]) -> Iterator[MFETCH]:
    with ExitStack() as constants:
        for key, value in choices.items():
            if not key.islower():
                package = "data.tables.space" if key.startswith("reduction") else "fusion"
                constants.enter_context(patch(f"manyview.{package}.{key}", value))
        yield MFETCH(settings={key: value for key, value in choices.items() if key.islower()})


def split_rows(labels: np.ndarray, draw: int, validation: bool) -> tuple[np.ndarray, np.ndarray]:
    train, scored = train_test_split(np.arange(len(labels)), train_size=0.7, stratify=labels, random_state=draw)
    if validation:
        train, scored = train_test_split(train, train_size=0.78, stratify=labels[train], random_state=draw)
    return train, scored


def accuracy(model: Any, views: list[np.ndarray], labels: np.ndarray, draw: int, validation: bool) -> float:
    train, scored = split_rows(labels, draw, validation)
    model = clone(model).fit([view[train] for view in views])
    known, new = ((model.transform([view[part] for view in views]), labels[part]) for part in (train, scored))
    return 100 * few_label_accuracy(known, new, seed=draw)


def study(models: dict[str, Any], folder: Path, sets: tuple[str, ...], draws: int, validation: bool) -> pd.DataFrame:
    """Mean accuracy, sets by models."""

    def mean(model: Any, name: str) -> float:
        return np.mean([accuracy(model, *table_sets.load(folder, name), draw, validation) for draw in range(draws)])

    return pd.DataFrame({label: {name: mean(model, name) for name in sets} for label, model in models.items()})


def leave_sets_out(folder: Path, draws: int) -> pd.DataFrame:
    """Choose each value anew on nine sets' validation rows, and score the tenth set with those choices."""

    def validate(choices: dict[str, Any]) -> pd.Series:
        with changed(choices) as model:
            return study({"": model}, folder, table_sets.DEVELOPMENT, 3, validation=True)[""]

    shipped = validate({})
    gains = {key: [validate({key: value}) - shipped for value in values] for key, values in CHOICES.items()}
    rows = []
    for name in table_sets.DEVELOPMENT:
        elsewhere = {key: [gain.drop(name).mean() for gain in gains[key]] for key in CHOICES}
        best = {key: CHOICES[key][np.argmax(means)] for key, means in elsewhere.items() if max(means) > 0}
        print(f"Without {name}: {best}", flush=True)
        with changed(best) as model:
            rows.append(study({"MFETCH, set left out": model}, folder, (name,), draws, validation=False))
    return pd.concat(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tables/, and for --unseen also images/cifar10/")
    parser.add_argument("--study", choices=[*STUDIES, "leave-out"], default="headline")
    parser.add_argument("--unseen", action="store_true", help="use seven smaller sets")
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
