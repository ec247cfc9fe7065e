"""The default for clips beside DINOv2 on four frames, each view alone, and CoCoNet from scratch; and their times."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

import manyview
from common import isolated, machine, spread, timed
from manyview.evaluation.probes import knn_probe, linear_probe

PAN_FRAMES, PAN_SIDE, PANS_PER_CLASS = 40, 224, 30
FIGURES = {
    "default": {},
    "scene kept": {"settings": {"scene": "keep"}},
    "DINOv2 on four frames": {"method": "backbone"},
    "CoCoNet, untrained": {"method": "coconet", "settings": {"epochs": 0}},
    "CoCoNet": {"method": "coconet"},
}


def make_pans(photos: Path, folder: Path) -> None:
    """Write clips that pan over photos in random directions, so that only appearance tells their classes apart."""
    generator = np.random.default_rng(0)
    for file in (file for own in sorted(photos.iterdir()) for file in sorted(own.iterdir())[:PANS_PER_CLASS]):
        photo, clip = Image.open(file).convert("RGB"), folder / file.parent.name / f"{file.stem}.mp4"
        side = 0.8 * min(photo.size)
        clip.parent.mkdir(parents=True, exist_ok=True)
        with av.open(clip, "w") as container:
            stream = container.add_stream("libx264", 25, {"preset": "veryfast"}, width=PAN_SIDE, height=PAN_SIDE)
            for left, top in np.linspace(*generator.random((2, 2)) * np.subtract(photo.size, side), PAN_FRAMES):
                frame = photo.resize((PAN_SIDE, PAN_SIDE), box=(left, top, left + side, top + side))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame), format="rgb24")))
            container.mux(stream.encode(None))


def for_testing(files: np.ndarray, labels: np.ndarray, name: str, seed: int) -> np.ndarray:
    """ARID's own test part, or else a third of each class. Weizmann's mirror images stay on one side."""
    if name == "arid":
        return np.array([file.parts[-3] == "test" for file in files])
    groups = np.array([int(file.stem) // 2 for file in files] if name == "weizmann" else range(len(files)))
    by_class = [np.random.default_rng(seed).permutation(np.unique(groups[labels == label])) for label in set(labels)]
    return np.isin(groups, np.concatenate([own[: len(own) // 3] for own in by_class]))


def embeddings(files: np.ndarray, test: np.ndarray, title: str, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """The embedding, fitted on the training clips; and each matrix of the default, which may have removed the scene."""
    model = manyview.fit(list(files[~test]), random_state=seed, verbose=False, **FIGURES[title])
    yield title, model.transform(list(files))
    if title == "default":
        first, *_ = tables = model.model_.read(list(files)).tables
        for name, table in tables.items():
            yield (
                f"{name.removeprefix(first).strip() or 'appearance'} alone",
                table.values - table.values[~test].mean(0),
            )


def quality(folder: Path, titles: list[str], seeds: int) -> None:
    files = np.array(sorted(folder.rglob("*.mp4")))
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    for title in titles:
        scores: dict[str, list[list[float]]] = {}
        for seed in range(seeds):
            test = for_testing(files, labels, folder.name, seed)
            for name, values in embeddings(files, test, title, seed):
                guesses = (probe(values[~test], labels[~test], values[test]) for probe in (linear_probe, knn_probe))
                scores.setdefault(name, []).append([100 * np.mean(guess == labels[test]) for guess in guesses])
        for name, own in scores.items():
            print("  {:<24}linear {:<14}kNN {}".format(name, *map(spread, zip(*own, strict=True))), flush=True)


def cold_seconds(folder: Path, title: str) -> float:
    """The time to load the backbone, decode, fit and embed, from an empty cache."""
    with tempfile.TemporaryDirectory() as os.environ["MANYVIEW_CACHE"]:
        return timed(lambda: manyview.fit(folder, verbose=False, **FIGURES[title]).transform(folder))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with video/weizmann, video/arid and photos/flowers")
    parser.add_argument("--sets", nargs="+", default=["weizmann", "arid", "pans"])
    parser.add_argument("--methods", nargs="+", default=list(FIGURES), choices=FIGURES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--speed", action="store_true", help="time the default and DINOv2, and score nothing")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets:
            folder = Path(scratch, name) if name == "pans" else arguments.data / "video" / name
            if name == "pans":
                make_pans(arguments.data / "photos/flowers", folder)
            print(name, flush=True)
            if arguments.speed:
                own, peer = (isolated(cold_seconds, folder, title) for title in ("default", "DINOv2 on four frames"))
                print(f"  default {own:.1f} s, DINOv2 on four frames {peer:.1f} s, ratio {own / peer:.2f}")
            else:
                quality(folder, arguments.methods, arguments.seeds)


if __name__ == "__main__":
    main()
