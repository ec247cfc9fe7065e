"""What each verb is timed against: a peer where there is one, else bare reading and bare passes.

Each function imports only what it needs. `python floors.py VERB KIND FOLDER` runs one as a script would.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

STEPS = 100
SIZE = 64
FLOW_FIELDS = 32


def _picture(file: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    with Image.open(file) as image:
        image.draft(None, (SIZE, SIZE))
        return np.asarray(ImageOps.fit(image, (SIZE, SIZE), Image.Resampling.BILINEAR))


def _molecule(descriptors: list[str], smiles: str) -> tuple:
    from rdkit import Chem
    from rdkit.Chem import Descriptors, rdFingerprintGenerator

    molecule = Chem.MolFromSmiles(smiles)
    counts = rdFingerprintGenerator.GetMorganGenerator(radius=2).GetCountFingerprintAsNumPy(molecule)
    return counts.astype(np.uint8), [getattr(Descriptors, name)(molecule) for name in descriptors]


def _clip(file: Path) -> None:
    import av
    import cv2

    with av.open(str(file)) as container:
        frames = [
            frame.to_ndarray(width=SIZE, height=SIZE, format="gray", threads=1) for frame in container.decode(video=0)
        ]
    for first, second in zip(frames[:FLOW_FIELDS], frames[2:], strict=False):
        cv2.calcOpticalFlowFarneback(first, second, None, 0.5, 3, 7, 2, 5, 1.1, 0)


def read(kind: str, folder: Path) -> list:
    """On every core, but for tables, which pandas reads."""
    if kind == "tables":
        import pandas as pd

        return [pd.read_csv(file, index_col=0).to_numpy() for file in sorted(folder.glob("view*.csv"))]
    if kind == "video":
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return list(threads.map(_clip, folder.glob("files/*/*")))
    if kind == "images":
        job, items = _picture, list(folder.glob("files/*/*"))
    else:
        job = partial(_molecule, json.loads((folder / "run/run.json").read_text())["views"]["schema"]["descriptors"])
        items = [line.split(",")[0] for line in (folder / "molecules.csv").read_text().splitlines()[1:]]
    job(items[0])
    with ProcessPoolExecutor(mp_context=get_context("fork")) as forks:
        return list(forks.map(job, items, chunksize=32))


def _kit(folder: Path) -> dict:
    """The run's encoders and ready batches, which `speed.py` has put there."""
    import torch

    return torch.load(folder / "kit.pt", weights_only=False)


def forward(kind: str, folder: Path, samples: list) -> None:
    if kind == "tables":
        sum(view @ np.ones((view.shape[1], 32)) for view in samples)
        return
    import torch

    kit = _kit(folder)
    with torch.no_grad():
        for _ in range(round(len(samples) / kit["chunk"])):
            for encoder, view in kit["plain"]:
                encoder.embed(view)
            for matrix in kit["products"]:
                torch.ones(kit["chunk"], len(matrix)) @ matrix


def train(folder: Path, batch: str) -> None:
    import torch

    kit = _kit(folder)
    for _ in range(STEPS):
        with torch.autocast("cpu", enabled=kit["bfloat16"]):
            total = sum(encoder.train()(view).high.sum() for encoder, view in kit[batch])
        total.backward()


def probe(folder: Path, most: int | None = None) -> np.ndarray:
    """scikit-learn's classifiers and k-means, untuned, on as many folds as `evaluate` scores."""
    from sklearn.cluster import KMeans
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with np.load(folder / "scored.npz") as saved:
        embedding, labels = saved["embedding"][:most], saved["labels"][:most]
        folds = list(StratifiedKFold(shuffle=True, random_state=0).split(embedding, labels))[: saved["folds"]]
    for model in (make_pipeline(StandardScaler(), LogisticRegression()), KNeighborsClassifier(20, metric="cosine")):
        cross_val_score(model, embedding, labels, cv=folds)
    KMeans(len(set(labels)), n_init=4, random_state=0).fit(embedding[:20_000])
    return embedding


def fit(kind: str, folder: Path, samples: list) -> None:
    if kind != "tables":
        train(folder, "fit")
        return
    import peer_support  # noqa: F401

    # isort: split
    from cca_zoo.linear import MCCA

    MCCA(32, shrinkage=0.1).fit(samples)


def finetune(kind: str, folder: Path, samples: list) -> None:
    train(folder, "finetune")


def evaluate(kind: str, folder: Path, samples: list) -> None:
    forward(kind, folder, samples)
    probe(folder)


def compare(kind: str, folder: Path, samples: list, trains: bool = True, most: int | None = None) -> np.ndarray:
    """A model, the untrained model and PCA."""
    from sklearn.decomposition import PCA

    if trains:
        fit(kind, folder, samples)
    for _ in range(2):
        forward(kind, folder, samples)
        embedding = probe(folder, most)
    PCA(min(256, *embedding.shape), random_state=0).fit_transform(embedding[:10_000])
    return embedding


def report(kind: str, folder: Path, samples: list) -> None:
    from matplotlib.figure import Figure
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    points = PCA(20, random_state=0).fit_transform(compare(kind, folder, samples, False, 7500)[:1200])
    (figure := Figure()).add_subplot().scatter(*TSNE(perplexity=10, max_iter=500).fit_transform(points).T)
    figure.savefig(folder / "floor.svg")


def search(folder: Path) -> None:
    embedding = np.load(folder / "z.npz")["embeddings"]
    np.argsort(embedding @ embedding[0] / np.linalg.norm(embedding, axis=1))


def export(folder: Path) -> None:
    import torch

    class Joined(torch.nn.ModuleList):
        def forward(self, views: list) -> torch.Tensor:
            return torch.cat([encoder.embed(view) for encoder, view in zip(self, views, strict=True)], dim=1)

    encoders, views = zip(*_kit(folder)["plain"], strict=True)
    shapes = ([{0: torch.export.Dim("samples")}] * len(views),)
    torch.onnx.export(
        Joined(encoders), ([view[:2] for view in views],), folder / "floor.onnx", dynamic_shapes=shapes, verbose=False
    )


AFTER_READING = {job.__name__: job for job in (fit, finetune, evaluate, compare, report)} | dict.fromkeys(
    ("embed", "predict"), forward
)


def run(verb: str, kind: str, folder: Path) -> None:
    if verb in AFTER_READING:
        AFTER_READING[verb](kind, folder, read(kind, folder))
    else:
        {"search": search, "export": export}[verb](folder)


def is_peer(verb: str, kind: str) -> bool:
    """Else a floor. cca-zoo is the fastest peer on tables, and scikit-learn scores."""
    return verb in ("evaluate", "compare", "report") or (verb, kind) == ("fit", "tables")


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
