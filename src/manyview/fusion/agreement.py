"""How far to trust each view, and each of its axes, judged without labels by the other views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, starmap

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from manyview.core.neighbours import nearest

SAMPLES = 2048
LEADING = 32  # axes of each view by which neighbours are found
NEIGHBOURS = 5
CONFIRMED = 0.04  # an axis that correlates this much between neighbours keeps its full size
BENEFIT_OF_DOUBT = 1.5  # standard errors
CHANCE, CERTAIN = 3.0, 6.0  # standard errors between which agreement goes from unproven to proven
LEAST_GAIN = 0.35
WEIGHT_POWER = 0.75


@dataclass
class Agreement:
    gains: list[np.ndarray]  # for each view's principal axes: 1 where they hold signal, and less beyond
    weights: np.ndarray  # for each view
    certainty: float  # from 0 if the views seem unrelated to 1 if some plainly agree

    @classmethod
    def measure(cls, coordinates: list[np.ndarray], present: np.ndarray, sources: Sequence[str]) -> "Agreement":
        """Judge each view by the others.

        Args:
            coordinates: Absent views must be zero: filled in, they would agree by construction.
            present: For each view, which samples have it.
            sources: What each view was made from. Views of one source, such as a text's meaning and its words, agree
                by construction too. So they do not judge each other, and they share one view's weight.
        """
        sources = sources if len(set(sources)) > 1 else list(map(str, range(len(sources))))
        are_judges = np.not_equal.outer(np.array(sources, object), np.array(sources, object))
        views = [torch.from_numpy(view[:SAMPLES]) for view in coordinates]
        compared = [
            torch.from_numpy(has & present[own].any(0))[:SAMPLES] for has, own in zip(present, are_judges, strict=True)
        ]

        def pairs() -> Iterator[tuple[Tensor, Tensor]]:
            for view, rows, judges in zip(views, compared, are_judges, strict=True):
                yield view[rows], torch.cat([other[rows, :LEADING] for other in compress(views, judges)], dim=1)

        results = list(starmap(_axis_gains, pairs()))
        gains, certainty = [gain for gain, _ in results], max(certainty for _, certainty in results)
        weights = (~are_judges).sum(1) ** -0.5
        if len(set(sources)) > 2:  # of two, neither can outvote the other
            views = [view * torch.from_numpy(gain) for view, gain in zip(views, gains, strict=True)]
            likeness = list(starmap(_likeness, pairs()))
            weights *= (np.array(likeness) / max(likeness)) ** (WEIGHT_POWER * certainty)
        return cls(gains, weights, certainty)


def _neighbours_mean(values: Tensor, judges: Tensor) -> Tensor:
    """For each row, the mean of `values` over its nearest other rows in `judges`."""
    positions = nearest(judges.numpy(), judges.numpy(), NEIGHBOURS, own=np.arange(len(judges)))[1]
    return embedding_bag(torch.from_numpy(positions), values, mode="mean")


def _axis_gains(view: Tensor, others: Tensor) -> tuple[np.ndarray, float]:
    """Keep the axes along which neighbours in the other views are alike, as far as that is certain.

    This finds where a view's signal ends: after a few axes in noisy assays, after dozens in image features.
    """
    from scipy.optimize import isotonic_regression

    if len(view) <= NEIGHBOURS:
        return np.ones(view.shape[1], np.float32), 0.0
    view = view - view.mean(0)
    # Among centred samples, leaving oneself out gives a correlation of -1/n by chance.
    products = (view * _neighbours_mean(view, others)).sum(0)
    correlations = products / view.square().sum(0).clamp_min(1e-30) + 1 / len(view)
    # Signal fades along the axes, so a falling fit pools the evidence of those that are weak alone.
    fit = isotonic_regression(correlations.double().numpy(), increasing=False)
    error = np.sqrt(2 / (len(view) * NEIGHBOURS * np.repeat(fit.weights, np.diff(fit.blocks))))
    certainty = float(np.interp((fit.x / error).max(), [CHANCE, CERTAIN], [0, 1]))
    support = np.minimum.accumulate((fit.x + BENEFIT_OF_DOUBT * error) / CONFIRMED).clip(1e-9, 1)
    return (np.maximum(support / support[0], LEAST_GAIN) ** certainty).astype(np.float32), certainty


def _likeness(view: Tensor, others: Tensor) -> float:
    """The mean cosine, in the other views, between this view's neighbours."""
    if len(view) <= NEIGHBOURS:
        return 1e-3
    others = normalize(others)
    return max(1e-3, float((others * _neighbours_mean(others, view[:, :LEADING])).sum(1).mean()))
