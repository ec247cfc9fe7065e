"""Which rows train a probe, which choose its penalty, and which score it."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from manyview.core.errors import InputError

FOLDS = 5
ENOUGH_SCORED = 1500  # further folds are skipped once this many samples have been scored


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def known(self) -> np.ndarray:
        """The rows whose labels a probe may use."""
        return np.concatenate([self.train, self.validation])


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


def folds(
    rows: np.ndarray, groups: np.ndarray, scorable: np.ndarray, strata: np.ndarray | None = None, seed: int = 0
) -> list[Split]:
    """Return up to five folds for cross-validation, in which no group lies on two sides.

    Args:
        rows: The rows to split.
        groups: A number for each row of the data, which related rows share.
        scorable: For each row of the data, whether it may be a test row.
        strata: Each row's class number, if the folds are to have the same mix of classes.
        seed: For the random order.
    """
    scored = rows[scorable[rows]]
    units, firsts, unit_of = np.unique(groups[scored], return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(units))
    if strata is not None:  # dealing the groups out class by class stratifies them, and takes classes of any size
        order = order[np.argsort(strata[scored[firsts[order]]], kind="stable")]
    fold_of = np.argsort(order)[unit_of] % FOLDS
    count = min(FOLDS, len(units), -(-ENOUGH_SCORED * FOLDS // max(1, len(units))))
    tests = [scored[fold_of == fold] for fold in range(count)]
    return [holding_out(np.setdiff1d(rows, test, assume_unique=True), test, groups, seed) for test in tests]


def holding_out(known: np.ndarray, test: np.ndarray, groups: np.ndarray, seed: int = 0) -> Split:
    """Return a split in which a fifth of the `known` rows, in whole groups if there are several, choose the penalty."""
    order = shuffled_by_group(known, groups, seed)
    validation, train = cut_between_groups(order, groups, max(1, len(known) // 5))
    return Split(train, validation, test) if len(train) else Split(order[1::2], order[::2], test)


def shuffled_by_group(rows: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return the rows in a random order in which each group's rows follow each other."""
    units, unit_of = np.unique(groups[rows], return_inverse=True)
    places = np.argsort(np.random.default_rng(seed).permutation(len(units)))
    return rows[np.argsort(places[unit_of], kind="stable")]


def cut_between_groups(order: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut rows from `shuffled_by_group` after about `count`, parting no group, and leaving some if possible."""
    ends = np.flatnonzero(np.diff(groups[order])) + 1
    cut = ends[min(int(ends.searchsorted(count)), len(ends) - 1)] if len(ends) and count < len(order) else len(order)
    return order[:cut], order[cut:]
