"""Ridge and logistic regression for many tasks at once, where each may lack some labels.

Features are centred and scaled as a whole, so turning an embedding changes no score.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

# Of |w|^2 / 2 beside a summed loss, on features of total variance one.
PENALTIES = np.logspace(2, -3, 11)


def principal_axes(centred: np.ndarray) -> np.ndarray:
    """As columns, from float64 rows. Of wide data, those that the rows do not spread along are about zero."""
    if len(centred) >= centred.shape[1]:
        return np.linalg.eigh(centred.T @ centred)[1]
    energies, mixes = np.linalg.eigh(centred @ centred.T)
    return centred.T @ (mixes / np.sqrt(np.maximum(energies, 1e-12 * energies[-1] + 1e-60)))


def principal(train: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both on the principal axes of `train`, where the problems below are nearly diagonal."""
    mean = train.mean(0, dtype=float)
    centred = train - mean
    axes = principal_axes(centred) / (np.linalg.norm(centred) / len(train) ** 0.5 + 1e-30)
    return centred @ axes, (rest - mean) @ axes


def ridge_path(train: np.ndarray, targets: np.ndarray, rest: np.ndarray) -> Iterator[np.ndarray]:
    """The predictions (rest, tasks) for each of the `PENALTIES`."""
    predictions = np.empty((len(PENALTIES), len(rest), targets.shape[1]))
    patterns, pattern_of = np.unique(~np.isnan(targets), axis=1, return_inverse=True)
    for number, known in enumerate(patterns.T):
        tasks, mean = pattern_of.ravel() == number, train[known].mean(0)
        features, values = train[known] - mean, targets[known][:, tasks]
        energies, axes = np.linalg.eigh(features.T @ features)
        moments, turned = axes.T @ (features.T @ values), (rest - mean) @ axes
        for prediction, penalty in zip(predictions, PENALTIES, strict=True):
            prediction[:, tasks] = values.mean(0) + turned @ (moments / (energies + penalty)[:, None])
    return iter(predictions)


def logistic_path(train: np.ndarray, flags: np.ndarray, rest: np.ndarray) -> Iterator[np.ndarray]:
    """The logits (rest, tasks) for each of the `PENALTIES`, each solved from the last."""
    train, rest = (np.column_stack([part, np.ones(len(part))]).astype(np.float32) for part in (train, rest))
    known, signs = ~np.isnan(flags), np.nan_to_num(2 * flags - 1)
    energies, is_slope = np.square(train).sum(0)[:, None], np.arange(train.shape[1])[:, None] < train.shape[1] - 1
    weights = np.zeros((train.shape[1], flags.shape[1]))

    def loss(scaled: np.ndarray, units: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        current = scaled.reshape(units.shape) * units
        margins, slopes = signs * (train @ current.astype(np.float32)), current * is_slope
        value = np.logaddexp(0, -margins).sum(where=known) + penalty / 2 * np.square(slopes).sum()
        gradient = penalty * slopes - train.T @ (signs * expit(-margins)).astype(np.float32)
        return value, (gradient * units).ravel()

    for penalty in PENALTIES:
        # In units of each weight's curvature, L-BFGS needs few steps.
        chances = expit(train @ weights.astype(np.float32))
        units = (energies * (known * chances * (1 - chances)).mean(0).clip(1e-4) + penalty * is_slope) ** -0.5
        options = {"ftol": 1e-6, "maxiter": 100}
        found = minimize(loss, (weights / units).ravel(), (units, penalty), "L-BFGS-B", jac=True, options=options)
        weights = found.x.reshape(units.shape) * units
        yield rest @ weights
