"""From the views' own units to the encoders' inputs."""

from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from manyview.core.errors import InputError, examples, note, unknown
from manyview.core.products import one_blas_thread
from manyview.data.tables.samples import Tables
from manyview.data.tables.settings import Settings
from manyview.data.tables.space.correcting import Batches
from manyview.data.tables.space.reduction import Reduction, coordinates_of
from manyview.fusion.agreement import Agreement
from manyview.fusion.common_space import common_space
from manyview.fusion.completion import Completion
from manyview.fusion.dependence import among_columns, typical
from manyview.fusion.neighbours import Neighbours
from manyview.fusion.priors import Priors
from manyview.fusion.support import divide_weight

ENOUGH_TO_JUDGE = 100  # among fewer samples, related views often show no agreement either
NO_AGREEMENT = "No two views agree beyond chance. If they should, check that their rows belong to the same samples."
WEIGHT_RANGE = 1000  # beyond this ratio, the lighter views are lost to rounding


class Findings(NamedTuple):
    """What training needs of the reference samples, and a run does not keep."""

    coordinates: list[np.ndarray]
    spreads: list[np.ndarray]  # of the noise on the first views' inputs
    neighbours: Neighbours | None


@dataclass
class Preprocessing:
    """values -> `reductions` -> `batches` -> `completion` -> `mixing`."""

    names: list[str]
    reductions: list[Reduction]
    completion: Completion
    mixing: list[np.ndarray]
    common: bool  # whether `mixing` leads into one common space
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # by view; runs of format 1 have none
    batches: Batches | None = None

    @classmethod
    def fit(
        cls, samples: Tables, settings: Settings, reference: np.ndarray, components: int, seed: int
    ) -> tuple[Self, Findings]:
        names, rank = list(samples.tables), None if settings.rank == "all" else max(settings.rank, 2 * components)
        sources = [samples.schema.parts.get(name, name) for name in names]
        owners = _weighted_as(names, sources, settings)
        reductions = [Reduction.fit(samples.held(name)[0], settings.scaling, rank, seed) for name in names]
        coordinates, present = coordinates_of(samples, names, reductions, reference)
        if batches := Batches.fit(samples, settings.batch, reductions) if settings.batch else None:
            batches.correct(samples, reference, coordinates, present)
        widths, given = (
            [view.shape[1] for view in coordinates],
            np.array([settings.weights.get(o, np.nan) for o in owners]),
        )
        with one_blas_thread():
            if settings.neighbours:
                priors = Priors.measure(
                    coordinates, present, sources, given,
                    lambda view: among_columns(samples.held(names[view])[0].values),
                )  # fmt: skip
                _note_unrelated(list(compress(names, priors.unrelated)))
                for view, (name, source) in enumerate(zip(names, sources, strict=True)):
                    if samples.tables[name].only_supports and source in names:
                        divide_weight(priors.weights, coordinates, present, [view, names.index(source)])
                agreement = Agreement.measure(coordinates, present, priors.shares, priors.groups)
                if (
                    not agreement.certainty
                    and len(reference) >= ENOUGH_TO_JUDGE
                    and len(set(compress(sources, priors.shares))) > 1
                ):
                    note(NO_AGREEMENT)
            completion = Completion.fit(coordinates, present, priors.weights > 0 if settings.neighbours else None)
            completion.fill(coordinates, present)
            if settings.neighbours:
                mixing, spread, neighbours = common_space(
                    coordinates, priors, agreement, settings.neighbours, rank or sum(widths)
                )
                spreads = [spread]  # the views are summed in that space, so noise on one of them is noise on the sum
            else:
                neighbours, mixing = None, [np.eye(width, dtype=np.float32) for width in widths]
                spreads = [np.array(typical(view.var(0)) ** 0.5, np.float32) for view in coordinates]
            energies = np.array(
                [(view @ own).var(0).sum() for view, own in zip(coordinates, mixing, strict=True)], float
            )
        weights = energies / energies[energies > 0].mean()
        for owner in settings.weights:
            if total := weights[parts := np.equal(owners, owner)].sum():
                weights[parts] *= (factor := settings.weights[owner] / total)
                for view in np.flatnonzero(parts).tolist():
                    mixing[view] *= factor**0.5
        self = cls(names, reductions, completion, mixing, bool(settings.neighbours), weights, batches)
        return self, Findings(coordinates, spreads, neighbours)

    def unused(self) -> set[str]:
        """Return the views of weight 0."""
        return set(compress(self.names, self.weights == 0))

    def completed(self, samples: Tables, index: np.ndarray) -> list[np.ndarray]:
        """These samples' coordinates in every view, before mixing."""
        coordinates, present = coordinates_of(samples, self.names, self.reductions, index)
        if self.batches:
            self.batches.correct(samples, index, coordinates, present)
        self.completion.fill(coordinates, present)
        return coordinates

    def projected(self, samples: Tables, name: str, matrix: np.ndarray) -> np.ndarray:
        """A view times a matrix that starts with its basis, with a row for each sample: NaN for those that lack it."""
        output = self.reductions[self.names.index(name)].project(samples.tables[name], matrix)
        if samples.in_order(name):
            return output
        return np.vstack([output, np.full(matrix.shape[1], np.nan, np.float32)])[samples.rows[name]]  # -1 is the last


def _weighted_as(names: list[str], sources: list[str], settings: Settings) -> list[str]:
    """Return the name under which the user may weigh each view: its own if they use it, or else its source's.

    Raises:
        InputError: If a weight names no view or is not finite, if all are 0, or if the recipe would undo them.
    """
    for name, weight in settings.weights.items():
        if name not in names:
            raise unknown("view to weigh,", name, names)
        if not (weight == 0 or 1 / WEIGHT_RANGE <= weight <= WEIGHT_RANGE):
            raise InputError(
                f"The weight of the view {name!r} is {weight:g}. Give 0, or a number from {1 / WEIGHT_RANGE:g} to "
                f"{WEIGHT_RANGE:,}; an average view has 1."
            )
    if settings.weights and not settings.neighbours:
        raise InputError(
            "This recipe trains an encoder for each view, which would undo the views' weights. Use the default method "
            "and recipe, or leave the weights out."
        )
    owners = [name if name in settings.weights else source for name, source in zip(names, sources, strict=True)]
    if all(settings.weights.get(owner) == 0 for owner in owners):
        raise InputError("Every view has a weight of 0, so nothing would be embedded. Give one a weight above 0.")
    return owners


def _note_unrelated(names: list[str]) -> None:
    if names:
        note(
            f"The view(s) {examples(names)} show no relation to the others beyond chance, so they get a weight of 0. "
            "Check that their rows belong to the same samples. To use such a view all the same, pass --weight VIEW=1, "
            "or in Python settings={'weights': {VIEW: 1}}."
        )
