"""The default for photos beside DINOv2-S's class token at 224 px, in accuracy and in time.

Each method runs in a process of its own, with an empty cache. Ours is fitted on 70% of a set's images without labels,
and then embeds them all; the peer embeds them all. The other 30% are scored, with labels from the 70%.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

MOST_IMAGES, LABEL_DRAWS = 700, 100
PHOTOS = ("flowers", "aerial", "steel")
SETS = (*PHOTOS, "CIFAR-10", "COIL20", "cells")
Embeddings = dict[str, np.ndarray]


def lay_out(data: Path, name: str, folder: Path) -> None:
    """Write a set as FOLDER/{train,test}/CLASS/FILE."""
    from images_other import blood_cells, grey

    if name in (*PHOTOS, "CIFAR-10"):
        items = sorted((data / ("images/cifar10/test" if name == "CIFAR-10" else f"photos/{name}")).glob("*/*"))
        labels = [file.parent.name for file in items]
    else:
        items, labels = grey(data, name) if name == "COIL20" else blood_cells(data)
    order = np.random.default_rng(0).permutation(len(items))[-MOST_IMAGES:]
    for place, number in enumerate(order):
        part = folder / ("train" if place < int(0.7 * len(order)) else "test") / str(labels[number])
        part.mkdir(parents=True, exist_ok=True)
        if isinstance(item := items[number], Path):
            shutil.copy(item, part / f"{number}{item.suffix}")
        else:
            Image.fromarray(item).save(part / f"{number}.png")


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*/*"), key=str)


def dinov2(folder: Path, out: Path) -> None:
    """What a user would write with timm, at the precision that is fastest here."""
    import timm
    import torch

    from manyview.core.hardware import autocast, choose_dtype

    files, cpu, outputs = files_in(folder), torch.device("cpu"), []
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config({"img_size": 224}, model=network))
    with torch.inference_mode(), autocast(cpu, choose_dtype("auto", cpu)), ThreadPoolExecutor(2) as pool:
        for start in range(0, len(files), 8):
            pictures = pool.map(lambda file: prepare(Image.open(file).convert("RGB")), files[start : start + 8])
            outputs.append(network(torch.stack(list(pictures))).float())
    np.save(out, torch.cat(outputs).numpy())


def ours(folder: Path, out: Path) -> None:
    import manyview

    np.save(out, manyview.fit(folder / "train", verbose=False).transform(folder))


def seconds(scratch: Path, *commands: list) -> float:
    """Run Python commands one after another, from an empty cache."""
    from common import timed

    os.environ["MANYVIEW_CACHE"] = tempfile.mkdtemp(dir=scratch)
    runs = (subprocess.run([sys.executable, *map(str, own)], check=True, capture_output=True) for own in commands)
    return timed(lambda: list(runs))[0]


def controls(folder: Path, from_scratch: bool) -> Embeddings:
    """Each view alone and, if asked for, CoCoNet from scratch. The default itself trains nothing."""
    import manyview

    model = manyview.fit(folder / "train", verbose=False)
    pooled, texture = (table.values for table in model.model_.read([folder]).tables.values())
    found = {"pooled output": pooled, "texture": (texture - texture.mean(0)) / texture.std(0)}
    if from_scratch:
        found["CoCoNet"] = manyview.CoCoNet(verbose=False).fit(folder / "train").transform(folder)
    return found


def scores(folder: Path) -> Callable[[np.ndarray], dict[str, float]]:
    from manyview.evaluation.scores import class_scores, few_label_accuracy
    from manyview.evaluation.splits import Split

    classes = np.unique([file.parent.name for file in files_in(folder)], return_inverse=True)[1]
    is_test = np.array([file.parent.parent.name == "test" for file in files_in(folder)])
    train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)

    def of(embedding: np.ndarray) -> dict[str, float]:
        found = class_scores([embedding.copy()], classes, [Split(train, train[:0], test)], np.arange(len(classes)))
        few = few_label_accuracy(*((embedding[rows], classes[rows]) for rows in (train, test)), draws=LABEL_DRAWS)
        others = {"kNN": found["knn_accuracy"], "linear": found["linear_accuracy"], "NMI": found["clustering_nmi"]}
        return {key: 100 * value for key, value in ({"five labels": few} | others).items()}

    return of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--command-line", action="store_true", help="also time `manyview fit` and `manyview embed`")
    parser.add_argument("--from-scratch", action="store_true", help="also train CoCoNet, which takes minutes")
    parser.add_argument("--job", choices=["dinov2", "ours"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        globals()[arguments.job](arguments.data, arguments.data.with_name(f"{arguments.job}.npy"))
        return
    from common import machine

    print(machine())
    rows = []
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as place:
            lay_out(arguments.data, name, folder := (scratch := Path(place)) / "images")
            times = {job: seconds(scratch, [__file__, folder, "--job", job]) for job in ("dinov2", "ours")}
            if arguments.command_line:
                fit = ["-m", "manyview", "fit", folder / "train", "--out", scratch / "run"]
                embed = ["-m", "manyview", "embed", scratch / "run", folder, "--out", scratch / "z.npz"]
                times["command line"] = seconds(scratch, fit, embed)
            shown = (f"{job} {own:.1f} s ({own / times['dinov2']:.2f})" for job, own in times.items())
            print(f"{name}, {len(files_in(folder))} images:", ", ".join(shown), flush=True)
            found = {job: np.load(scratch / f"{job}.npy") for job in ("dinov2", "ours")}
            found |= controls(folder, arguments.from_scratch)
            rows += [{"set": name, "method": method} | scores(folder)(own) for method, own in found.items()]
    table = pd.DataFrame(rows).melt(["set", "method"], var_name="score")
    table = table.pivot_table("value", ["score", "method"], "set", sort=False)
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main()
