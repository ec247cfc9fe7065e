"""What labels ask of a probe. They come as text, (n,) or (n, tasks), with None where one is missing."""

from typing import Literal

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples
from manyview.io.tables.vocabulary import NINES

Task = Literal["classify", "regress"]
MOST_NUMBERED_CLASSES = 10  # where the numbers are not whole, or do not count up
FEWEST_OF_A_CLASS = 5  # samples; whole numbers that are rarer look like measurements


def as_numbers(labels: np.ndarray) -> np.ndarray:
    """(n, tasks), with NaN for a missing label."""
    numbers, unread = _parsed(labels)
    if unread.any():
        raise InputError(
            f"The labels are numbers, but for {examples(dict.fromkeys(labels.ravel()[unread]), 3)}. "
            "Replace those cells with numbers, or empty them."
        )
    return numbers.reshape(len(labels), -1)


def as_flags(labels: np.ndarray) -> np.ndarray | None:
    """(n, tasks) of 0, 1 and NaN, if no task has more than two classes."""
    columns = [pd.factorize(column, sort=True)[0] for column in labels.reshape(len(labels), -1).T]
    flags = np.stack(columns, axis=1)
    return np.where(flags < 0, np.nan, flags) if flags.max() <= 1 else None


def task_of(labels: np.ndarray) -> Task:
    """Regression for measurements: many different numbers that are fractional, hardly repeat, or are no codes."""
    counts = pd.Series(labels[pd.notna(labels)]).value_counts()
    distinct = counts.index.to_numpy(object)
    numbers, unread = _parsed(distinct)
    if unread.sum() * 2 >= len(distinct) or as_flags(labels) is not None:
        return "classify"
    # Prices and ages are whole numbers too. Unlike numbered classes, some of them are rare, and they either are no
    # short run of numbers or hardly repeat.
    is_run = np.ptp(numbers[~unread]) < 1.25 * len(distinct)
    are_codes = is_run and (
        len(distinct) <= 20 or (_count_up(numbers[~unread]) and counts.median() >= FEWEST_OF_A_CLASS)
    )
    are_scattered = not are_codes and counts.min() < min(FEWEST_OF_A_CLASS, counts.max() / 2)
    are_amounts = len(distinct) > MOST_NUMBERED_CLASSES and ((numbers[~unread] % 1 != 0).any() or are_scattered)
    return "regress" if labels.ndim > 1 or are_amounts or len(distinct) > counts.sum() / 2 else "classify"


def are_measurements(labels: np.ndarray) -> bool:
    """Whether labels cannot be meant as classes, even by someone who has only one sample of each class."""
    bare = pd.Series(labels[pd.notna(labels)]).str.replace(r"[$€£¥%,\s]", "", regex=True)  # as in $1,200
    numbers, unread = _parsed(pd.unique(bare.to_numpy(object)))
    are_codes = not unread.any() and _count_up(numbers) and bare.value_counts().nunique() == 1
    return task_of(bare.to_numpy(object)) == "regress" and not are_codes


def are_missing_codes(labels: np.ndarray) -> np.ndarray:
    """Return which labels are codes such as -999 or 9999, further from a task's other numbers than those are wide."""
    numbers = _parsed(labels)[0].reshape(len(labels), -1)
    is_nines = np.isin(numbers, NINES)
    # 99 is often the number of a class such as "other", so it is neither a code nor a measure of the others' range.
    others = np.where(is_nines | (numbers == 99), np.nan, numbers)
    least, most = np.fmin.reduce(others), np.fmax.reduce(others)
    is_far = (numbers < least - 2 * (most - least)) | (numbers > most + 2 * (most - least))
    return (is_nines & is_far & (most > least)).reshape(labels.shape)


def _count_up(numbers: np.ndarray) -> bool:
    return bool((numbers % 1 == 0).all() and -1 <= numbers.min() <= 1 and numbers.max() < 1.25 * len(numbers))


def stray_words(labels: np.ndarray) -> list[str]:
    """The few labels that are not numbers, among numbers."""
    distinct = pd.unique(labels[pd.notna(labels)])
    unread = _parsed(distinct)[1]
    return list(distinct[unread]) if 2 * unread.sum() <= len(distinct) > 2 else []


def _parsed(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers = pd.to_numeric(pd.Series(labels.ravel(), dtype=object), errors="coerce").to_numpy(float)
    return numbers, pd.notna(labels.ravel()) & ~np.isfinite(numbers)
