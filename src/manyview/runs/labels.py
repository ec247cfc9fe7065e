"""Giving samples their labels, from a file or from memory."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, InputWarning, examples
from manyview.core.samples import Samples, note_skipped
from manyview.core.threads import ignoring
from manyview.evaluation.targets import are_missing_codes
from manyview.io.tables.label_files import columns_in_order, labels_from_file
from manyview.io.tables.table import as_labels, as_pandas
from manyview.runs.metadata import with_metadata
from manyview.runs.model import Model


def read_labelled(
    model: Model,
    data: Any,
    test: Any,
    settings: Mapping[str, Any],
    file: Path | None,
    columns: Sequence[str],
    group: str | None = None,
    metadata: Path | None = None,
) -> tuple[Samples, Samples | None]:
    """Read the samples and any test samples as the run reads data, with their labels and declared groups.

    A column of labels or groups that is neither in the data nor in a `file` of labels is sought in the `metadata`.
    """
    _refuse_by_name(columns, model.feature_names)
    settings = {**settings, **group_settings(group, model.recipe.data)}
    samples = with_metadata(note_skipped(model.read(data, settings)), metadata)
    held_out = with_metadata(note_skipped(model.read(test, settings)), metadata) if test else None
    attach_labels(samples, held_out, file or (metadata if columns and samples.labels is None else None), columns, group)
    for part in filter(None, (samples, held_out)):
        attach_groups(part, group, file or metadata)
    return samples, held_out


def group_settings(group: Any, data_settings: Any) -> dict[str, Any]:
    """Return the settings with which a reader takes a named column of groups from the data, if it can."""
    return {"data.group_column": group} if isinstance(group, str) and hasattr(data_settings, "group_column") else {}


def attach_groups(samples: Samples, group: Any, file: Any) -> None:
    """Give the samples their declared groups, unless they were read with them.

    Args:
        samples: They get `declared_groups`.
        group: The name of a column, a group for each sample in any form that labels take, or None.
        file: The file of labels, if there is one.

    Raises:
        InputError: If neither the data nor the file has the column.
    """
    grouped = copy.copy(samples)
    with ignoring(InputWarning):  # its notes would speak of labels
        if not isinstance(group, str):
            samples.declared_groups = None if group is None else with_labels(grouped, group).labels
        elif samples.declared_groups is None:
            try:
                if not isinstance(file, str | Path):
                    raise InputError("Put it there, or in a file of labels.")
                attach_labels(grouped, None, Path(file), [group])
            except InputError as error:
                raise InputError(
                    f"The groups in {group!r} cannot be read: the data has no such column. {error}"
                ) from error
            samples.declared_groups = grouped.labels


def drop_coded_labels(samples: Samples) -> str | None:
    """Take labels such as -999 for missing ones, and return a sentence that says so if there are any."""
    if samples.labels is None or not (coded := are_missing_codes(samples.labels)).any():
        return None
    codes = examples(sorted(set(samples.labels[coded])))
    samples.labels = np.where(coded, np.array(None), samples.labels)
    return f"{coded.sum():,} labels are {codes}, far from all the others, and are taken for missing labels."


def refuse_label_among_features(samples: Samples, features: Sequence[str], are_amounts: bool) -> None:
    """Raise InputError if a label has the name of one of the `features`, or the values of one of the samples' own."""
    if samples.labels is None:
        return
    _refuse_by_name([*samples.label_names, samples.label_heading], features)
    for labels in samples.labels.reshape(len(samples.ids), -1).T:
        if feature := samples.feature_like(labels, are_amounts):
            raise InputError(
                f"The labels are also a feature, in {feature}, so any score would be too high. "
                "Fit without that column: pass --drop NAME to `fit` or `compare`, or in Python drop it."
            )


def _refuse_by_name(labels: Sequence[str], features: Sequence[str]) -> None:
    wanted = {name.strip().casefold() for name in labels} - {""}
    for feature in features if wanted else ():
        if feature.casefold() in wanted and not feature.isdigit():
            raise InputError(
                f"The label {feature!r} is also a feature, so any score would be too high. Fit without it: pass "
                f"--drop {feature} to `fit` or `compare`. If the two only share a name, rename the label's column."
            )


def attach_labels(
    samples: Samples, test: Samples | None, file: Path | None, columns: Sequence[str], group: Any = None
) -> None:
    """Take labels from a file if one is given, where a column named as the `group` is never guessed to hold them.

    Without a file, a named column must have given some.
    """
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
    apart = group if isinstance(group, str) else None
    for part in filter(None, (samples, test)):
        found = [
            labels_from_file(file, part.listed_ids or part.ids, column, part.other_ids(), apart, part.id_column)
            for column in columns or [""]
        ]
        part.label(found[0].to_numpy() if len(found) == 1 else np.stack(found, axis=1), columns)
        part.label_heading = found[0].name


def no_labels(who: str, samples: Samples) -> InputError:
    if samples.label_doubt:
        return InputError(samples.label_doubt)
    return InputError(
        f"{who} have no labels. Pass --labels FILE or --label-column NAME, or put files in a folder for each class."
    )


def with_labels(samples: Samples, labels: Any, group: Any = None) -> Samples:
    """Labels in the samples' order, indexed by id, or in a file. None keeps those that came with the data."""
    if isinstance(labels, str | Path):
        attach_labels(samples, None, Path(labels), [], group)
    elif labels is not None:
        labels = as_pandas(labels)
        has_index = isinstance(labels, pd.Series | pd.DataFrame)
        if has_index:
            found = columns_in_order(labels, samples.listed_ids or samples.ids, samples.numbered, samples.frame_index)
            cells = found.to_numpy(object)
        else:
            cells = np.asarray(labels, object)
        cells = cells[:, 0] if cells.shape[1:] == (1,) else np.atleast_1d(cells)
        samples.label(as_labels(cells.ravel()).reshape(cells.shape))
        samples.label_heading = str(pd.DataFrame(labels).columns[-1]) if has_index else ""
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
