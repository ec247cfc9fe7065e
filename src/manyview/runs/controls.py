"""What a model has to beat: itself untrained, and PCA on its plain views."""

from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch.nn.functional import adaptive_avg_pool2d

from manyview.core.contracts import Job, shuffled
from manyview.core.graphs import GraphBatch
from manyview.core.samples import Samples
from manyview.data import kind_module
from manyview.runs.fitting import fit
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe

WIDEST = 256
GRID = 16  # pictures are averaged down to this many cells a side
FITTED_SAMPLES = 10_000


def untrained(samples: Samples, recipe: Recipe, seed: int = 0, device: str = "auto") -> Model:
    return fit(samples, recipe.changed({"training.epochs": 0}), seed, device)


class Baseline:
    """PCA on the joined views, each centred and scaled as a whole. A graph counts only where there is no other view."""

    comparable = False

    def __init__(self, samples: Samples, recipe: Recipe, width: int) -> None:
        kind, self.job = kind_module(recipe.kind), Job(0, torch.device("cpu"))
        self.settings = recipe.changed(getattr(kind, "PLAIN", {})).data
        samples = samples.take(np.sort(shuffled(len(samples.ids), 0)[:FITTED_SAMPLES].numpy()))
        self.views = kind.VIEWS.fit(samples, self.settings, self.job)[0]
        parts = self.embed_views(samples)
        self.scales = {name: (part.var(0).sum() + 1e-12) ** -0.5 for name, part in parts.items()}
        joined = self._joined(parts)
        self.pca = PCA(min(width, WIDEST, *joined.shape), random_state=0).fit(joined)

    def embed_views(self, samples: Samples) -> dict[str, np.ndarray]:
        source = self.views.source(samples, self.settings, self.job)
        used = {name.rstrip("'"): view for view, name in enumerate(self.views.names)}
        used = {name: view for name, view in used.items() if len(self.views.shapes[view]) != 2} or dict(
            [*used.items()][:1]
        )
        batches = ((rows, source.plain(rows).inputs) for rows in source.chunks(torch.arange(len(source))))
        parts = [[_flat(inputs[view], len(rows)) for view in used.values()] for rows, inputs in batches]
        return dict(zip(used, map(np.vstack, zip(*parts, strict=True)), strict=True))

    def embed(self, samples: Samples) -> np.ndarray:
        return self.pca.transform(self._joined(self.embed_views(samples)))

    def _joined(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        return np.hstack([part * self.scales[name] for name, part in parts.items()])


def _flat(view: Any, samples: int) -> np.ndarray:
    if isinstance(view, GraphBatch):
        view = view.sum(view.nodes)
    elif view.ndim > 2:
        view = adaptive_avg_pool2d(view, GRID).flatten(1)
    return view.unflatten(0, (samples, -1)).mean(1).numpy()
