"""Softmax regression at several L2 penalties at once."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from manyview.core.optimizers import AdamW
from manyview.evaluation.linear import principal_axes

WHOLE_STEPS = 100
BATCH = 512
EPOCHS = 12
FEWEST_STEPS = 300


@dataclass
class Problem:
    features: np.ndarray
    classes: np.ndarray
    rows: np.ndarray  # to train on, in random order
    by_column: bool  # whether each column is standardised, or all of them as a whole
    penalties: tuple[float, ...]  # of |w|^2 / 2 beside the mean loss
    generator: torch.Generator

    def __post_init__(self) -> None:
        sample = self.features[self.rows[:4096]]
        self.mean, variances = sample.mean(0), sample.var(0)
        spreads = np.sqrt(variances if self.by_column else np.full_like(variances, variances.mean()))
        self.scales = 1 / (spreads + 0.01 * spreads.mean() + 1e-12)
        self.names = np.arange(self.classes.max() + 1)[:, None]


class Classifiers(NamedTuple):
    """One for each penalty."""

    mean: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """(penalties, classes, rows)."""
        return _times(self.weights, (rows - self.mean).T) + self.bias


def in_one_batch(problem: Problem) -> Classifiers:
    """Nesterov's method on the principal axes, where half the variances bound the curvature (Böhning, 1992)."""
    train = (problem.features[problem.rows] - problem.mean) * problem.scales
    axes = principal_axes(train.astype(float)).astype(np.float32)
    train = np.vstack([axes.T @ train.T, np.ones(len(train))], dtype=np.float32)
    penalties = np.multiply.outer(problem.penalties, np.arange(len(train)) < len(train) - 1)[:, None].astype(np.float32)
    rates = 1 / (np.square(train).mean(1) / 2 + penalties)
    truth, means = problem.classes[problem.rows] == problem.names, train.T / train.shape[1]
    weights = ahead = np.zeros((len(penalties), len(truth), len(train)), np.float32)
    for step in range(WHOLE_STEPS):
        gradient = _times(softmax(_times(ahead, train), axis=1) - truth, means) + penalties * ahead
        before, weights = weights, ahead - rates * gradient
        ahead = weights + step / (step + 3) * (weights - before)
    return Classifiers(problem.mean, _times(weights[..., :-1], axes.T) * problem.scales, weights[..., -1:])


def by_minibatches(problem: Problem) -> Classifiers:
    """Adam. The scaling is folded into the weights and the gradient is written out, so `features` is never copied."""
    features, rows, mean, scales = map(torch.from_numpy, (problem.features, problem.rows, problem.mean, problem.scales))
    classes, names, penalties = map(torch.tensor, (problem.classes, problem.names, problem.penalties))
    weights, bias = (torch.zeros(len(penalties), len(names), width) for width in (len(mean), 1))
    # A step moves each weight by about the rate, and so a logit by more the wider the embedding.
    optimizer = AdamW([weights, bias], min(0.1, 0.25 / math.sqrt(len(mean))))
    steps = max(FEWEST_STEPS, EPOCHS * len(rows) // BATCH)
    epochs = (rows[torch.randperm(len(rows), generator=problem.generator)].split(BATCH) for _ in range(steps))
    for step, batch in zip(range(steps), chain.from_iterable(epochs), strict=False):
        centred = features.index_select(0, batch).sub_(mean)
        logits = _times(weights * scales, centred.T).add_(bias)
        errors = logits.softmax(1).sub_((classes[batch] == names).float()).div_(BATCH)
        weights.grad = (errors @ centred).mul_(scales).addcmul_(weights, penalties[:, None, None])
        bias.grad = errors.sum(2, keepdim=True)
        optimizer.step(1 - step / steps)
    return Classifiers(problem.mean, (weights * scales).numpy(), bias.numpy())


def _times[Array: (np.ndarray, Tensor)](stack: Array, matrix: Array) -> Array:
    """As one product, and not one for each penalty."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:2], -1)
