"""Classifiers on a frozen embedding. Each takes classes numbered from 0 and predicts the test rows'."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from manyview.core.neighbours import nearest
from manyview.core.optimizers import AdamW

PENALTIES = torch.tensor([1e-1, 2e-2, 4e-3, 8e-4, 1e-4])
FEW_ROWS = 1000
BATCH = 512
EPOCHS = 12
FEWEST_STEPS = 300


def linear_probe(train: np.ndarray, classes: np.ndarray, test: np.ndarray, seed: int = 0) -> np.ndarray:
    """Softmax regression on scaled features. The L2 penalty and the scaling are chosen on a fifth of `train`."""
    features, targets = torch.from_numpy(train), torch.from_numpy(classes)
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(train), generator=generator)
    held_out, rest = order.tensor_split([max(1, len(train) // 5)])
    losses = []
    # From few rows, standardising each column blows up the weak axes of an embedding such as PCA's.
    for by_column in (True, False) if len(train) < FEW_ROWS else (True,):
        trial = _Softmax(features, targets, rest, PENALTIES, generator, by_column)
        losses.append(torch.stack([trial.loss(features[rows], targets[rows]) for rows in held_out.split(BATCH)]).sum(0))
    scaling, penalty = divmod(int(torch.cat(losses).argmin()), len(PENALTIES))
    final = _Softmax(features, targets, order, PENALTIES[penalty, None], generator, by_column=not scaling)
    return torch.cat([final.logits(rows).argmax(1)[:, 0] for rows in torch.from_numpy(test).split(BATCH)]).numpy()


class _Softmax:
    """One classifier for each penalty, trained together by minibatches, so the features are never copied."""

    def __init__(
        self,
        features: Tensor,
        targets: Tensor,
        rows: Tensor,
        penalties: Tensor,
        generator: torch.Generator,
        by_column: bool,
    ) -> None:
        sample = features[rows[:4096]]
        spread, self.mean = torch.std_mean(sample, dim=0, correction=0)
        spread = spread if by_column else spread.square().mean().sqrt()
        self.scale = 1 / (spread + 0.01 * spread.mean() + 1e-12)
        self.weights = torch.zeros(features.shape[1], int(targets.max()) + 1, len(penalties))
        self.bias = torch.zeros(self.weights.shape[1:])
        optimizer = AdamW([self.weights.requires_grad_(), self.bias.requires_grad_()], self._rate())
        steps = max(FEWEST_STEPS, EPOCHS * len(rows) // BATCH)
        batches: list[Tensor] = []
        for step in range(steps):
            batches = batches or list(rows[torch.randperm(len(rows), generator=generator)].split(BATCH))
            batch = batches.pop()
            penalty = penalties @ self.weights.square().sum((0, 1)) / 2
            (self.loss(features[batch], targets[batch]).sum() / min(BATCH, len(rows)) + penalty).backward()
            optimizer.step(1 - step / steps)
        self.weights, self.bias = self.weights.detach(), self.bias.detach()

    def _rate(self) -> float:
        """A step moves each weight by about the rate, and so a logit by more the wider the embedding."""
        return min(0.1, 0.25 / math.sqrt(len(self.weights)))

    def logits(self, features: Tensor) -> Tensor:
        """(n, classes, penalties)."""
        standardised = (features - self.mean).mul_(self.scale)
        return (standardised @ self.weights.flatten(1)).unflatten(1, self.bias.shape) + self.bias

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Summed over the rows, for each penalty."""
        repeated = targets[:, None].expand(-1, self.bias.shape[1])
        return cross_entropy(self.logits(features), repeated, reduction="none").sum(0)


def knn_probe(train: np.ndarray, classes: np.ndarray, test: np.ndarray, neighbours: int = 20) -> np.ndarray:
    """The nearest training rows by cosine vote, each with weight exp(cosine / 0.07).

    No more vote than a typical class has rows, or small classes could never win.
    """
    sizes = np.bincount(classes)
    distances, positions = nearest(train, test, min(neighbours, int(np.median(sizes[sizes > 0]))))
    votes = np.zeros((len(test), len(sizes)))
    np.add.at(votes, (np.arange(len(test))[:, None], classes[positions]), np.exp(-distances / 0.07))
    return votes.argmax(1)
