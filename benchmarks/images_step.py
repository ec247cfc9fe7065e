"""Where a training step's time and memory go: the default recipe, the 224 px paper recipe, and augmentation."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from common import command, fastest, isolated, machine, memory_gb, timed
from manyview.core.contracts import Job
from manyview.data.images.augment import crop, jitter_colours
from manyview.data.images.inputs import VIEWS
from manyview.data.images.reading import Images
from manyview.nn.training.trainer import Trainer
from manyview.runs.building import build_trainer
from manyview.runs.recipe import Recipe


def trainer_on_noise(recipe: Recipe, count: int, size: int) -> Trainer:
    """Time does not depend on what the images show. Repeats of 128 stand for a set that fills the banks."""
    distinct = np.random.default_rng(0).integers(256, size=(128, 3, size, size), dtype=np.uint8)
    views, source = VIEWS.fit(Images(range(128), distinct), recipe.data, Job(0, torch.device("cpu")))
    overview = source.overview()
    source.pixels = (
        np.broadcast_to(distinct[0], (count, 3, size, size)) if size > 64 else distinct.repeat(count // 128, 0)
    )
    trainer = build_trainer(recipe, views, source, overview, 0)
    trainer.step(0)
    return trainer


def default_step(precision: str) -> str:
    trainer = trainer_on_noise(Recipe.resolve("images", settings={"precision": precision}), 50_048, 32)
    step = timed(lambda: [trainer.step(number) for number in range(40)])[0] / 40
    batch = (
        timed(lambda: [trainer.source.batch(trainer.schedule.index(n), torch.Generator()) for n in range(40)])[0] / 40
    )
    return f"default, {trainer.dtype}: {1e3 * step:.0f} ms a step, of which batching is {batch / step:.1%}"


def paper_step() -> str:
    recipe = Recipe.resolve("images", recipe="paper", settings={"precision": "float32"})
    trainer = trainer_on_noise(recipe, 20_000, 224)
    step, peak = timed(lambda: [trainer.step(number) for number in (1, 2, 3)])[0] / 3, memory_gb()
    with FlopCounterMode(display=False) as counter:
        trainer.step(4)
    square = torch.randn(4096, 4096)
    rates = [2 * 4096**3 / fastest(lambda m=m: m @ m, 3) / 1e9 for m in (square, square.numpy())]
    achieved = counter.get_total_flops() / step / 1e9
    return (
        f"paper, 224 px, batch 128, float32: {step:.2f} s a step, {achieved:.0f} GFLOP/s, peak {peak:.1f} GB; "
        f"matrix products reach {rates[0]:.0f} in torch ({achieved / rates[0]:.0%}) "
        f"and {rates[1]:.0f} in NumPy ({achieved / rates[1]:.0%})"
    )


def augmentation() -> str:
    """One view of 256 images, with each image's own crop, flip and colour jitter."""
    import kornia.augmentation as kornia
    from torchvision.transforms import v2

    images, settings = torch.rand(256, 3, 32, 32), Recipe.resolve("images").data
    generator, jitter = torch.Generator(), (0.4, 0.4, 0.4, 0.1)
    batched = torch.nn.Sequential(
        kornia.RandomResizedCrop((24, 24), (0.25, 1), cropping_mode="resample"),
        kornia.RandomHorizontalFlip(),
        kornia.ColorJitter(*jitter, p=0.8),
    )
    each = v2.Compose([v2.RandomResizedCrop(24, (0.25, 1)), v2.RandomHorizontalFlip(), v2.ColorJitter(*jitter)])
    jobs = {
        "manyview": lambda: jitter_colours(crop(images, 24, settings, generator), settings, generator),
        "kornia": lambda: batched(images),
        "torchvision": lambda: [each(image) for image in images],
    }
    return "augmenting 256 images: " + ", ".join(f"{name} {1e3 * fastest(job):.1f} ms" for name, job in jobs.items())


def command_line(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        for verb in (
            ["fit", folder / "train", "--method", "coconet", "--out", run],
            ["embed", run, folder / "train", "--out", Path(scratch, "train.npz")],
            ["evaluate", run, folder / "train", "--test", folder / "test", "--json"],
        ):
            print(command(*verb), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="CIFAR-10 folders, to time the command line too")
    folder = parser.parse_args().data
    print(machine())
    for job in ((default_step, "float32"), (default_step, "auto"), (augmentation,), (paper_step,)):
        print(isolated(*job), flush=True)
    if folder:
        command_line(folder)


if __name__ == "__main__":
    main()
