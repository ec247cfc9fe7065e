"""Removing batch effects from the views' principal coordinates.

Each batch is moved onto anchors, which are cells that were corrected before it. Optimal transport shows where each of
its clusters belongs, and those places give it a smooth map. A cluster without partners, such as a cell type that the
anchors lack, only moves with the others. Coordinates are the views' side by side, with NaN where a cell lacks a view.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from manyview.fusion.transport import clusters, commonest_shift, connectedness, means, squared_distances, transport_plan

LEADING = 16  # coordinates of each view in which cells are compared
FEWEST_CELLS, MOST_CELLS = 20, 1500  # from which a batch's map is learned; the anchors are as many
ROUNDS = 12
# These four are relative to a batch's spread: the mean squared distance of its cells from their clusters' centres.
SOFTNESS, REACH, SETTLED, LEAST_VARIATION = 0.25, 3.0, 0.002, 0.01
# A cluster is half trusted if its cells send this much, or if its partners are this well connected to it.
LEAST_SENT, LEAST_CONNECTED = 0.1, 0.6
PRIOR_CELLS = 5  # how many cells' worth of evidence says that a coordinate needs no scaling


@dataclass
class BatchMap:
    """One batch's correction: a linear map, and then a scaling and a shift that vary smoothly between its clusters.

    Attributes:
        centres: The clusters' leading coordinates.
        spread: The mean squared distance of cells from them.
        stretch: The linear map of the leading coordinates.
        scales, shifts: For each cluster and coordinate.
    """

    centres: np.ndarray
    spread: float
    stretch: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray

    def memberships(self, leading: np.ndarray) -> np.ndarray:
        """Return each cell's share in each cluster, judged by the coordinates that it has."""
        known = (~np.isnan(leading)).astype(np.float32)
        scores = 2 * np.nan_to_num(leading) @ self.centres.T - known @ (self.centres**2).T
        shares = np.exp(((scores - scores.max(1, keepdims=True)) / (SOFTNESS * self.spread)).clip(-30))
        return shares / shares.sum(1, keepdims=True)

    def __call__(self, cells: np.ndarray, is_leading: np.ndarray) -> np.ndarray:
        """Return the corrected coordinates. Each cell's depend on that cell alone."""
        shares, moved = self.memberships(cells[:, is_leading]), np.nan_to_num(cells)
        moved[:, is_leading] = moved[:, is_leading] @ self.stretch
        return np.where(np.isnan(cells), np.nan, moved * (shares @ self.scales) + shares @ self.shifts)


class Match(NamedTuple):
    """Where a batch's clusters belong.

    Attributes:
        partners: The weight of each anchor for each cluster.
        own: The same among the batch's own cells. Transport blurs, so partners are compared with these, blurred alike.
        evidence: How many cells' worth each cluster's match counts. It is about 0 for a population without partners.
    """

    partners: np.ndarray
    own: np.ndarray
    evidence: np.ndarray

    @classmethod
    def find(
        cls, moved: np.ndarray, anchors: np.ndarray, shares: np.ndarray, connected: np.ndarray, spread: float
    ) -> Self:
        """Match a batch's cells, as corrected so far, with the anchors."""
        plan, blur = (transport_plan(moved, others, REACH * spread) for others in (anchors, None))
        partners = plan.T @ shares
        own = blur.T @ (shares * (plan.sum(1) / blur.sum(1))[:, None])
        sent, sizes = partners.sum(0, float), shares.sum(0)
        # A population that the anchors lack can only borrow partners, which lie nearer to clusters beyond a gap.
        nearest = squared_distances(anchors, means(shares, moved)).argmin(1)
        kinship = (connected[nearest] * partners).sum(0) / sent
        doubts = (1 + (LEAST_SENT * sizes / sent) ** 4) * (1 + (LEAST_CONNECTED / kinship.clip(0.01)) ** 12)
        return cls(partners / sent.astype(np.float32), own / own.sum(0), np.minimum(sent, sizes) / doubts + 1e-12)


@dataclass
class Correction:
    """The maps of the batches that are known, and the anchors onto which any other is mapped.

    Attributes:
        owners: The view of each coordinate.
        units: For each coordinate, a factor that lets the views count equally. The maps work in these units.
        anchors: The coordinates of some corrected cells, in those units.
        maps: By batch. The batch that the first anchors came from stays as it is, and has None.
    """

    owners: np.ndarray
    units: np.ndarray
    anchors: np.ndarray
    maps: dict[str, BatchMap | None] = field(default_factory=dict)

    @property
    def is_leading(self) -> np.ndarray:
        """Which coordinates are among the first `LEADING` of their view."""
        return np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners) < LEADING

    @classmethod
    def fit(cls, widths: list[int], batches: dict[str, np.ndarray]) -> Self:
        """Map batches one after another, those with more views first, and otherwise in the order given.

        Args:
            widths: How many coordinates each view has.
            batches: For each, the coordinates of `FEWEST_CELLS` to `MOST_CELLS` of its cells, in random order.
        """
        owners, generator = np.repeat(np.arange(len(widths)), widths), np.random.default_rng(0)
        self = cls(owners, np.ones(len(owners), np.float32), np.zeros((0, len(owners)), np.float32))
        leading = np.vstack([cells[:, self.is_leading] for cells in batches.values()])
        squares = np.nan_to_num(means(np.ones((len(leading), 1), np.float32), leading**2)[0], nan=1)
        self.units[:] = np.bincount(owners[self.is_leading], squares).clip(1e-12)[owners] ** -0.5
        waiting = sorted(batches, key=lambda name: -len(np.unique(owners[np.isnan(batches[name]).mean(0) < 0.5])))
        lots = np.zeros(0)
        while waiting:
            name = next((name for name in waiting if self._comparable(batches[name]).any()), waiting[0])
            waiting.remove(name)
            cells = batches[name]
            self.maps[name] = found = self.map_for(cells)
            lots = np.append(lots, generator.random(len(cells)))
            kept = lots.argsort()[:MOST_CELLS]
            self.anchors = np.vstack([self.anchors, self.apply(found, cells) * self.units])[kept]
            lots = lots[kept]
        return self

    def apply(self, found: BatchMap | None, cells: np.ndarray) -> np.ndarray:
        """Return cells as a batch's map corrects them."""
        return found(cells * self.units, self.is_leading) / self.units if found else cells

    def map_for(self, cells: np.ndarray) -> BatchMap | None:
        """Learn a batch's map from some of its cells, or return None if too few share a view with the anchors."""
        if not (compared := self._comparable(cells)).any():
            return None
        cells, anchors = (rows[~np.isnan(rows[:, compared]).any(1)] for rows in (cells * self.units, self.anchors))
        is_leading, used = self.is_leading, compared & self.is_leading
        raw, targets = cells[:, used], anchors[:, used]
        members = clusters(raw)
        centres = means(members, raw)
        spread = max(float(((raw - members @ centres) ** 2).sum(1).mean()), 1e-3 * float(targets.var(0).sum()), 1e-9)
        found = BatchMap(centres, spread, *np.zeros((3, 0)))
        shares, connected = found.memberships(raw), connectedness(raw, members)
        moved = raw + commonest_shift(centres, means(clusters(targets), targets), spread)
        for _ in range(ROUNDS):
            match = Match.find(moved, targets, shares, connected, spread)
            found.stretch = _stretch(raw, targets, match, self.owners[used])
            stretched = raw @ found.stretch
            scales, shifts = _local_maps(stretched, targets, shares, match, centres, spread)
            before, moved = moved, stretched * (shares @ scales) + shares @ shifts
            if ((moved - before) ** 2).sum(1).mean() < SETTLED * spread:
                break
        # The last match also gives the maps of the coordinates that were not compared.
        stretch, everything = np.eye(is_leading.sum(), dtype=np.float32), cells.copy()
        stretch[np.ix_(used[is_leading], used[is_leading])], everything[:, used] = found.stretch, stretched
        scales, shifts = _local_maps(everything, anchors, shares, match, centres, spread)
        # Cells that lack the compared views find their clusters by the others. Where those have no cells, they are 0.
        return BatchMap(np.nan_to_num(means(members, cells[:, is_leading])), spread, stretch, scales, shifts)

    def _comparable(self, cells: np.ndarray) -> np.ndarray:
        """Return the coordinates of as many views as half of the cells, and a tenth of the anchors, have together."""
        compared = np.zeros(len(self.owners), bool)
        firsts = np.unique(self.owners, return_index=True)[1]
        own, others = (~np.isnan(rows[:, firsts]) for rows in (cells, self.anchors))
        for view in np.argsort(-own.sum(0) * others.sum(0), kind="stable"):
            chosen = (wider := compared | (self.owners == view))[firsts]
            fewest = np.maximum(FEWEST_CELLS, [len(own) / 2 * compared.any(), len(others) / 10 * compared.any()])
            if own[:, chosen].all(1).sum() >= fewest[0] and others[:, chosen].all(1).sum() >= fewest[1]:
                compared = wider
        return compared


def _stretch(cells: np.ndarray, anchors: np.ndarray, match: Match, owners: np.ndarray) -> np.ndarray:
    """Return the linear map, view by view, that moves least in giving clusters the covariance of their partners."""

    def within(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        centres = weights.T @ rows
        return rows.T * (weights @ match.evidence) @ rows - centres.T * match.evidence @ centres

    def root(matrix: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.sqrt(values.clip(1e-6 * values.max())) @ vectors.T

    has, wanted = within(cells, match.own), within(anchors, match.partners)
    stretch, evidence = np.eye(len(owners), dtype=np.float32), min(match.evidence.sum(), len(anchors))
    for view in np.unique(owners):
        block, width = np.ix_(owners == view, owners == view), (owners == view).sum()
        ridge = (0.02 * np.trace((has + wanted)[block]) / width + 1e-6 * evidence) * np.eye(width)
        inverse = np.linalg.inv(half := root(has[block] + ridge))
        whole = inverse @ root(half @ (wanted[block] + ridge) @ half) @ inverse
        stretch[block] += (whole - np.eye(width)) * evidence / (evidence + PRIOR_CELLS * width)
    return stretch


def _local_maps(
    cells: np.ndarray, anchors: np.ndarray, shares: np.ndarray, match: Match, centres: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's scale and shift for each coordinate. Both lean on those of the clusters around it."""
    starts, ends = means(match.own, cells), means(match.partners, anchors)
    has, wanted = means(match.own, cells**2) - starts**2, means(match.partners, anchors**2) - ends**2
    is_known = ~np.isnan(steps := ends - starts).any(0)
    steps, has, wanted = (np.where(is_known, part, 0) for part in (steps, has.clip(0), wanted.clip(0)))
    distances, evidence = squared_distances(centres, centres).astype(float), match.evidence
    near = np.exp(-distances / spread) * evidence
    prior = PRIOR_CELLS * np.average(has + wanted, 0, evidence) / 2 + 1e-6 * spread
    scales = np.sqrt((near @ wanted + prior) / (near @ has + prior))
    # The steps are smoothed as by a Gaussian process, whose variance is what they vary by beyond their noise.
    common, noise = np.average(steps, 0, evidence), np.average(has, 0, evidence).sum() + 1e-6 * spread
    variation = np.average(((steps - common) ** 2).sum(1), 0, evidence) - noise * (evidence > 1).sum() / evidence.sum()
    kernel = np.exp(-distances / (np.average(distances) / 2 + spread)) + np.eye(len(centres))
    kernel *= max(variation / noise, LEAST_VARIATION) * evidence
    steps = common + kernel @ np.linalg.solve(kernel + np.eye(len(centres)), steps - common)
    shifts = steps + (1 - scales) * np.nan_to_num(means(shares, cells))
    return scales.astype(np.float32), shifts.astype(np.float32)
