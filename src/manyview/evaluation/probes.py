"""Classifiers on a frozen embedding. Each takes classes numbered from 0 and predicts the test rows'."""

from itertools import product

import numpy as np
import torch
from scipy.special import log_softmax

from manyview.core.neighbours import nearest
from manyview.evaluation.softmax import BATCH, Problem, by_minibatches, in_one_batch
from manyview.evaluation.splits import holding_out

PENALTIES = (1e-1, 2e-2, 4e-3, 8e-4, 1e-4)
FEW_ROWS = 1000


def linear_probe(
    train: np.ndarray, classes: np.ndarray, test: np.ndarray, seed: int = 0, groups: np.ndarray | None = None
) -> np.ndarray:
    """Softmax regression on scaled features.

    The L2 penalty and the scaling are chosen on a fifth of `train`, in which rows of the same `groups` stay together.
    """
    generator, is_few, rows = torch.Generator().manual_seed(seed), len(train) < FEW_ROWS, np.arange(len(train))
    rest, held_out, _ = holding_out(rows, rows[:0], rows if groups is None else groups, seed)
    order = np.concatenate([held_out, rest])
    if not len(rest):
        return np.full(len(test), classes[0])
    solve = in_one_batch if is_few else by_minibatches
    # From few rows, standardising each column blows up the weak axes of an embedding such as PCA's.
    scalings = (True, False) if is_few else (True,)
    trials = [solve(Problem(train, classes, rest, by_column, PENALTIES, generator)) for by_column in scalings]

    def likelihoods(rows: np.ndarray) -> np.ndarray:
        logits = np.concatenate([trial.logits(train[rows]) for trial in trials])
        return log_softmax(logits, axis=1)[:, classes[rows], np.arange(len(rows))].sum(1)

    by_column, penalty = list(product(scalings, PENALTIES))[np.argmax(sum(map(likelihoods, _batches(held_out))))]
    final = solve(Problem(train, classes, order, by_column, (penalty,), generator))
    return np.concatenate([final.logits(rows)[0].argmax(0) for rows in _batches(test)])


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(BATCH, len(rows), BATCH))


def knn_probe(train: np.ndarray, classes: np.ndarray, test: np.ndarray, neighbours: int = 20) -> np.ndarray:
    """The nearest training rows by cosine vote, each with weight exp(cosine / 0.07).

    No more vote than a typical class has rows, or small classes could never win.
    """
    sizes = np.bincount(classes)
    distances, positions = nearest(train, test, min(neighbours, int(np.median(sizes[sizes > 0]))))
    votes = np.zeros((len(test), len(sizes)))
    np.add.at(votes, (np.arange(len(test))[:, None], classes[positions]), np.exp(-distances / 0.07))
    return votes.argmax(1)
