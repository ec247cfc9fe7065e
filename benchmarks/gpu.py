"""The checks on an NVIDIA GPU. Each part ends within ten minutes. `make test` is the check that it is right."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from common import machine, timed
from manyview import MFETCH, data
from manyview.core.contracts import Job
from manyview.core.hardware import autocast
from manyview.nn.training.trainer import Trainer
from manyview.runs.building import Setup
from manyview.runs.fitting import fit
from manyview.runs.recipe import Recipe

CUDA = torch.device("cuda")


def cifar(folder: Path) -> list:
    return [
        data.read("images", folder / "images/cifar10" / split, Recipe.resolve("images").data)
        for split in ("train", "test")
    ]


def milliseconds(job: Callable[[int], object], repeats: int = 100) -> float:
    def run(numbers: range) -> None:
        for number in numbers:
            job(number)
        torch.cuda.synchronize()

    run(range(5))
    return 1e3 * timed(lambda: run(range(5, 5 + repeats)))[0] / repeats


def waits(trainer: Trainer) -> int:
    """How often the host waits for the GPU in one step."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        trainer.step(200)
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def bare(trainer: Trainer) -> Callable[[int], None]:
    """The encoders' forward and backward pass on one batch that is already there."""
    inputs = trainer.source.batch(trainer.schedule.index(0), torch.Generator()).inputs

    def passes(_: int) -> None:
        with autocast(CUDA, trainer.dtype):
            total = sum(encoder(view).high.sum() for encoder, view in zip(trainer.encoders, inputs, strict=True))
        torch.autograd.grad(total, trainer.weights, allow_unused=True)

    return passes


def step(folder: Path) -> None:
    images = cifar(folder)[0]
    for steps in (500, 5000, 25_000):
        trainer = Setup(images, Job(0, CUDA)).trainer(Recipe.resolve("images", settings={"steps": steps}).grown(50_000))
        eager, graph = milliseconds(passes := bare(trainer)), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            passes(0)
        recording = timed(lambda t=trainer: [t.step(number) for number in range(3)])[0]
        print(
            f"the model of {steps} steps, batch {trainer.schedule.batch_size}: a step "
            f"{milliseconds(trainer.step):.2f} ms, {waits(trainer)} waits, recorded in {recording:.1f} s; "
            f"bare passes {eager:.2f} ms, as a graph {milliseconds(lambda _, g=graph: g.replay()):.2f} ms"
        )


def accuracy(folder: Path) -> None:
    import images_cifar
    import lightly_peer

    splits, recipe = cifar(folder), Recipe.resolve("images")
    images_cifar.ours("untrained", splits, recipe.changed({"epochs": 0}), device="cuda")
    for seconds in (5, 30):
        images_cifar.ours(f"CoCoNet, {seconds} s allowed", splits, recipe, seconds, "cuda")
    peer = lightly_peer.SimCLR(resnet=True, crop=32, batch_size=256, workers=14, device="cuda")
    images_cifar.peer("lightly SimCLR", splits, peer, 45, torch.bfloat16)


def long(folder: Path) -> None:
    import images_cifar

    images_cifar.ours("CoCoNet, 3 minutes allowed", cifar(folder), Recipe.resolve("images"), 180, "cuda")


def ablation(folder: Path) -> None:
    import images_cifar

    images_cifar.ablation(cifar(folder), 1500, ("cmc", "gloco-cmc", "hloco", "loco", "coconet"), "cuda")


def molecules(folder: Path) -> None:
    import molecules_quality
    from manyview.analysis.protocol import Protocol

    for name, label in molecules_quality.LABELS.items():
        recipe = Recipe.resolve("graphs", settings={"label_column": label})
        samples = data.read("graphs", folder / f"molecules/{name}.csv", recipe.data)
        for method, changes in (("untrained", {"epochs": 0}), ("coconet", {})):
            seconds, model = timed(lambda s=samples, r=recipe.changed(changes): fit(s, r))  # noqa: B008
            molecules_quality.report(name, method, Protocol(samples), [model.embed(samples)], seconds)
    for method in ("coconet", "graphcl"):
        trainer = Setup(samples, Job(0, CUDA)).trainer(Recipe.resolve("graphs", method))
        print(f"{method}: a step {milliseconds(trainer.step, 30):.1f} ms, {waits(trainer)} waits;", end=" ")
        print(f"bare passes {milliseconds(bare(trainer), 30):.1f} ms")


def tables(folder: Path) -> None:
    generator = np.random.default_rng(0)
    factors = generator.standard_normal((1_000_000, 20), np.float32)
    views = [factors @ generator.standard_normal((20, 200), np.float32) for _ in range(3)]
    views = [view + 3 * generator.standard_normal(view.shape, np.float32) for view in views]
    for device in ("cuda", "cuda", "cpu"):
        seconds, model = timed(lambda d=device: MFETCH(device=d).fit(views))
        print(f"{device}: fit {seconds:.1f} s, of which training {model.history_.seconds.max():.2f} s;", end=" ")
        print(f"transform {timed(lambda m=model: m.transform(views))[0]:.2f} s")


PARTS = {part.__name__: part for part in (step, accuracy, long, ablation, molecules, tables)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=list(PARTS))
    arguments = parser.parse_args()
    print(machine())
    for part in arguments.parts:
        PARTS[part](arguments.data)
