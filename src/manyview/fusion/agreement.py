"""How far to trust each view, and each of its axes, judged without labels by the other views."""

from dataclasses import dataclass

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
    def measure(cls, coordinates: list[np.ndarray], present: np.ndarray) -> "Agreement":
        """Absent views must be zero: filled in, they would agree by construction."""
        views = [torch.from_numpy(view[:SAMPLES]) for view in coordinates]
        compared = [torch.from_numpy(has & (present.sum(0) > 1))[:SAMPLES] for has in present]
        results = [_axis_gains(*_and_others(views, number, rows)) for number, rows in enumerate(compared)]
        gains, certainty = [gain for gain, _ in results], max(certainty for _, certainty in results)
        weights = np.ones(len(views))
        if len(views) > 2:  # of two views, neither can outvote the other
            views = [view * torch.from_numpy(gain) for view, gain in zip(views, gains, strict=True)]
            likeness = [_likeness(*_and_others(views, number, rows)) for number, rows in enumerate(compared)]
            weights = (np.array(likeness) / max(likeness)) ** (WEIGHT_POWER * certainty)
        return cls(gains, weights, certainty)


def _and_others(views: list[Tensor], number: int, rows: Tensor) -> tuple[Tensor, Tensor]:
    others = [view[rows, :LEADING] for view in views[:number] + views[number + 1 :]]
    return views[number][rows], torch.cat(others, dim=1)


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
