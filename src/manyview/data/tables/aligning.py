"""The aligned space of a run on tables: from each view's columns to where a sample's views find each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from manyview.core.algebra import leading_eigenvectors
from manyview.core.errors import note
from manyview.core.processes import agreed
from manyview.core.randomness import shuffled
from manyview.data.tables.batches import Rows
from manyview.data.tables.samples import Tables
from manyview.data.tables.space.centred import centre
from manyview.data.tables.space.reduction import Reduction, coordinates_of
from manyview.fusion.agreement import SAMPLES
from manyview.fusion.alignment import (
    Head,
    Whitened,
    canonical_axes,
    reciprocal_rank,
    trust,
    unexplained,
    with_followers,
)
from manyview.fusion.dependence import between_views
from manyview.fusion.priors import COPY
from manyview.io.tables.table import Matrix

FEWEST_PAIRS, MOST_PAIRS = 3, 20_000
ENOUGH_VARIANCE = 0.95  # principal axes that hold this share of a matrix need no further axes
FEWEST_TO_TRAIN, MOST_HELD_OUT, HELD_OUT_SHARE = 200, 1000, 0.15
FEWEST_TO_CHECK, MOST_TO_CHECK = 40, 10_000  # with more pairs, chance correlations are too small to matter
ALIGNED_AT_ONCE = 16384

# From whitened views of the same samples, and the closed form's axes for each, to trained heads.
HeadTraining = Callable[[list[np.ndarray], list[np.ndarray]], list[Head]]


@dataclass
class Sources:
    """The user's views. Each is one matrix or several, as a text is its meaning and its words.

    Attributes:
        matrices: The names of each source's matrices.
        reductions: By matrix.
    """

    matrices: dict[str, list[str]]
    reductions: dict[str, Reduction]

    @classmethod
    def of(cls, inputs: Any) -> Self:
        """Return the sources of a run's `TableInputs`."""
        matrices: dict[str, list[str]] = {}
        for name in inputs.names:
            matrices.setdefault(inputs.schema.parts.get(name, name), []).append(name)
        return cls(matrices, dict(zip(inputs.names, inputs.before.reductions, strict=True)))

    def extended(self, further: dict[str, np.ndarray]) -> Self:
        """Return the sources with further axes after the principal axes of some matrices."""
        bases = {name: np.hstack([self.reductions[name].basis, axes]) for name, axes in further.items()}
        changed = {name: replace(self.reductions[name], basis=basis) for name, basis in bases.items()}
        return replace(self, reductions=self.reductions | changed)

    def present(self, samples: Tables) -> np.ndarray:
        """Return which samples have each source, (sources, samples)."""
        has = {name: samples.rows[name] >= 0 for name in samples.tables}
        none = np.zeros(len(samples.ids), bool)
        return np.array([np.any([has.get(name, none) for name in own], axis=0) for own in self.matrices.values()])

    def coordinates(self, samples: Tables, source: str, rows: np.ndarray) -> np.ndarray:
        """Return these samples' coordinates in a source's matrices side by side, with zero for those they lack."""
        names = self.matrices[source]
        return np.hstack(coordinates_of(samples, names, [self.reductions[name] for name in names], rows)[0])


@dataclass
class Pairs:
    """Training samples that have two or more sources, in random order.

    Attributes:
        rows: Their positions among the `samples`.
        present: Which of them have each source, (sources, pairs).
        coordinates: By matrix, with zero where a sample lacks it.
        leads: Which sources shape the aligned space. The others are regressed onto it.
    """

    samples: Tables
    sources: Sources
    rows: np.ndarray
    present: np.ndarray
    coordinates: dict[str, np.ndarray]
    leads: np.ndarray

    @classmethod
    def of(cls, batches: Rows, sources: Sources) -> Self:
        """Choose the pairs, and reuse the coordinates that training has found already."""
        samples, present = batches.samples, sources.present(batches.samples)
        order = shuffled(len(samples.ids), batches.job.seed).numpy()
        rows = order[present[:, order].sum(0) > 1][:MOST_PAIRS]
        places, coordinates = batches.position.numpy()[rows], {}
        if batches.before.batches:  # those coordinates are corrected for batches, and the aligned space is not
            places[:] = -1
        for (name, reduction), cached in zip(sources.reductions.items(), batches.cached, strict=True):
            coordinates[name] = cached.numpy()[places] * (samples.rows[name][rows, None] >= 0)
            if (is_new := places < 0).any():
                coordinates[name][is_new] = coordinates_of(samples, [name], [reduction], rows[is_new])[0][0]
        self = cls(samples, sources, rows, present[:, rows], coordinates, np.ones(len(present), bool))
        unused = batches.before.unused()
        self._narrow_leads(np.array([not unused.issuperset(own) for own in sources.matrices.values()]))
        if self.leads.sum() > 2:
            self._narrow_leads(self._originals())
        return self

    def _narrow_leads(self, chosen: np.ndarray) -> None:
        """Let only the chosen sources lead, provided that each has samples in common with another of them."""
        present = self.present[chosen]
        if present[:, present.sum(0) > 1].sum(1).min() >= FEWEST_PAIRS:
            self.leads = chosen

    def _originals(self) -> np.ndarray:
        """Return the leading sources with one of each set of copies, which would agree even in their noise."""
        first = self.take(np.arange(min(SAMPLES, len(self.rows))))
        are_copies = between_views(list(first.joined()), first.present).similarity > COPY
        originals = np.zeros_like(self.leads)
        for source in np.argsort(-self.present.sum(1), kind="stable"):
            originals[source] = self.leads[source] and not are_copies[source, originals].any()
        return originals

    def take(self, chosen: np.ndarray) -> Self:
        """Return some of the pairs."""
        coordinates = {name: view[chosen] for name, view in self.coordinates.items()}
        return replace(self, rows=self.rows[chosen], present=self.present[:, chosen], coordinates=coordinates)

    def split(self, held: np.ndarray) -> tuple[Self, Tables]:
        """Return the other pairs, and the samples of those that are held out."""
        return self.take(np.delete(np.arange(len(self.rows)), held)), self.samples.take(self.rows[held])

    def joined(self) -> Iterator[np.ndarray]:
        """Yield each source's coordinates."""
        return (np.hstack([self.coordinates[name] for name in own]) for own in self.sources.matrices.values())

    def values(self, name: str) -> tuple[Matrix, np.ndarray]:
        """Return a matrix's own values for the pairs that have it, and a mask of those pairs."""
        places = self.samples.rows[name][self.rows]
        return self.samples.tables[name].values[places[places >= 0]], places >= 0


@dataclass
class Solution:
    """Ridge CCA of some pairs: each source's whitened coordinates, and the axes there of each source that leads."""

    pairs: Pairs
    views: list[Whitened]
    axes: list[np.ndarray]

    @classmethod
    def fit(cls, pairs: Pairs, width: int) -> Self:
        """Solve for `width` components."""
        views = list(map(Whitened.fit, pairs.joined(), pairs.present))
        return cls(pairs, views, canonical_axes([view.rows for view in compress(views, pairs.leads)], width))

    def heads(self, trained: list[Head] | None = None) -> list[Head]:
        """Return each source's map from its coordinates: that of the closed form, or one that was trained from it."""
        return list(map(Whitened.folded, self.views, self._whitened_heads(trained)))

    def _whitened_heads(self, trained: list[Head] | None = None) -> list[Head]:
        leading = trained or list(map(Head, self.axes))
        return with_followers([view.rows for view in self.views], leading, self.pairs.present, self.pairs.leads)

    def refined(self) -> tuple[dict[str, np.ndarray], Self]:
        """Return further axes for the matrices whose principal axes leave much out, and the solution with them.

        A rare word has little variance, yet may tell exactly which molecule is meant. Finding hundreds more principal
        axes would be slow, so only the directions along which the first solution would improve fastest are added.
        """
        pairs, axes = self.pairs, [head.linear for head in self._whitened_heads()]
        further, coordinates = {}, dict(pairs.coordinates)
        targets = unexplained([view.rows for view in self.views], axes, pairs.present, pairs.leads)
        for names, target in zip(pairs.sources.matrices.values(), targets, strict=True):
            for name in names:
                reduction, has = pairs.sources.reductions[name], pairs.samples.rows[name][pairs.rows] >= 0
                is_cut = reduction.centred and reduction.basis.shape[1] < min(has.sum() - 1, len(reduction.basis))
                if is_cut and target[has].any() and 0 < coordinates[name][has].var(0).sum() < ENOUGH_VARIANCE:
                    further[name], found = _further_axes(pairs.values(name)[0], reduction, target[has])
                    added = np.zeros((len(has), found.shape[1]), np.float32)
                    added[has] = found
                    coordinates[name] = np.hstack([coordinates[name], added])
        return further, self.fit(replace(pairs, coordinates=coordinates), self.axes[0].shape[1]) if further else self


def _further_axes(values: Matrix, reduction: Reduction, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions in which a matrix covaries with the target, and its rows' coordinates along them.

    Like a reduction's basis, the directions are orthonormal among the normalised columns, so one ridge suits both.
    """
    centred = centre(values, reduction.reshape)
    weights = reduction.column_weights(centred.squares(), len(target), centred.unit)
    centred.reweight(weights)
    axes = centred.transposed_times(target / np.linalg.norm(target, axis=0).clip(1e-30))
    energies, vectors = leading_eigenvectors(axes.T @ axes, axes.shape[1])
    axes = axes @ (vectors / np.sqrt(energies))
    basis = (axes * (weights * reduction.unit / centred.unit)[:, None]).astype(np.float32)
    return basis, centred.times(axes) + (centred.mean - reduction.mean) @ basis / reduction.unit


@dataclass
class Alignment:
    """values -> each matrix's principal axes and its `further` axes -> a head for each source."""

    sources: Sources
    further: dict[str, np.ndarray]
    heads: list[Head]

    @classmethod
    def fit(cls, pairs: Pairs, first: Solution, train: HeadTraining | None = None) -> Self:
        """Refine a first solution in closed form, and with `train` go on to train heads from there."""
        further, solution = first.refined()
        factors = cls._trust(pairs, first.axes[0].shape[1])
        solution = replace(solution, axes=[axes * factors for axes in solution.axes])
        whole, leading = pairs.present[pairs.leads].all(0), compress(solution.views, pairs.leads)
        trained = train([view.rows[whole] for view in leading], solution.axes) if train else None
        return cls(pairs.sources, further, solution.heads(trained))

    @classmethod
    def _trust(cls, pairs: Pairs, width: int) -> np.ndarray | float:
        """Solve without a quarter of the pairs, and return how far those confirm each component."""
        if not FEWEST_TO_CHECK <= len(pairs.rows) <= MOST_TO_CHECK:
            return 1.0
        rest, unseen = pairs.split(np.arange(min(MOST_HELD_OUT, len(pairs.rows) // 4)))
        if rest.present.sum(1).min() < FEWEST_PAIRS:
            return 1.0
        further, solution = Solution.fit(rest, width).refined()
        views = cls(pairs.sources, further, solution.heads()).embed(unseen).values()
        return trust(list(compress(views, pairs.leads)))

    def trained(self, pairs: Pairs, train: HeadTraining) -> Self:
        """Return the alignment with trained heads if such heads win on held-out pairs, and otherwise as it is."""
        whole, width = np.flatnonzero(pairs.present[pairs.leads].all(0)), self.heads[0].linear.shape[1]
        if len(whole) < FEWEST_TO_TRAIN:
            note(
                f"Training heads to align the views needs {FEWEST_TO_TRAIN} samples that have every view, and there "
                f"are {len(whole)}. The closed form is kept."
            )
            return self
        held = whole[: min(MOST_HELD_OUT, int(HELD_OUT_SHARE * len(whole)))]
        rest, unseen = pairs.split(held)
        first = Solution.fit(rest, width)
        embedded = (self.fit(rest, first, way).embed(unseen).values() for way in (None, train))
        closed, learned = (agreed(reciprocal_rank(list(compress(views, pairs.leads)))) for views in embedded)
        if learned > closed:
            return self.fit(pairs, Solution.fit(pairs, width), train)
        note(
            f"Trained heads align the views no better than the closed form, which is kept: on {len(held):,} held-out "
            f"samples, their mean reciprocal rank is {learned:.3f} against {closed:.3f}."
        )
        return self

    def embed(self, samples: Tables) -> dict[str, np.ndarray]:
        """Return each given source in the aligned space, with a row of NaN for a sample that lacks it."""
        sources, aligned = self.sources.extended(self.further), {}
        for (source, names), head, has in zip(
            sources.matrices.items(), self.heads, sources.present(samples), strict=True
        ):
            if any(name in samples.tables for name in names):
                aligned[source] = np.full((len(has), head.linear.shape[1]), np.nan, np.float32)
                for rows in np.split(np.flatnonzero(has), range(ALIGNED_AT_ONCE, has.sum(), ALIGNED_AT_ONCE)):
                    if len(rows):
                        aligned[source][rows] = head(sources.coordinates(samples, source, rows))
        return aligned

    def state(self) -> dict[str, dict[str, Any]]:
        """Return the parts that a run keeps."""
        names = list(self.sources.reductions)
        further = {str(names.index(name)): axes for name, axes in self.further.items()}
        return {"further": further} | {f"head{number}": vars(head) for number, head in enumerate(self.heads)}

    @classmethod
    def restore(cls, sources: Sources, parts: dict[str, dict[str, Any]]) -> Self | None:
        """Undo `state`. A run that was saved without an aligned space gives None."""
        if "head0" not in parts:
            return None
        names = list(sources.reductions)
        further = {names[int(number)]: axes for number, axes in parts.get("further", {}).items()}
        return cls(sources, further, [Head(**parts[f"head{number}"]) for number in range(len(sources.matrices))])
