"""Which factors come back when the run's recipe is fitted again on other samples."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import linear_sum_assignment

from manyview.core.errors import InputError, InputWarning
from manyview.core.samples import Samples
from manyview.core.threads import ignoring
from manyview.runs.fitting import fit
from manyview.runs.model import Model

RESAMPLES = 10
STABLE_FROM = 0.8
FEWEST_SAMPLES = 16
MOST_SAMPLES = 10_000  # so that the cost stops growing; with more, the estimate errs towards "unstable"


def stability_of(model: Model, samples: Samples, factors: pd.DataFrame, resamples: int) -> pd.DataFrame:
    """Refit on random halves of the samples, each with another seed, and compare the factors with the run's.

    A half differs from the whole about as much as the whole does from a new study. A bootstrap sample would too, but
    its repeated rows would be each other's nearest neighbours.

    Returns:
        For each factor, `correlation`, `subspace` and `stable`, as `Explanation.stability` describes them.

    Raises:
        InputError: If the run cannot be refitted on these samples.
    """
    if model.has_learned_labels:
        raise InputError("The run has learned labels. Explain the run that it started from.")
    if samples.view_count() < len(model.inputs.names):
        raise InputError("The data lacks some of the run's views. Give all of them.")
    if len(factors) < FEWEST_SAMPLES:
        raise InputError(f"It needs at least {FEWEST_SAMPLES} samples.")
    # Aligning the views takes training, and changes no factor.
    recipe = model.recipe.changed({"data.align": False}) if getattr(model.recipe.data, "align", False) else model.recipe
    generator, found, failures = np.random.default_rng(0), [], []
    rows = np.sort(generator.permutation(len(factors))[:MOST_SAMPLES])
    samples, own = samples.take(rows), factors.to_numpy(float)[rows]
    for number in range(resamples):
        half = samples.take(np.sort(generator.permutation(len(rows))[: len(rows) // 2]))
        try:
            with ignoring(InputWarning):
                refitted = fit(half, recipe, (model.seed + 1 + number) % 2**32, str(model.encoders[0].device))
                found.append(agreement(own, refitted.embed(samples)))
        except InputError as error:  # a half may lack a rare view, or all variation in one
            failures.append(error)
    if len(failures) > len(found):
        raise InputError(f"{len(failures)} of {resamples} halves of the samples cannot be fitted: {failures[0]}")
    table = pd.DataFrame(np.mean(found, axis=0).T, factors.columns, ["correlation", "subspace"])
    return table.assign(stable=table.correlation >= STABLE_FROM)


def agreement(own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare two embeddings of the same samples, whatever the signs of their factors.

    Returns:
        For each of `own`'s factors: its absolute correlation with its partner when the factors are paired one to one,
        and the least canonical correlation between the two embeddings' factors up to its position.
    """
    own, other = (stats.zscore(part[:, np.ptp(part, axis=0) > 0].astype(float)) for part in (own, other))
    correlations, (paired, subspace) = np.abs(own.T @ other) / len(own), np.zeros((2, own.shape[1]))
    rows, columns = linear_sum_assignment(correlations, maximize=True)
    paired[rows] = correlations[rows, columns]
    cosines = np.linalg.qr(own)[0].T @ np.linalg.qr(other)[0]
    for count in range(1, min(cosines.shape) + 1):
        subspace[count - 1] = np.linalg.svd(cosines[:count, :count], compute_uv=False)[-1]
    return paired, subspace
