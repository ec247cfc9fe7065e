"""A mixed `fit` from an empty cache and from a full one, beside the bare decoding and forward passes of its backbones.

Each is a process of its own, timed from start to exit, and also from the end of its imports as a Python user has it.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import torch

from common import isolated, machine, timed

VIEWS = {"photo": ["Image"], "title": ["ProductTitle"], "tags": ["Gender", "Colour", "Usage"]}


def bare(file: Path) -> float:
    """What a user would write with timm and sentence-transformers, at the same precision."""
    import timm
    from PIL import Image
    from sentence_transformers import SentenceTransformer

    from manyview.core.hardware import autocast, choose_dtype

    def job() -> None:
        frame, cpu = pd.read_csv(file), torch.device("cpu")
        network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224)
        prepare = timm.data.create_transform(**timm.data.resolve_data_config({"img_size": 224}, model=network))
        with torch.no_grad(), autocast(cpu, choose_dtype("auto", cpu)), ThreadPoolExecutor(2) as pool:
            for start in range(0, len(frame), 32):
                pictures = pool.map(lambda path: prepare(Image.open(path).convert("RGB")), frame.Image[start:][:32])
                network.eval()(torch.stack(list(pictures)))
        SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(frame.ProductTitle.tolist())

    return timed(job)[0]


def ours(file: Path, is_first: bool) -> float:
    import manyview

    if is_first:  # which manyview would import as it goes
        import sentence_transformers  # noqa: F401
        import timm  # noqa: F401

    fit = manyview.fit
    return timed(lambda: fit(file, views=VIEWS, device="cpu", verbose=False))[0]


def seconds(job: Callable[..., float], *arguments: object) -> pd.Series:
    whole, inner = timed(lambda: isolated(job, *arguments))
    return pd.Series({"from start to exit": whole, "after imports": inner})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mixed/")
    parser.add_argument("--sizes", nargs="*", type=int, default=[300, 3000])
    arguments = parser.parse_args()
    print(machine())
    source = arguments.data.absolute() / "mixed/fashion/products.csv"
    frame = pd.read_csv(source).sample(frac=1, random_state=0)
    frame["Image"] = [source.parent / path for path in frame.Image]
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MANYVIEW_CACHE"], file = folder, Path(folder, "products.csv")
            frame[:size].to_csv(file, index=False)
            times = {
                "bare": seconds(bare, file),
                "first": seconds(ours, file, True),
                "second": seconds(ours, file, False),
            }
        table = pd.DataFrame(times).assign(
            over_bare=lambda t: t["first"] / t.bare, share=lambda t: t.second / t["first"]
        )
        print(f"{len(frame[:size]):,} products\n{table.round(2)}", flush=True)


if __name__ == "__main__":
    main()
