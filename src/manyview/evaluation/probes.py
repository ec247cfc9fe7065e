"""Classifiers on a frozen embedding. Each takes classes numbered from 0 and predicts the test rows'."""

import math
from itertools import chain, product, repeat

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from manyview.core.neighbours import nearest
from manyview.core.optimizers import AdamW

PENALTIES = (1e-1, 2e-2, 4e-3, 8e-4, 1e-4)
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
    # From few rows, standardising each column blows up the weak axes of an embedding such as PCA's.
    choices = list(product((True, False) if len(train) < FEW_ROWS else (True,), PENALTIES))
    trial = _Softmax(features, targets, rest, choices, generator)
    losses = torch.stack([trial.loss(features[rows], targets[rows]) for rows in held_out.split(BATCH)]).sum(0)
    final = _Softmax(features, targets, order, [choices[losses.argmin()]], generator)
    return torch.cat(
        [final.logits(rows - final.mean)[0].argmax(0) for rows in torch.from_numpy(test).split(BATCH)]
    ).numpy()


class _Softmax:
    """One classifier for each choice of scaling and penalty, trained together by minibatches.

    The scaling is folded into the weights and the gradient is written out, so the features are never copied.
    """

    def __init__(
        self,
        features: Tensor,
        targets: Tensor,
        rows: Tensor,
        choices: list[tuple[bool, float]],
        generator: torch.Generator,
    ) -> None:
        sample = features[rows[:4096]]
        self.mean = sample.mean(0)
        own = (sample - self.mean).square().mean(0).sqrt()
        spreads = torch.stack(
            [own if by_column else own.square().mean().sqrt().expand_as(own) for by_column, _ in choices]
        )
        self.scales = 1 / (spreads + 0.01 * spreads.mean(1, keepdim=True) + 1e-12)[:, None]
        penalties, classes = torch.tensor([penalty for _, penalty in choices])[:, None, None], int(targets.max()) + 1
        self.weights, self.bias = (torch.zeros(len(choices), classes, width) for width in (len(own), 1))
        # A step moves each weight by about the rate, and so a logit by more the wider the embedding.
        optimizer = AdamW([self.weights, self.bias], min(0.1, 0.25 / math.sqrt(len(own))))
        steps = max(FEWEST_STEPS, EPOCHS * len(rows) // BATCH)

        def taken(batch: Tensor) -> tuple[Tensor, Tensor]:
            return features.index_select(0, batch).sub_(self.mean), (
                targets[batch] == torch.arange(classes)[:, None]
            ).float()

        epochs = (rows[torch.randperm(len(rows), generator=generator)].split(BATCH) for _ in range(steps))
        batches = repeat(taken(rows)) if len(rows) <= BATCH else map(taken, chain.from_iterable(epochs))
        for step, (centred, truth) in zip(range(steps), batches, strict=False):
            errors = self.logits(centred).softmax(1).sub_(truth).div_(min(BATCH, len(rows)))
            self.weights.grad = (errors @ centred).mul_(self.scales).addcmul_(self.weights, penalties)
            self.bias.grad = errors.sum(2, keepdim=True)
            optimizer.step(1 - step / steps)

    def logits(self, centred: Tensor) -> Tensor:
        """(choices, classes, n)."""
        return ((self.weights * self.scales).flatten(0, 1) @ centred.T).view(*self.bias.shape[:2], -1).add_(self.bias)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Summed over the rows, for each choice."""
        logits = self.logits(features - self.mean)
        return cross_entropy(logits, targets.expand(len(logits), -1), reduction="none").sum(1)


def knn_probe(train: np.ndarray, classes: np.ndarray, test: np.ndarray, neighbours: int = 20) -> np.ndarray:
    """The nearest training rows by cosine vote, each with weight exp(cosine / 0.07).

    No more vote than a typical class has rows, or small classes could never win.
    """
    sizes = np.bincount(classes)
    distances, positions = nearest(train, test, min(neighbours, int(np.median(sizes[sizes > 0]))))
    votes = np.zeros((len(test), len(sizes)))
    np.add.at(votes, (np.arange(len(test))[:, None], classes[positions]), np.exp(-distances / 0.07))
    return votes.argmax(1)
