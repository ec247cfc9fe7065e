"""Embedding a folder against its floors, and training from a cold disk against training from memory."""

import argparse
import mmap
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

from common import machine, timed
from manyview import CoCoNet
from manyview.core.contracts import Job
from manyview.data.images.reading import Images
from manyview.runs.building import Setup
from manyview.runs.recipe import Recipe


def photos(folder: Path, count: int, size: tuple[int, int]) -> Path:
    folder.mkdir()
    Image.fromarray(load_sample_image("china.jpg")).resize(size).save(folder / "0.jpg", quality=90)
    for number in range(1, count):
        os.link(folder / "0.jpg", folder / f"{number}.jpg")
    return folder


def embedding(name: str, folder: Path) -> None:
    files = sorted(folder.rglob("*.jpg"))
    model = CoCoNet(epochs=0).fit(files[:64])
    size = model.model_.inputs.schema.size

    def decode(file: Path) -> None:
        with Image.open(file) as image:
            image.draft(None, (size, size))
            image.load()

    def forward() -> None:
        batch = max(8, 128 * 32 * 32 // size**2)
        inputs = [torch.randn(batch, shape[0], size, size) for shape in model.model_.inputs.shapes]
        with torch.no_grad():
            for _ in range(len(files) // batch):
                for encoder, view in zip(model.model_.encoders, inputs, strict=True):
                    encoder.embed(view)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        decoding = min(timed(lambda each=each: list(each(decode, files)))[0] for each in (map, pool.map))
    bare, whole = timed(forward)[0], timed(lambda: model.transform(folder))[0]
    ratio = whole / max(decoding, bare)
    print(f"{name}: decoding {decoding:.1f} s, forward {bare:.1f} s, transform {whole:.1f} s: {ratio:.2f}")


def streaming(scratch: Path, count: int = 100_000, steps: int = 40) -> None:
    with (scratch / "pixels").open("w+b") as file:
        pixels = np.memmap(file, np.uint8, "w+", shape=(count, 3, 64, 64))
        pixels.reshape(100, -1, 3, 64, 64)[:] = np.random.default_rng(0).integers(
            256, size=(count // 100, 3, 64, 64), dtype=np.uint8
        )
        pixels.flush()
        for name, stored in (("in memory", np.array(pixels)), ("from a cold disk", pixels)):
            trainer = Setup(Images(range(count), stored), Job(0, torch.device("cpu"))).trainer(Recipe.resolve("images"))
            pixels._mmap.madvise(mmap.MADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            durations = [timed(lambda n=n, trainer=trainer: trainer.step(n))[0] for n in range(steps)]
            print(f"a step on {count:,} images of 64 px, {name}: {1e3 * np.mean(durations[3:]):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="CIFAR-10's folders")
    folder = parser.parse_args().data
    print(machine())
    embedding("10,000 of 32 px", folder / "test")
    with tempfile.TemporaryDirectory() as scratch:
        embedding("4,000 of 500x375", photos(Path(scratch, "web"), 4000, (500, 375)))
        embedding("200 of 4032x3024", photos(Path(scratch, "phone"), 200, (4032, 3024)))
        streaming(Path(scratch))


if __name__ == "__main__":
    main()
