"""Classifiers on a frozen embedding. Each takes classes numbered from 0 and predicts the test rows'."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from manyview.core.optimizers import AdamW

PENALTIES = torch.tensor([1e-1, 2e-2, 4e-3, 8e-4, 1e-4])
FEW_ROWS = 1000
BATCH = 512
EPOCHS = 12
FEWEST_STEPS = 300
SIMILARITIES_AT_ONCE = 2**24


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


def nearest(references: np.ndarray, queries: np.ndarray, count: int, metric: str = "cosine") -> tuple[Tensor, Tensor]:
    """The cosines, or with "l1" the distances, and positions of each query's `count` nearest references."""
    known = torch.from_numpy(references)
    if metric == "l1":
        parts = known.split(max(1, 2**18 // known.shape[1]))  # that stay in the cache
        rows = [torch.cat([(part - query).abs_().sum(1) for part in parts]) for query in torch.tensor(queries)]
        return torch.stack(rows).topk(count, largest=False)
    lengths = known.norm(dim=1).clamp_min(1e-30)
    chunks = torch.from_numpy(queries).split(max(1, SIMILARITIES_AT_ONCE // len(known)))
    found = [(normalize(chunk, eps=1e-30) @ known.T).div_(lengths).topk(count) for chunk in chunks]
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def knn_probe(train: np.ndarray, classes: np.ndarray, test: np.ndarray, neighbours: int = 20) -> np.ndarray:
    """The nearest training rows by cosine vote, each with weight exp(cosine / 0.07).

    No more vote than a typical class has rows, or small classes could never win.
    """
    sizes = np.bincount(classes)
    cosines, positions = nearest(train, test, min(neighbours, int(np.median(sizes[sizes > 0]))))
    votes = torch.zeros(len(test), len(sizes))
    return votes.scatter_add_(1, torch.from_numpy(classes)[positions], (cosines / 0.07).exp()).argmax(1).numpy()
