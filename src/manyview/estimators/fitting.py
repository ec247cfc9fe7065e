"""`manyview.fit`: what the command line's `fit` does, for any data."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from manyview.estimators.base import view_settings
from manyview.estimators.loading import estimator_of
from manyview.estimators.trained import TrainedEstimator
from manyview.runs.fitting import NOT_CONVERGED
from manyview.runs.from_data import fit_data


def fit(
    data: Any,
    *,
    method: str | None = None,
    views: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    align: bool = False,
    batch: str | None = None,
    recipe: Any = None,
    settings: Mapping[str, Any] | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    random_state: int = 0,
    device: str = "auto",
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    callback: Callable[[dict[str, float]], Any] | None = None,
) -> TrainedEstimator:
    """Learn an embedding without labels, by the method that suits the data.

    Args:
        data: Tables, images, molecules or clips, as files or in memory: whatever `MFETCH` or `CoCoNet` takes.
        method: The name of a shipped recipe. By default, photos and clips are described by a pretrained backbone,
            and fused by "mfetch" as tables are. Molecules take "kernel". "coconet" trains encoders from scratch.
        views: {name: columns} to cut one table into views, or a list of the names of the views to use.
        align, batch: As in `MFETCH`.
        recipe, settings, epochs, minutes, random_state, device, verbose, callback: As in `CoCoNet`.
        out, resume, overwrite: As in `CoCoNet.fit`.

    Returns:
        The fitted estimator, as `load` would return it from the run folder.

    Raises:
        InputError: If the data, the settings or the folder cannot be used.

    Example:
        >>> import numpy as np, manyview
        >>> rna, drugs = np.random.default_rng(0).normal(size=(2, 50, 8))
        >>> model = manyview.fit({"rna": rna, "drugs": drugs}, settings={"n_components": 4}, verbose=False)
        >>> model.transform({"rna": rna}).shape
        (50, 4)
    """
    named = {"training.epochs": epochs, "data.align": align or None, "data.batch": batch, **view_settings(views)}
    changes = {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
    model = fit_data(
        data, method=method, recipe=recipe, settings=changes, seed=random_state, minutes=minutes, device=device,
        out=out, resume=resume, overwrite=overwrite, verbose=verbose, callback=callback,
    ).model  # fmt: skip
    if model.history.converged is False:
        warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
    return estimator_of(model, device).set_params(verbose=verbose)
