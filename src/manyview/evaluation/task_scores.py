"""Scores for measurements and for yes-or-no tasks. A missing label is left out, never taken for zero."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.stats import rankdata

from manyview.core.errors import InputError
from manyview.evaluation.linear import logistic_path, principal, ridge_path
from manyview.evaluation.splits import Split

Path = Callable[[np.ndarray, np.ndarray, np.ndarray], Iterator[np.ndarray]]
Metric = Callable[[np.ndarray, np.ndarray], float]
PATIENCE = 3  # weaker penalties are not tried once this many in a row have been no better


def regression_scores(embeddings: np.ndarray, targets: np.ndarray, splits: Iterable[Split]) -> dict[str, float]:
    """Ridge regression's RMSE, and that of always guessing the training mean."""
    rows = []
    for split in splits:
        usable = _usable(targets, split, fewest_values=1)
        validation, test = _probe(embeddings, usable, split, ridge_path, lambda *pair: -rmse(*pair))
        rows.append((-test, -validation, rmse(usable[split.test], np.nanmean(usable[split.train], axis=0))))
    return dict(zip(("rmse", "validation_rmse", "rmse_of_mean"), np.mean(rows, axis=0).tolist(), strict=True))


def flag_scores(embeddings: np.ndarray, flags: np.ndarray, splits: Iterable[Split]) -> dict[str, float]:
    """Logistic regression's ROC-AUC. Empty if no task has both classes in every part."""
    rows = []
    for split in splits:
        try:
            usable = _usable(flags, split, fewest_values=2)
        except InputError:
            continue
        rows.append(_probe(embeddings, usable, split, logistic_path, roc_auc)[::-1])
    return dict(zip(("roc_auc", "validation_roc_auc"), np.mean(rows, axis=0).tolist(), strict=True)) if rows else {}


def rmse(targets: np.ndarray, predictions: np.ndarray) -> float:
    """The mean over the tasks that have a label."""
    errors = np.ma.masked_invalid(targets - predictions)
    return float(((errors**2).mean(0) ** 0.5).mean())


def roc_auc(flags: np.ndarray, logits: np.ndarray) -> float:
    """The mean over the tasks that have both classes."""
    ranks = rankdata(np.where(np.isnan(flags), np.inf, logits), axis=0)
    positives, negatives = (flags == 1).sum(0), (flags == 0).sum(0)
    wins = ranks.sum(0, where=flags == 1) - positives * (positives + 1) / 2
    pairs = positives * negatives
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0]))


def _usable(targets: np.ndarray, split: Split, fewest_values: int) -> np.ndarray:
    """The tasks that can be trained. Some of them can be scored, too."""
    train, validation, test = (
        np.array([len(np.unique(task[~np.isnan(task)])) >= fewest_values for task in targets[rows].T]) for rows in split
    )
    if not ((train & validation).any() and (train & test).any()):
        raise InputError(
            "Too few samples have labels to train and score a probe. Give more, or for molecules pass --split random."
        )
    return targets[:, train]


def _probe(
    embeddings: np.ndarray, targets: np.ndarray, split: Split, path: Path, metric: Metric
) -> tuple[float, float]:
    """The metric on the validation and test rows, at the penalty that is best on the first."""
    train, rest = principal(embeddings[split.train], embeddings[np.concatenate([split.validation, split.test])])
    count, best, chosen, worse = len(split.validation), -np.inf, np.zeros(0), 0
    for predictions in path(train, targets[split.train], rest):
        if (score := metric(targets[split.validation], predictions[:count])) > best:
            best, chosen, worse = score, predictions[count:], 0
        elif (worse := worse + 1) == PATIENCE and path is logistic_path:
            break
    return best, metric(targets[split.test], chosen)
