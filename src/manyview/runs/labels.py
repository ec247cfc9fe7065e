"""Giving samples their labels, from a file or from memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, note
from manyview.core.samples import Samples, note_skipped
from manyview.data import as_labels, labels_in_order, read_labels
from manyview.runs.model import Model


def read_labelled(
    model: Model, data: Any, test: Any, settings: Mapping[str, Any], file: Path | None, columns: Sequence[str]
) -> tuple[Samples, Samples | None]:
    samples = note_skipped(model.read(data, settings))
    held_out = note_skipped(model.read(test, settings)) if test else None
    attach_labels(samples, held_out, file, columns)
    for column in set(model.views.feature_names()) & set(columns):
        note(f"The run was fitted with {column!r} as a feature, so the scores are too high. Refit with --drop.")
    return samples, held_out


def attach_labels(samples: Samples, test: Samples | None, file: Path | None, columns: Sequence[str]) -> None:
    """Take labels from a file if one is given. Otherwise a named column must have given some."""
    if file is None:
        if columns and samples.labels is None:
            cause = samples.label_doubt or f"No table has a column {columns[0]!r} with labels."
            raise InputError(f"{cause} Check the column, or pass --labels FILE.")
        return
    if test is not None and not set(map(str, samples.ids)).isdisjoint(map(str, test.ids)):
        raise InputError(
            f"{file}: cannot label both sets, because the test samples have some of the same ids as the others. "
            "Give the samples different ids, or keep the labels with the data."
        )
    for part in filter(None, (samples, test)):
        found = [read_labels(file, part.listed_ids or part.ids, column, part.aliases) for column in columns or [""]]
        part.label(found[0] if len(found) == 1 else np.stack(found, axis=1), columns)


def no_labels(who: str, samples: Samples) -> InputError:
    if samples.label_doubt:
        return InputError(samples.label_doubt)
    return InputError(
        f"{who} have no labels. Pass --labels FILE or --label-column NAME, or put files in a folder for each class."
    )


def with_labels(samples: Samples, labels: Any) -> Samples:
    """Labels in the samples' order, indexed by id, or in a file. None keeps those that came with the data."""
    if isinstance(labels, str | Path):
        attach_labels(samples, None, Path(labels), [])
    elif labels is not None:
        has_index = isinstance(labels, pd.Series | pd.DataFrame)
        cells = labels_in_order(labels, samples) if has_index else np.asarray(labels, object)
        cells = cells[:, 0] if cells.shape[1:] == (1,) else np.atleast_1d(cells)
        samples.label(as_labels(cells.ravel()).reshape(cells.shape))
    return samples


def spelled_like(labels: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """The labels, with the spelling of the `known` classes wherever they spell one of those differently."""
    new = sorted(set(labels.ravel()) - {None, *known})
    if not new:
        return labels
    classes = as_labels([*known, *new])
    spellings = dict(zip(classes, known, strict=False))
    renamed = {name: spellings.get(own, name) for name, own in zip(new, classes[len(known) :], strict=True) if own}
    return np.array([renamed.get(label, label) for label in labels.ravel()], object).reshape(labels.shape)
