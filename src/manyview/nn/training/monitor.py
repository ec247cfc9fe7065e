"""Signs of whether training is learning, and the faults that stop it."""

import math
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from manyview.core.algebra import effective_rank
from manyview.core.contracts import UNLABELLED, Step
from manyview.core.errors import InputError
from manyview.losses import sliced_wasserstein

COLLAPSED_SPREAD = 1e-3  # of the features between samples, relative to their size
GRACE_STEPS = 10


def vital_signs(values: dict[str, Tensor], step: Step, number: int, classes: Tensor | None) -> dict[str, float]:
    """The terms' values, the effective rank, the views' distance, and with `classes` the batch's kNN accuracy."""
    record = {name: float(value) for name, value in values.items()}
    if not math.isfinite(record["loss"]):
        terms = ", ".join(name for name, value in record.items() if not math.isfinite(value))
        raise InputError(
            f"Training diverged by step {number}: these are not finite: {terms}. "
            "Lower training.rate, or raise the terms' temperatures."
        )
    views = step.high
    if number > GRACE_STEPS and (views - views.mean(1, keepdim=True)).norm() < COLLAPSED_SPREAD * views.norm():
        raise InputError(
            f"The features collapsed by step {number}: every sample gets the same. Check that the samples differ, "
            "lower training.rate, or give a contrastive term more weight."
        )
    record["effective_rank"] = effective_rank(views.sum(0))
    record["view_distance"] = _view_distance(views) if len(views) > 1 else 0.0
    if classes is not None:
        record |= _knn_accuracy(views.transpose(0, 1).flatten(1), step.batch.index, classes)
    return record


def _view_distance(views: Tensor) -> float:
    """The sliced Wasserstein distance along the features' own axes, averaged over pairs of views."""
    return float(torch.stack([sliced_wasserstein(*pair) for pair in combinations(normalize(views, dim=-1), 2)]).mean())


def _knn_accuracy(features: Tensor, index: Tensor, classes: Tensor) -> dict[str, float]:
    """How often a labelled sample's nearest other one in the batch has its class."""
    labelled = classes[index] != UNLABELLED
    if labelled.sum() < 2:
        return {}
    index, unit = index[labelled], normalize(features[labelled])
    nearest = (unit @ unit.T).masked_fill_(index[:, None] == index, -2).argmax(1)
    return {"batch_knn": float((classes[index] == classes[index[nearest]]).float().mean())}
