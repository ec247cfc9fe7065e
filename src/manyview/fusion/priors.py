"""Which views take part in the fusion, and how much each counts before its quality is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from manyview.fusion.agreement import SAMPLES, follows_neighbours
from manyview.fusion.dependence import between_views

COPY = 0.8  # the similarity from which two views count as one
REDUNDANCY_POWER = 1.5
DISCRETE = 0.8  # the share of samples with an exact twin from which a view is discrete
DISCRETE_WEIGHT = 0.5  # any category splits the samples cleanly, which makes it look better than it is
RELATED, PLAINLY_RELATED = 3.5, 6.0  # standard deviations above chance
COVERED = 0.9  # the share of a view's samples that must have another view before it may be left out


@dataclass
class Priors:
    """What the views' similarity to each other says of their weights.

    Attributes:
        weights: The variance that each view starts with. It is 0 for a view that is left out.
        shares: Each view's part of its group's one vote, or 0.
        groups: A number for each view. Views that are copies or have one source agree by construction, and share one.
        unrelated: Which views are left out because they are related to no other.
        discrete: Which views take only a few distinct values, as categories do.
    """

    weights: np.ndarray
    shares: np.ndarray
    groups: np.ndarray
    unrelated: np.ndarray
    discrete: np.ndarray

    @classmethod
    def measure(
        cls,
        coordinates: list[np.ndarray],
        present: np.ndarray,
        sources: Sequence[str],
        given: np.ndarray,
        structure: Callable[[int], float],
    ) -> Self:
        """Leave out unrelated views, and let similar views share their weight.

        Args:
            coordinates: Each view's principal coordinates, (samples, axes).
            present: Which samples have each view, (views, samples).
            sources: What each view was made from. A text's meaning and its words have one source.
            given: The user's weight for each view, or NaN. It decides whether the view takes part.
            structure: Returns `among_columns` for the view of this number. It is called only if a view is in doubt.

        Returns:
            The views' priors.
        """
        views, present = [view[:SAMPLES] for view in coordinates], present[:, :SAMPLES]
        similarity, evidence = between_views(views, present)
        are_wanted = np.outer(given != 0, given != 0)
        are_copies = (similarity > COPY) & are_wanted
        have_one_source = np.equal.outer(np.array(sources, object), np.array(sources, object))
        copies, groups = (connected_components(links)[1] for links in (are_copies, are_copies | have_one_source))
        are_apart = np.not_equal.outer(groups, groups) & are_wanted
        unrelated = _unrelated(views, present, np.where(are_apart, evidence, np.nan), groups, given, cache(structure))
        kept = (given != 0) & ~unrelated
        shares = kept / np.bincount(copies, kept)[copies].clip(1)
        shares /= np.bincount(groups, shares)[groups].clip(1)
        redundancy = 1 + (np.nan_to_num(similarity).clip(0) ** 2 * are_apart) @ shares
        discrete = np.array([_is_discrete(view[has]) for view, has in zip(views, present, strict=True)])
        weights = shares / redundancy**REDUNDANCY_POWER * np.where(discrete, DISCRETE_WEIGHT, 1)
        if len(set(groups[kept])) == 1:  # with no other judges, a group's views may judge each other
            groups = copies if len(set(copies[kept])) > 1 else np.arange(len(views))
        return cls(weights, shares, groups, unrelated, discrete)


def _is_discrete(view: np.ndarray) -> bool:
    counts = np.unique(view[:, :8].round(5), axis=0, return_counts=True)[1]
    return bool(counts[counts > 1].sum() > DISCRETE * len(view))


def _unrelated(
    views: list[np.ndarray],
    present: np.ndarray,
    evidence: np.ndarray,
    groups: np.ndarray,
    given: np.ndarray,
    structure: Callable[[int], float],
) -> np.ndarray:
    """Return the views that are related to no other, while some view has a better claim to be more than noise.

    A view has one claim if it is plainly related to another, and one if its own columns are correlated. So of two
    unrelated views, one is left out only if its columns are as independent as noise and the other's are not.
    """
    same = np.equal.outer(groups, groups)
    best = np.fmax.reduce(np.where(same, np.fmax.reduce(evidence), np.nan), axis=1)  # NaN if it cannot be tested
    # Where other views agree strongly, the test has power to spare, so it can afford fewer false alarms.
    enough = np.interp(np.fmax.reduce(best, initial=0), [10, 25], [RELATED, 5])
    doubted, wanted = (best < enough) & np.isnan(given), np.flatnonzero(given != 0).tolist()
    for pair in product(np.flatnonzero(doubted).tolist(), wanted):
        # Kernel alignment misses some relations that are far from linear, and neighbours find those.
        rows = present[list(pair)].all(0)
        first, second = (views[view][rows] for view in pair)
        if not np.isnan(evidence[pair]) and (follows_neighbours(first, second) or follows_neighbours(second, first)):
            best[same[list(pair)].any(0)] = PLAINLY_RELATED
    if not (doubted := doubted & (best < enough)).any():
        return doubted
    most_claims = max(int(best[view] >= PLAINLY_RELATED) + (structure(view) >= PLAINLY_RELATED) for view in wanted)
    for view in np.flatnonzero(doubted):
        doubted[view] = int(max(map(structure, np.flatnonzero(same[view]).tolist())) >= RELATED) < most_claims
    # Samples that have no other view would all land on one point.
    is_covered = present[(given != 0) & ~doubted].any(0)
    return doubted & ((present & is_covered).sum(1) >= COVERED * present.sum(1))
