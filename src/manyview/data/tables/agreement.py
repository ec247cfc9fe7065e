"""How far to trust each view, and each of its axes, judged without labels by the other views."""

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from torch import Tensor
from torch.nn.functional import normalize

SAMPLES = 2048
LEADING = 32  # axes of each view by which neighbours are found
NEIGHBOURS = 5
CONFIRMED = 0.04  # an axis that correlates this much between neighbours keeps its full size
BENEFIT_OF_DOUBT = 1.5  # standard errors
LEAST_GAIN = 0.35
WEIGHT_POWER = 0.75


def _neighbours_mean(values: Tensor, judges: Tensor) -> Tensor:
    """For each row, the mean of `values` over its nearest other rows in `judges`."""
    unit = normalize(judges)
    nearest = (unit @ unit.T).fill_diagonal_(-2).topk(min(NEIGHBOURS, len(unit) - 1)).indices
    return torch.nn.functional.embedding_bag(nearest, values, mode="mean")


def _others(views: list[Tensor], number: int) -> Tensor:
    return torch.cat([view[:, :LEADING] for view in views[:number] + views[number + 1 :]], dim=1)


def axis_gains(coordinates: list[np.ndarray]) -> list[np.ndarray]:
    """One for each principal axis along which neighbours in the other views are alike, and less for the rest.

    This finds where a view's signal ends: after a few axes in noisy assays, after dozens in image features.
    """
    views, gains = [torch.from_numpy(view[:SAMPLES]) for view in coordinates], []
    for number, view in enumerate(views):
        expected = _neighbours_mean(view, _others(views, number))
        # Among centred samples, leaving oneself out gives a correlation of -1/n by chance.
        correlations = (view * expected).sum(0) / view.square().sum(0).clamp_min(1e-30) + 1 / len(view)
        # Signal fades along the axes, so a falling fit pools the evidence of those that are weak alone.
        fit = isotonic_regression(correlations.double().numpy(), increasing=False)
        error = np.sqrt(2 / (len(view) * NEIGHBOURS * np.repeat(fit.weights, np.diff(fit.blocks))))
        support = ((fit.x + BENEFIT_OF_DOUBT * error) / CONFIRMED).clip(1e-9, 1)
        gains.append(np.maximum(support / support.max(), LEAST_GAIN).astype(np.float32))
    return gains


def view_weights(coordinates: list[np.ndarray]) -> np.ndarray:
    """How alike, in the other views, a view's neighbours are. Of two views, neither can outvote the other."""
    if len(coordinates) < 3:
        return np.ones(len(coordinates))
    views, agreement = [torch.from_numpy(view[:SAMPLES]) for view in coordinates], []
    for number, view in enumerate(views):
        others = normalize(_others(views, number))
        agreement.append(max(1e-3, float((others * _neighbours_mean(others, view[:, :LEADING])).sum(1).mean())))
    return (np.array(agreement) / max(agreement)) ** WEIGHT_POWER
