"""The paper's experiment with few labels: all of them, some, and some after pretraining."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from common import machine
from manyview import data
from manyview.analysis.protocol import Protocol
from manyview.core.samples import Samples
from manyview.runs.fitting import fit
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe
from manyview.transfer import finetuning, predicting


def in_minutes(minutes: float | None) -> float | None:
    return minutes and time.perf_counter() + 60 * minutes


def starts(images: Samples, minutes: float) -> dict[str, Model]:
    """A pretrained run, and the same network untrained."""
    pretrained = fit(images, Recipe.resolve("images"), deadline=in_minutes(minutes))
    return {"from scratch": fit(images, pretrained.recipe.changed({"epochs": 0})), "pretrained": pretrained}


def tune(name: str, start: Model, task: str, train: Samples, test: Samples, minutes: float | None, **settings) -> None:
    began = time.perf_counter()
    model = finetuning.finetune(
        start, train, finetuning.recipe_for(start, task, settings), deadline=in_minutes(minutes)
    )
    seconds, scores = time.perf_counter() - began, predicting.score(Protocol(test, task="classify", model=model))
    print(
        f"{name:<44}{model.history.steps:5} steps {seconds:4.0f} s",
        *(f"{k} {v:.3f}" for k, v in scores.items()),
        flush=True,
    )


def cifar(folder: Path) -> None:
    train, test = (data.read("images", folder / part, Recipe.resolve("images").data) for part in ("train", "test"))
    ranks, models = np.random.default_rng(0).permutation(5000)[np.arange(50_000) % 5000], starts(train, 2)
    for count, minutes in ((100, None), (1250, 0.5), (5000, 0.5)):
        some = replace(train, labels=np.where(ranks < count, train.labels, None))
        for name, start in list(models.items())[: 1 if count == 5000 else 2]:
            tune(f"{count} labels a class, {name}", start, "classify", some, test, minutes)


def bccd(folder: Path, minutes: float, short: float) -> None:
    recipe = Recipe.resolve("images")
    train = data.read("scenes", folder, data.kind_named("scenes").settings())
    test = data.read("scenes", folder, data.kind_named("scenes").settings(), train.canvas)
    models = starts(data.read("images", [folder / id_ for id_ in train.ids], recipe.data), 1)
    ranks = np.random.default_rng(0).permutation(len(train.ids))
    quarter = replace(
        train, boxes=[own if 4 * rank < len(ranks) else None for own, rank in zip(train.boxes, ranks, strict=True)]
    )
    for labels, samples, budget in (("all labels", train, minutes), ("a quarter", quarter, short)):
        for name, start in models.items():
            tune(f"{labels}, {name}", start, "detect", samples, test, budget)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=["cifar10", "bccd"])
    parser.add_argument("--minutes", type=float, nargs=2, default=[5, 0.5], help="of detection: all labels, a quarter")
    arguments = parser.parse_args()
    print(machine())
    if arguments.set == "cifar10":
        cifar(arguments.data / "images/cifar10")
    else:
        bccd(arguments.data / "detection/bccd", *arguments.minutes)


if __name__ == "__main__":
    main()
