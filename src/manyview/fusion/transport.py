"""Finding which cells of two clouds correspond, when a kind of cell may be rarer in one of them, or absent."""

import numpy as np

CELLS_OF_A_CLUSTER, FEWEST_CLUSTERS, MOST_CLUSTERS = 15, 12, 70
NEAR_SHARE = 0.02  # of a cloud: a cell's partners lie among about this many nearest cells
BLUR = 0.3  # the entropy's weight, relative to how much farther the last of those is than the first
BALANCE = 0.15  # from 0 if the amounts sent and received are free, to 1 if they are fixed
SINKHORN_STEPS, LLOYD_STEPS = 4, 6
GOOD_ENOUGH = 0.85  # of the best score, for a shift
LINKS, WALK = 10, 4


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the squared distance of each row from each of the others."""
    padded = np.column_stack([rows, np.ones(len(rows), rows.dtype), (rows * rows).sum(1)])
    return padded @ np.column_stack([-2 * others, (others * others).sum(1), np.ones(len(others), others.dtype)]).T


def means(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a mean of the rows for each column of weights, leaving out NaN. It is NaN where nothing has weight."""
    known = ~np.isnan(rows)
    totals = weights.sum(0)[:, None] if known.all() else weights.T @ known.astype(weights.dtype)
    return weights.T @ np.where(known, rows, 0) / np.where(totals > 0, totals, np.nan)


def clusters(rows: np.ndarray) -> np.ndarray:
    """Return the indicators of small k-means clusters, (rows, clusters), from a seeded k-means++ start."""
    count = min(max(len(rows) // CELLS_OF_A_CLUSTER, FEWEST_CLUSTERS), MOST_CLUSTERS, len(rows) // 3)
    chosen, nearest = [0], np.full(len(rows), np.inf)
    for draw in np.random.default_rng(0).random(count - 1):
        nearest = np.minimum(nearest, ((rows - rows[chosen[-1]]) ** 2).sum(1))
        chosen.append(int(np.searchsorted(sums := nearest.cumsum(), draw * sums[-1])))
    centres = rows[chosen]
    for _ in range(LLOYD_STEPS):
        members = np.eye(len(centres), dtype=np.float32)[squared_distances(rows, centres).argmin(1)]
        members = members[:, members.any(0)]
        centres = means(members, rows)
    return members


def connectedness(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return for each two clusters a number from 0, if a gap parts them, to 1 if they are parts of one population.

    It is the cosine between the ends of short random walks from them, along the links between nearest cells.
    """
    linked = np.argpartition(squared_distances(rows, rows), LINKS)[:, : LINKS + 1]
    links = members.T @ members[linked].sum(1)
    links = links + links.T
    ends = np.linalg.matrix_power(links / links.sum(1, keepdims=True), WALK)
    ends /= np.linalg.norm(ends, axis=1, keepdims=True)
    return ends @ ends.T


def commonest_shift(centres: np.ndarray, others: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the shortest of the shifts that bring most centres within about a squared distance of one of the others.

    Unlike the difference of the means, it does not depend on how common each kind of cell is.
    """
    weights = 1 / np.exp(-squared_distances(centres, centres) / tolerance).sum(1)  # a crowd of centres counts as one
    steps = others - centres[:, None]
    shifts = steps.reshape(-1, steps.shape[2])
    misses = squared_distances(shifts, shifts).reshape(len(others) * len(centres), len(centres), -1)
    scores = np.exp(-misses.min(2) / tolerance) @ weights
    good = shifts[scores >= GOOD_ENOUGH * scores.max()]
    shift = good[(good * good).sum(1).argmin()]
    for _ in range(3):
        misses = ((steps - shift) ** 2).sum(2)
        votes = weights * np.exp((misses.min() - misses.min(1)) / tolerance)
        shift = np.average(steps[np.arange(len(centres)), misses.argmin(1)], 0, votes)
    return shift


def transport_plan(rows: np.ndarray, others: np.ndarray | None, reach: float) -> np.ndarray:
    """Return how much each row sends to each of the others, by unbalanced entropic optimal transport.

    Args:
        rows: They send 1 on average.
        others: None stands for the rows themselves, of which none sends to itself.
        reach: What a row sends falls by a factor of e for each such squared distance from its nearest partner.
    """
    plan = squared_distances(rows, rows if others is None else others)
    if others is None:
        np.fill_diagonal(plan, np.inf)
    nearest, near = plan.min(1), max(3, int(NEAR_SHARE * plan.shape[1]))
    plan -= nearest[:, None]
    plan *= -1 / (BLUR * max(float(np.median(np.partition(plan[:200], near)[:, near])), 1e-3 * reach))
    np.exp(plan.clip(-30, out=plan), out=plan)  # smaller numbers would be subnormal in the products, which is slow
    supply = np.exp(((nearest.min() - nearest) / reach).clip(-20))
    received = np.ones(plan.shape[1], np.float32)
    for _ in range(SINKHORN_STEPS):
        sent = supply * (plan @ received) ** -BALANCE
        received = (sent @ plan) ** -BALANCE
    plan *= received
    plan *= (sent * (len(rows) / (sent @ plan.sum(1))))[:, None]
    return plan
