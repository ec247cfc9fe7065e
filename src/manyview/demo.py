"""Both methods on scikit-learn's handwritten digits, beside PCA and the untrained network."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE
from sklearn.model_selection import train_test_split

from manyview.estimators.baselines import PCA
from manyview.estimators.coconet import CoCoNet
from manyview.estimators.mfetch import MFETCH
from manyview.evaluation.probes import linear_probe
from manyview.evaluation.scores import few_label_accuracy
from manyview.runs.replacing import Output

HALVES = {"top": slice(32), "bottom": slice(32, 64)}
# Digits are grey and tiny, and a mirrored or partial one is another shape.
DIGITS = {"data.flip": False, "data.min_area": 0.6, "data.crop": 1.0, "training.batch_size": 128}
PICTURED = ("PCA", "MFETCH", "CoCoNet")


def run_demo(picture: Path, overwrite: bool = False) -> None:
    output = Output(picture, "demo", overwrite)
    digits = load_digits()
    table, images = digits.data, digits.images / 16
    train, test = train_test_split(np.arange(len(table)), test_size=0.3, stratify=digits.target, random_state=0)
    models = {
        "PCA": (PCA(views=HALVES), table),
        "MFETCH": (MFETCH(views=HALVES), table),
        "CoCoNet, untrained": (CoCoNet(views=["rgb", "l"], settings=DIGITS, epochs=0), images),
        "CoCoNet": (CoCoNet(views=["rgb", "l"], settings=DIGITS, epochs=25), images),
    }
    print(
        f"Fitting on {len(train):,} digits without labels, and scoring on {len(test)} others.",
        file=sys.stderr,
    )
    lines, embeddings = [f"{'Accuracy':<20}{'5 labels a class':>18}{'all labels':>12}"], {}
    for name, (model, data) in models.items():
        known = (model.fit_transform(data[train]), digits.target[train])
        embeddings[name] = model.transform(data[test])
        few = few_label_accuracy(known, (embeddings[name], digits.target[test]))
        linear = (linear_probe(*known, embeddings[name]) == digits.target[test]).mean()
        lines.append(f"{name:<20}{few:>18.1%}{linear:>12.1%}")
    with output.writing() as draft:
        _draw({name: embeddings[name] for name in PICTURED}, digits.target[test]).savefig(draft, dpi=110)
    print("\n".join(lines), f"\nSaved {picture}.", sep="\n")


def _draw(embeddings: dict[str, np.ndarray], labels: np.ndarray) -> Figure:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    figure.suptitle("Held-out digits: t-SNE of each embedding, coloured by labels that no model saw")
    for axes, (name, embedding) in zip(figure.subplots(1, len(embeddings)), embeddings.items(), strict=True):
        points = TSNE(metric="cosine", max_iter=400, random_state=0).fit_transform(embedding)
        dots = axes.scatter(*points.T, c=labels, cmap="tab10", s=12)
        axes.set(title=name, xticks=[], yticks=[])
    figure.legend(*dots.legend_elements(), loc="outside right center", title="digit", frameon=False)
    return figure
