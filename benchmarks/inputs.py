"""Inputs of any size that no setting was chosen on, in four classes. Each maker returns the command line's DATA."""

import os
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_images

CLASSES = 4
DISTINCT_FILES, DISTINCT_CLIPS = 6000, 240  # the rest are links to these
LINKS = ["C", "CC", "C(=O)N", "O", "N", "C(C)", "S(=O)(=O)", "C(=O)", "CN", "OC"]
RINGS = ["c1ccc(cc1)", "C1CCN(CC1)", "c1ccc(nc1)", "c1cc(sc1)", "C1CCC(CC1)", "c1cc(F)c(cc1)", "c1nc2ccccc2n1"]


def tables(folder: Path, rows: int, columns: tuple[int, ...] = (300, 200, 100)) -> list[Path]:
    generator, ids = np.random.default_rng(7), pd.Index([f"s{row}" for row in range(rows)], name="id")
    classes = generator.integers(CLASSES, size=rows)
    factors = 1.5 * np.eye(12)[classes] + generator.normal(size=(rows, 12))
    pd.Series(list("abcd")).iloc[classes].set_axis(ids).rename("label").to_csv(folder / "labels.csv")
    for view, width in enumerate(columns):
        values = factors @ generator.normal(size=(12, width)) + 4 * generator.normal(size=(rows, width))
        with (folder / f"view{view}.csv").open("w") as file:
            print("id", *(f"v{view}f{column}" for column in range(width)), sep=",", file=file)
            numbers = ",%.4f" * width + "\n"
            file.writelines(id_ + numbers % tuple(row.tolist()) for id_, row in zip(ids, values, strict=True))
    return [folder / f"view{view}.csv" for view in range(len(columns))]


def molecules(folder: Path, count: int) -> list[Path]:
    """Three rings and their links, about 28 atoms. The label is whether there is a sulfur atom."""
    generator = np.random.default_rng(7)
    smiles = ["".join(generator.choice(part) for part in (LINKS, RINGS) * 3) + "C" for _ in range(count)]
    labels = [int("s" in text.lower()) for text in smiles]
    pd.DataFrame({"smiles": smiles, "sulfur": labels}).to_csv(folder / "molecules.csv", index=False)
    return [folder / "molecules.csv"]


def _files(folder: Path, count: int, ending: str, distinct: int, write) -> list[Path]:
    """`write` gets a path, a photo to cut from, the class and a generator."""
    generator, photos = np.random.default_rng(7), list(map(Image.fromarray, load_sample_images().images))
    paths = [folder / "files" / "abcd"[number % CLASSES] / f"{number}{ending}" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < distinct:
            write(path, photos[number % 2], number % CLASSES, generator)
        else:
            os.link(paths[number % distinct], path)
    return [folder / "files"]


def images(folder: Path, count: int, size: tuple[int, int] = (500, 375)) -> list[Path]:
    def write(path: Path, photo: Image.Image, label: int, generator: np.random.Generator) -> None:
        left, top, width = generator.integers((0, 0, 120), (300, 170, 340))
        crop = photo.resize(size, Image.Resampling.BILINEAR, (left, top, left + width, top + 0.75 * width))
        crop.rotate(180 * (label > 1)).save(path, quality=90)

    return _files(folder, count, ".jpg", DISTINCT_FILES, write)


def clips(folder: Path, count: int) -> list[Path]:
    """Two seconds of 320x240, panning in one of four directions."""

    def write(path: Path, photo: Image.Image, label: int, generator: np.random.Generator) -> None:
        start, step = (
            generator.integers((80, 80), (230, 105)),
            1.5 * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)][label]),
        )
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", 25, {"preset": "veryfast"}, width=320, height=240)
            for left, top in (start + frame * step for frame in range(50)):
                container.mux(stream.encode(av.VideoFrame.from_image(photo.crop((left, top, left + 320, top + 240)))))
            container.mux(stream.encode())

    return _files(folder, count, ".mp4", DISTINCT_CLIPS, write)


MAKERS = {"tables": tables, "images": images, "molecules": molecules, "video": clips}
