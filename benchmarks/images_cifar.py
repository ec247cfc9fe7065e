"""Accuracy against training time on CIFAR-10: CoCoNet beside lightly's SimCLR, at one precision.

Both start from decoded images, and both are scored by the same probes on the test split.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA

import lightly_peer
from common import machine, spread, timed
from manyview import data
from manyview.core.hardware import choose_dtype
from manyview.data.images.reading import Images
from manyview.evaluation.probes import knn_probe, linear_probe
from manyview.runs.fitting import fit
from manyview.runs.recipe import Recipe

COMMON_WIDTH = 512
PEER_VARIANTS = [
    {},
    {"crop": 24},
    {"rate": 4e-3},
    {"batch_size": 256},
    {"temperature": 0.4},
    {"workers": 1, "threads": 1},
    {"channels": (32, 64, 128, 512)},
    {"channels": (96, 192, 384, 768)},
]


def accuracies(embeddings: list[np.ndarray], splits: list[Images], probes=(linear_probe, knn_probe)) -> list[float]:
    names, classes = np.unique(splits[0].labels, return_inverse=True)
    return [100 * np.mean(names[probe(embeddings[0], classes, embeddings[1])] == splits[1].labels) for probe in probes]


def report(name: str, seconds: float, seen: int, embeddings: list[np.ndarray], splits: list[Images]) -> None:
    line = f"{name:<36}{seconds:5.0f} s {seen / max(seconds, 1e-9):6.0f} images/s  width {embeddings[0].shape[1]:5}  "
    line += "linear {:.1f}  kNN {:.1f}".format(*accuracies(embeddings, splits))
    if embeddings[0].shape[1] > COMMON_WIDTH:
        pca = PCA(COMMON_WIDTH, svd_solver="randomized", iterated_power=2, random_state=0).fit(embeddings[0][::4])
        cut = [pca.transform(part) for part in embeddings]
        line += "  at {}: linear {:.1f}  kNN {:.1f}".format(COMMON_WIDTH, *accuracies(cut, splits))
    print(line, flush=True)


def ours(name: str, splits: list[Images], recipe: Recipe, seconds: float | None = None, device: str = "cpu") -> None:
    deadline = seconds and time.perf_counter() + seconds
    took, model = timed(lambda: fit(splits[0], recipe, device=device, deadline=deadline))
    seen = model.history.steps * recipe.training.batch_size
    report(f"{name}, {model.history.steps} steps", took, seen, [model.embed(split) for split in splits], splits)


def ablation(splits: list[Images], steps: int, methods=("cmc", "loco", "coconet"), device: str = "cpu") -> None:
    """The paper's order, at one step count and three seeds."""
    for method, length in [("coconet", 0), *((method, steps) for method in methods)]:
        recipe = Recipe.resolve("images", method, settings={"steps": length})
        models = (fit(splits[0], recipe, seed, device) for seed in range(3))
        scores = [accuracies([model.embed(split) for split in splits], splits, [linear_probe])[0] for model in models]
        print(f"{method if length else 'untrained':<12}linear {spread(scores)}", flush=True)


def peer(name: str, splits: list[Images], method: lightly_peer.SimCLR, seconds: float, dtype: torch.dtype) -> None:
    backbone, seen = method.train(splits[0].pixels, seconds, dtype)
    report(name, seconds, seen, [lightly_peer.embed(backbone, split.pixels) for split in splits], splits)


def pixel_pca(splits: list[Images]) -> None:
    flat = [split.pixels.reshape(len(split.ids), -1).astype(np.float32) for split in splits]
    seconds, pca = timed(lambda: PCA(256, svd_solver="covariance_eigh").fit(flat[0]))
    report("PCA on pixels", seconds, 0, [pca.transform(part) for part in flat], splits)


def held_out(train: Images) -> list[Images]:
    parts = np.split(np.random.default_rng(0).permutation(len(train.ids)), [len(train.ids) * 4 // 5])
    return [Images(list(rows), train.pixels[rows], labels=train.labels[rows]) for rows in parts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/CLASS/ and test/CLASS/")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--peer-seconds", type=float, default=300)
    parser.add_argument("--seconds", type=float, nargs="*", default=[30, 150, 600], help="CoCoNet's budgets")
    parser.add_argument("--steps", type=int, help="only train CoCoNet, for so many steps")
    parser.add_argument("--ablation", type=int, metavar="STEPS", help="only compare the paper's methods")
    parser.add_argument("--tune-peer", action="store_true", help="score the peer's variants on held-out images")
    arguments = parser.parse_args()
    recipe = Recipe.resolve("images", settings={"training.precision": arguments.precision})
    dtype = choose_dtype(arguments.precision, torch.device("cpu"))
    print(f"{machine()}, {dtype}")
    splits = [data.read("images", arguments.data / split, recipe.data) for split in ("train", "test")]
    if arguments.tune_peer:
        for change in PEER_VARIANTS:
            method = replace(lightly_peer.SimCLR(), **change)
            peer(f"lightly {change}", held_out(splits[0]), method, arguments.peer_seconds, dtype)
        return
    if arguments.ablation:
        ablation(splits, arguments.ablation)
        return
    if arguments.steps:
        ours("CoCoNet", splits, recipe.changed({"steps": arguments.steps}))
        return
    pixel_pca(splits)
    ours("CoCoNet", splits, recipe.changed({"epochs": 0}))
    for seconds in arguments.seconds:
        ours("CoCoNet", splits, recipe, seconds)
    simclr = Recipe.resolve("images", "simclr", settings={"training.precision": arguments.precision})
    ours("SimCLR, our trainer", splits, simclr, arguments.peer_seconds / 2)
    peer("lightly SimCLR", splits, lightly_peer.SimCLR(), arguments.peer_seconds, dtype)


if __name__ == "__main__":
    main()
