"""Which rows train a probe, which choose its penalty, and which score it."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from manyview.core.errors import InputError

FOLDS = 5
ENOUGH_SCORED = 1500  # further folds are skipped once this many samples have been scored


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def by_group(groups: Sequence[Hashable], shares: tuple[float, float] = (0.8, 0.1)) -> Split:
    """OGB's scaffold split: groups by falling size and first row, each into the first part that has room."""
    members: dict[Hashable, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    train: list[int] = []
    validation: list[int] = []
    test: list[int] = []
    for rows in sorted(members.values(), key=lambda rows: (len(rows), rows[0]), reverse=True):
        if len(train) + len(rows) <= shares[0] * len(groups):
            train += rows
        elif len(train) + len(validation) + len(rows) <= sum(shares) * len(groups):
            validation += rows
        else:
            test += rows
    if min(len(validation), len(test)) < 2 or len(train) < len(groups) / 2:
        raise InputError(
            f"The {len(groups)} samples have {len(members)} scaffold(s), too few to split by. Pass --split random."
        )
    return Split(*map(np.array, (train, validation, test)))


def fold_count(samples: int) -> int:
    return min(FOLDS, samples, -(-ENOUGH_SCORED * FOLDS // samples))


def folds(samples: int, seed: int) -> Iterator[Split]:
    order = np.random.default_rng(seed).permutation(samples)
    for fold in range(fold_count(samples)):
        yield holding_out(np.delete(order, np.s_[fold::FOLDS]), order[fold::FOLDS])


def quarter_out(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to fit on, and the quarter that is left. Views agree on fitted samples even where they are noise."""
    test, train = np.split(np.random.default_rng(0).permutation(samples), [max(4, samples // 4)])
    return np.sort(train), np.sort(test)


def holding_out(shuffled: np.ndarray, test: np.ndarray) -> Split:
    """A fifth of the rows that are not the test's choose the penalty."""
    validation, train = np.split(shuffled, [max(1, len(shuffled) // 5)])
    return Split(train, validation, test)
