"""What a step computes and sends under torchrun, and what a checkpoint costs, for the default on 32 px images."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from common import fastest, machine
from manyview.core.contracts import Job
from manyview.core.hardware import autocast
from manyview.core.layers import batch_norms
from manyview.data.images.reading import Images
from manyview.nn.training.loop import History, seconds_per_step
from manyview.runs import checkpoints
from manyview.runs.building import Setup
from manyview.runs.recipe import Recipe


def measure(images: Images, steps: int) -> None:
    trainer = Setup(images, Job(0, torch.device("cpu"))).trainer(
        Recipe.resolve("images", settings={"steps": steps}).grown(50_000)
    )
    batch = trainer.source.batch(trainer.schedule.index(0), torch.Generator())

    def passes() -> None:
        with autocast(trainer.device, trainer.dtype):
            total = sum(features.high.sum() for features in trainer.encode(batch))
        torch.autograd.grad(total, trainer.weights, allow_unused=True)

    whole, shared = seconds_per_step(trainer, 5), fastest(passes)
    gathered = sum(features.low.nbytes + features.high.nbytes for features in trainer.encode(batch))
    messages = 2 * sum(len(batch_norms(encoder)) + 1 for encoder in trainer.encoders)
    with tempfile.TemporaryDirectory() as scratch:
        keeper = checkpoints.Checkpoints(Path(scratch, "checkpoint"), trainer, {}, None)
        saving = fastest(lambda: keeper.save(History()))
    print(
        f"the model of {steps} steps: a step {1e3 * whole:.0f} ms, of which the encoders {1e3 * shared:.0f}; "
        f"gradients {sum(weight.nbytes for weight in trainer.weights) / 1e6:.1f} MB, features {gathered / 1e6:.1f} MB, "
        f"{messages} messages; a checkpoint {1e3 * saving:.0f} ms, {saving / checkpoints.LEAST_SECONDS:.2%} of the time"
    )


if __name__ == "__main__":
    print(machine())
    pixels = np.random.default_rng(0).integers(256, size=(4096, 3, 32, 32), dtype=np.uint8)
    for length in (500, 5000):
        measure(Images(range(len(pixels)), pixels), length)
