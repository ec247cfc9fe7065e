"""Finding replicates from their values: a few samples that lie far closer to each other than to any other sample."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# The distance to a sample's farthest replicate is at most these shares of that to the nearest other sample. A set of
# many must be much tighter than a set of few, or it is taken for a real cluster.
FEW_REPLICATES, GREATEST_RATIO = 12, 0.7
MOST_REPLICATES, GREATEST_RATIO_OF_MANY = 50, 0.25
FALSE_DISCOVERY_RATE = 0.02
EXACT_UP_TO, BLOCK, TREES = 2048, 768, 3  # more samples are searched in the leaves of random projection trees


def replicate_links(profiles: np.ndarray) -> np.ndarray:
    """Return the pairs of rows that are replicates of each other, (2, pairs). A row of NaN has none.

    Where samples are spread smoothly in d dimensions, the distance to the k-th nearest over that to the next, to the
    power k * d, is uniform between 0 and 1. That is each sample's p-value, and the Benjamini-Hochberg rule picks the
    threshold.
    """
    rows = np.flatnonzero(~np.isnan(profiles[:, 0]))
    trees = [[rows]] if len(rows) <= EXACT_UP_TO else [_leaves(profiles, rows, seed) for seed in range(TREES)]
    links = [block[_links_within(profiles[block])] for leaves in trees for block in leaves]
    return np.hstack(links)


def _leaves(profiles: np.ndarray, rows: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Halve the rows, across the line between two random ones, until the parts are small."""
    generator, parts = np.random.default_rng(seed), [rows]
    while parts:
        if len(part := parts.pop()) <= BLOCK:
            yield part
            continue
        first, second = profiles[generator.choice(part, 2, replace=False)]
        parts += np.array_split(part[np.argsort(profiles[part] @ (first - second))], 2)


def _links_within(points: np.ndarray) -> np.ndarray:
    count = len(points)
    if (most := min(MOST_REPLICATES, count // 4) - 1) < 1:
        return np.zeros((2, 0), int)
    reach = min(2 * FEW_REPLICATES, count - 1)
    squares = _squared_distances(points)
    nearest = np.sort(squares)[:, : max(reach, most + 1)]
    distances = np.sqrt(nearest.clip(0), dtype=float)
    # Below this, distances between equal rows differ only by rounding.
    distances = distances.clip(1e-3 * np.median(distances[:, -1]) + 1e-30)
    growth = np.median(np.log(distances[:, reach - 1] / distances[:, reach // 2 - 1]))
    dimensions = np.log(reach / (reach // 2)) / max(growth, 1e-3)
    ratios = distances[:, :most] / distances[:, 1 : most + 1]
    others = np.arange(1, most + 1)
    greatest = np.where(others < min(FEW_REPLICATES, count // 6), GREATEST_RATIO, GREATEST_RATIO_OF_MANY)
    chances = np.where(ratios < greatest, ratios ** (dimensions * others), 1)
    p_values, sizes = min(most, FEW_REPLICATES) * chances.min(1), chances.argmin(1) + 1
    ordered = np.sort(p_values)
    threshold = ordered[ordered <= FALSE_DISCOVERY_RATE * np.arange(1, count + 1) / count].max(initial=-1)
    rows = np.flatnonzero(p_values <= threshold)
    is_near = squares[np.ix_(rows, rows)] <= nearest[rows, sizes[rows] - 1, None]
    return rows[np.stack(np.nonzero(is_near & is_near.T))]


def _squared_distances(points: np.ndarray) -> np.ndarray:
    """Return those between all rows, with infinity for a row's own."""
    centred = points - points.mean(0, dtype=float)  # in single precision, close rows would lose their distance
    squares, lengths = centred @ centred.T, np.square(centred).sum(1)
    squares *= -2
    squares += lengths
    squares += lengths[:, None]
    np.fill_diagonal(squares, np.inf)
    return squares.astype(np.float32)


def links_between_equal(keys: np.ndarray) -> np.ndarray:
    """Return pairs of rows, (2, pairs), that join all rows with the same key. A key of -1 is no key."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    rows = np.flatnonzero((firsts[numbers] != np.arange(len(keys))) & (keys != -1))
    return np.stack([rows, firsts[numbers[rows]]])


def linked_groups(count: int, *links: np.ndarray) -> np.ndarray:
    """Return a number for each of `count` rows, which is the same for rows that any chain of links joins."""
    first, second = np.hstack([np.zeros((2, 0), int), *links])
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)), directed=False)[1]
