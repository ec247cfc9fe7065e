"""How far to trust each view, and each of its axes, judged without labels by the other views."""

from dataclasses import dataclass
from typing import Self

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
LEAST_LIKENESS = 0.5  # relative to the best view, so that two similar views cannot silence a third


@dataclass
class Agreement:
    gains: list[np.ndarray]  # for each view's principal axes: 1 where they hold signal, and less beyond
    weights: np.ndarray  # a factor for each view's coordinates
    certainty: float  # from 0 if the views seem unrelated to 1 if some plainly agree

    @classmethod
    def measure(
        cls, coordinates: list[np.ndarray], present: np.ndarray, shares: np.ndarray, groups: np.ndarray
    ) -> Self:
        """Judge each view by the views of the other groups.

        Args:
            coordinates: Absent views must be zero: filled in, they would agree by construction.
            present: For each view, which samples have it.
            shares, groups: As in `Priors`.

        Returns:
            The views' agreement.
        """
        gains, weights = [np.ones(view.shape[1], np.float32) for view in coordinates], np.ones(len(coordinates))
        if len(kept := [view for view, share in enumerate(shares) if share]) < 2:
            return cls(gains, weights, 0.0)
        views = [torch.from_numpy(view[:SAMPLES]) for view in coordinates]

        def judged(view: int) -> tuple[Tensor, Tensor]:
            judges = [other for other in kept if groups[other] != groups[view]]
            rows = torch.from_numpy(present[view] & present[judges].any(0))[:SAMPLES]
            return views[view][rows], torch.cat([views[n][rows, :LEADING] * shares[n] ** 0.5 for n in judges], dim=1)

        certainty = 0.0
        for view in kept:
            gains[view], own_certainty = _axis_gains(*judged(view))
            certainty = max(certainty, own_certainty)
        if len(set(groups[kept])) > 2:  # of two, neither can outvote the other
            views = [view * torch.from_numpy(gain) for view, gain in zip(views, gains, strict=True)]
            likeness = np.array([_likeness(*judged(view)) for view in kept])
            weights[kept] = (likeness / likeness.max()).clip(LEAST_LIKENESS) ** (WEIGHT_POWER * certainty)
        return cls(gains, weights, certainty)


def follows_neighbours(view: np.ndarray, other: np.ndarray) -> bool:
    """Return whether samples that are neighbours in the `other` view are certainly alike in this one."""
    # A large constant column makes cosines follow distances. Without it, they would see only a single column's sign.
    lifted = np.pad(other[:, :LEADING], [(0, 0), (0, 1)], constant_values=2 * other[:, :LEADING].var(0).sum() ** 0.5)
    return _axis_gains(torch.from_numpy(view[:, :LEADING]), torch.from_numpy(lifted))[1] == 1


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
