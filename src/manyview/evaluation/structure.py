"""What can be said of an embedding without labels."""

from itertools import combinations

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA

from manyview.core.algebra import effective_rank
from manyview.core.neighbours import nearest

NEIGHBOURS = 10
COMPARED_SAMPLES = 2000


def reduced(embedding: np.ndarray, width: int) -> np.ndarray:
    """Centred, and on no more than its `width` leading axes."""
    if min(embedding.shape) <= width or not embedding.std(0).any():
        return embedding - embedding.mean(0)
    return PCA(width, svd_solver="randomized", iterated_power=2, random_state=0).fit_transform(embedding)


def agreement(views: dict[str, np.ndarray]) -> pd.DataFrame:
    """For each pair of views, the share of a sample's ten nearest neighbours that they have in common."""
    table = pd.DataFrame(np.nan, list(views), list(views))
    for first, second in combinations(views, 2):
        rows = np.flatnonzero(~np.isnan(views[first][:, 0] + views[second][:, 0]))
        rows = np.random.default_rng(0).permutation(rows)[:COMPARED_SAMPLES]
        if (count := min(NEIGHBOURS, len(rows) // 4)) > 0:
            lists = [_neighbours(views[name][rows], count) for name in (first, second)]
            table.loc[first, second] = table.loc[second, first] = (
                (lists[0][:, :, None] == lists[1][:, None]).any(2).mean()
            )
    return table


def least_agreement(views: dict[str, np.ndarray]) -> float:
    """Of the two views that agree least. Views such as RGB and lightness overlap, and agree whatever was learned."""
    return float(agreement(views).stack().min())


def _neighbours(embedding: np.ndarray, count: int) -> np.ndarray:
    centred = embedding - embedding.mean(0)
    return nearest(centred, centred, count, own=np.arange(len(centred)))[1]


def label_free_scores(embedding: np.ndarray, views: dict[str, np.ndarray]) -> dict[str, float]:
    shared = least_agreement(views)
    return {"effective_rank": effective_rank(torch.tensor(embedding[:: -(-len(embedding) // 1000)]))} | (
        {} if np.isnan(shared) else {"view_agreement": float(shared)}
    )


def own_shares(views: dict[str, np.ndarray]) -> pd.Series:
    """The share of each view's variance that ridge regression on the others misses, on held-out rows."""
    from sklearn.linear_model import RidgeCV

    shares = {}
    for name, view in views.items():
        others = np.hstack([other for key, other in views.items() if key != name])
        guess = (
            RidgeCV(np.logspace(-2, 3, 6)).fit(others[::2], view[::2]).predict(others[1::2]).reshape(view[1::2].shape)
        )
        shares[name] = min(1, np.square(guess - view[1::2]).sum() / (np.square(view[1::2]).sum() + 1e-30))
    return pd.Series(shares)
