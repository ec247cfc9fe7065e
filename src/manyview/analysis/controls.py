"""What a model has to beat: itself untrained, and PCA on its plain views."""

from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch.nn.functional import adaptive_avg_pool2d

from manyview.core.contracts import Job
from manyview.core.randomness import shuffled
from manyview.core.samples import Samples
from manyview.data import kind_named
from manyview.runs.fitting import fit
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe

WIDEST = 256
FITTED_SAMPLES = 10_000
PLAIN_GRID = 16  # pictures are averaged down to this many cells a side


def untrained(samples: Samples, recipe: Recipe, seed: int = 0, device: str = "auto") -> Model:
    heads = {"data.align": False} if getattr(recipe.data, "align", False) else {}
    return fit(samples, recipe.changed({"training.epochs": 0} | heads), seed, device)


class Baseline:
    """PCA on the joined views, each centred and scaled as a whole."""

    comparable = False

    def __init__(self, samples: Samples, recipe: Recipe, width: int) -> None:
        kind, self.job = kind_named(recipe.kind), Job(0, torch.device("cpu"))
        self.settings = recipe.changed(kind.plain).data
        samples = samples.take(np.sort(shuffled(len(samples.ids), 0)[:FITTED_SAMPLES].numpy()))
        self.inputs = kind.inputs.fit(samples, self.settings, self.job)[0]
        parts = self.embed_views(samples)
        # A sum over a graph's nodes is crude, so it is used only if there is no other view.
        graphs = [name for name, shape in zip(self.inputs.names, self.inputs.shapes, strict=True) if len(shape) == 2]
        parts = {name: part for name, part in parts.items() if name not in graphs} or parts
        self.scales = {name: (part.var(0).sum() + 1e-12) ** -0.5 for name, part in parts.items()}
        joined = self._joined(parts)
        self.pca = PCA(min(width, WIDEST, *joined.shape), random_state=0).fit(joined)

    def embed_views(self, samples: Samples) -> dict[str, np.ndarray]:
        source, parts = self.inputs.source(samples, self.settings, self.job), dict[str, list[np.ndarray]]()
        for rows in source.chunks(torch.arange(len(source))):
            batch = source.plain(rows).inputs
            for view in dict.fromkeys(map(self.inputs.contents.index, self.inputs.contents)):
                values = _as_rows(batch[view]).unflatten(0, (len(rows), -1)).mean(1)
                parts.setdefault(self.inputs.names[view], []).append(values.numpy())
        return {name: np.vstack(batches) for name, batches in parts.items()}

    def embed(self, samples: Samples) -> np.ndarray:
        return self.pca.transform(self._joined(self.embed_views(samples)))

    def _joined(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        return np.hstack([parts[name] * scale for name, scale in self.scales.items()])


def _as_rows(view: Any) -> torch.Tensor:
    """Return a batch of graphs, pictures or rows as rows of numbers."""
    if not torch.is_tensor(view):
        return view.sum(view.nodes)
    return adaptive_avg_pool2d(view, PLAIN_GRID).flatten(1) if view.ndim == 4 else view
