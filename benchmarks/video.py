"""Clip embeddings on Weizmann and ARID, beside the untrained model, frames alone and PCA; and a step's loading."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA

from common import machine, spread, timed
from manyview import data
from manyview.core.contracts import Job
from manyview.data.video import views
from manyview.data.video.reading import Clips
from manyview.evaluation.probes import knn_probe, linear_probe
from manyview.runs.building import Setup
from manyview.runs.fitting import fit
from manyview.runs.recipe import Recipe

VARIANTS = {"untrained": {"epochs": 0}, "frames alone": {"views": ["frame", "nearby"]}, "CoCoNet": {}}


def parts(clips: Clips, name: str, seed: int) -> np.ndarray:
    """Which clips are for testing: ARID's own, or a third of Weizmann's mirror pairs."""
    if name == "arid":
        return np.array([id_.startswith("test/") for id_ in clips.ids])
    pairs = np.array([int(Path(id_).stem) // 2 for id_ in clips.ids])
    by_class = [
        np.random.default_rng(seed).permutation(np.unique(pairs[clips.labels == label]))
        for label in clips.class_names()
    ]
    return np.isin(pairs, np.concatenate([own[: len(own) // 3] for own in by_class]))


def accuracies(embedding: np.ndarray, labels: np.ndarray, test: np.ndarray) -> list[float]:
    classes = np.unique(labels, return_inverse=True)[1]
    guesses = (probe(embedding[~test], classes[~test], embedding[test]) for probe in (linear_probe, knn_probe))
    return [100 * np.mean(guess == classes[test]) for guess in guesses]


def embedded(clips: Clips, test: np.ndarray, settings: dict | None, seed: int) -> np.ndarray:
    if settings is None:
        frames = np.stack([np.load(entry)["frame"].mean(0, np.float32).ravel() for entry in clips.entries])
        return PCA(32, random_state=0).fit(frames[~test]).transform(frames)
    train = Clips(list(np.array(clips.ids)[~test]), clips.schema, list(np.array(clips.entries)[~test]))
    return fit(train, Recipe.resolve("video", settings=settings), seed).embed(clips)


def loading(clips: Clips, recipe: Recipe, kept_bytes: int) -> str:
    views.KEPT_BYTES = kept_bytes
    trainer = Setup(clips, Job(0, torch.device("cpu"))).trainer(recipe)
    source, index = trainer.source, trainer.schedule.index
    jobs = (
        trainer.step,
        lambda number: source.load(index(number), torch.Generator()),
        lambda number: source.batch(index(number), torch.Generator()),
    )
    step, load, batch = (np.median([timed(partial(job, number))[0] for number in range(30)]) for job in jobs)
    return f"a step takes {1e3 * step:.0f} ms, loading {load / step:.0%} of it, and {batch / step:.0%} with augmenting"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with weizmann/ and arid/")
    parser.add_argument("--seeds", type=int, default=3)
    arguments, recipe = parser.parse_args(), Recipe.resolve("video")
    print(machine())
    for name in ("weizmann", "arid"):
        seconds, clips = timed(lambda name=name: data.read("video", arguments.data / name, recipe.data))
        print(f"{name}: read {len(clips.ids)} clips in {seconds:.1f} s")
        for variant, settings in {"PCA on the mean frame": None, **VARIANTS}.items() if arguments.seeds else ():
            tests = {seed: parts(clips, name, seed) for seed in range(arguments.seeds)}
            scores = [
                accuracies(embedded(clips, test, settings, seed), clips.labels, test) for seed, test in tests.items()
            ]
            print("  {:<24}linear {:<14}kNN {}".format(variant, *map(spread, zip(*scores, strict=True))), flush=True)
    for where, kept_bytes in (("from memory", views.KEPT_BYTES), ("from the cache", 0)):
        print(f"{where}: {loading(clips, recipe, kept_bytes)}")


if __name__ == "__main__":
    main()
