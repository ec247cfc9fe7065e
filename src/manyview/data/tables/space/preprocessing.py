"""From the views' own units to the encoders' inputs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from manyview.core.products import one_blas_thread
from manyview.data.tables.samples import Tables
from manyview.data.tables.settings import Settings
from manyview.data.tables.space.reduction import Reduction, coordinates_of
from manyview.fusion.agreement import Agreement
from manyview.fusion.common_space import common_space
from manyview.fusion.completion import Completion
from manyview.fusion.neighbours import Neighbours, typical


class Findings(NamedTuple):
    """What training needs of the reference samples, and a run does not keep."""

    coordinates: list[np.ndarray]
    spreads: list[np.ndarray]  # of the noise on the first views' inputs
    neighbours: Neighbours | None


@dataclass
class Preprocessing:
    """values -> `reductions` -> `completion` -> `mixing`."""

    names: list[str]
    reductions: list[Reduction]
    completion: Completion
    mixing: list[np.ndarray]
    common: bool  # whether `mixing` leads into one common space

    @classmethod
    def fit(
        cls, samples: Tables, settings: Settings, reference: np.ndarray, components: int, seed: int
    ) -> tuple[Self, Findings]:
        names, rank = list(samples.tables), None if settings.rank == "all" else max(settings.rank, 2 * components)
        reductions = [Reduction.fit(samples.held(name)[0], settings.scaling, rank, seed) for name in names]
        coordinates, present = coordinates_of(samples, names, reductions, reference)
        schema = samples.schema
        with one_blas_thread():
            sources = [schema.parts.get(name, name) for name in names]
            agreement = Agreement.measure(coordinates, present, sources) if settings.neighbours else None
            completion = Completion.fit(coordinates, present)
            completion.fill(coordinates, present)
            widths = [view.shape[1] for view in coordinates]
            if agreement:
                neighbours = Neighbours(coordinates, agreement, settings.neighbours)
                are_categories = np.array([set(schema.types_of(name)) == {"category"} for name in names])
                mixing, spread = common_space(neighbours, agreement, rank or sum(widths), are_categories)
                spreads = [spread]  # the views are summed in that space, so noise on one of them is noise on the sum
            else:
                neighbours, mixing = None, [np.eye(width, dtype=np.float32) for width in widths]
                spreads = [np.array(typical(view.var(0)) ** 0.5, np.float32) for view in coordinates]
        return cls(names, reductions, completion, mixing, bool(agreement)), Findings(coordinates, spreads, neighbours)

    def completed(self, samples: Tables, index: np.ndarray) -> list[np.ndarray]:
        """These samples' coordinates in every view, before mixing."""
        coordinates, present = coordinates_of(samples, self.names, self.reductions, index)
        self.completion.fill(coordinates, present)
        return coordinates

    def projected(self, samples: Tables, name: str, matrix: np.ndarray) -> np.ndarray:
        """A view times a matrix that starts with its basis, with a row for each sample: NaN for those that lack it."""
        output = self.reductions[self.names.index(name)].project(samples.tables[name], matrix)
        if samples.in_order(name):
            return output
        return np.vstack([output, np.full(matrix.shape[1], np.nan, np.float32)])[samples.rows[name]]  # -1 is the last
