"""Which batch each sample belongs to, and the correction of its coordinates for that batch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.core.products import one_blas_thread
from manyview.data.tables.samples import Tables
from manyview.data.tables.space.reduction import Reduction, coordinates_of
from manyview.fusion.batches import FEWEST_CELLS, MOST_CELLS, BatchMap, Correction

UNNAMED = ""  # the batch of new samples that come without the column


@dataclass
class Batches:
    """The correction of a run's views for the batches in a column."""

    column: str
    names: list[str]
    reductions: list[Reduction]
    correction: Correction

    @classmethod
    def fit(cls, samples: Tables, column: str, reductions: list[Reduction]) -> Self:
        """Learn a map for each batch that is large enough.

        Raises:
            InputError: If the column is missing or has gaps, or if no batch is large enough.
        """
        if samples.batches is None:
            raise InputError(
                f"The data has no column {column!r} to take batches from. Check its name, or give a table of ids "
                "and batches with --metadata."
            )
        names, members = list(samples.tables), _members(samples, column)
        large = {batch: rows for batch, rows in members.items() if len(rows) >= FEWEST_CELLS}
        if not large:
            raise InputError(
                f"The column {column!r} has {len(members):,} values, and none has the {FEWEST_CELLS} samples that "
                "correcting a batch needs. Name a column with a few values, such as the donor or the library."
            )
        cells = {batch: _joined(*coordinates_of(samples, names, reductions, rows)) for batch, rows in large.items()}
        with one_blas_thread():
            correction = Correction.fit([reduction.basis.shape[1] for reduction in reductions], cells)
        _, *others = correction.maps
        _note_uncorrected([*(members.keys() - large), *(batch for batch in others if not correction.maps[batch])])
        return cls(column, names, reductions, correction)

    def mapped(self, samples: Tables) -> Tables:
        """Return the samples with a map for each batch that the run does not know, learned from all its samples.

        Raises:
            InputError: If the column of batches has gaps.
        """
        if samples.batches is None:
            note(
                f"The run corrects for the batches in {self.column!r}, and this data has no such column, so it is "
                "taken for one new batch. If it holds several, or a known one, add the column or give --metadata."
            )
            samples = replace(samples, batches=np.full(len(samples.ids), UNNAMED, object))
        maps = {}
        for batch, rows in _members(samples, self.column).items():
            if batch not in self.correction.maps:
                cells = _joined(*coordinates_of(samples, self.names, self.reductions, rows))
                with one_blas_thread():
                    maps[batch] = self.correction.map_for(cells)
        _note_uncorrected([batch for batch, found in maps.items() if not found])
        return replace(samples, batch_maps=maps)

    def correct(self, samples: Tables, index: np.ndarray, coordinates: list[np.ndarray], present: np.ndarray) -> None:
        """Overwrite these samples' coordinates with the corrected ones. The rows of absent views stay zero."""
        assert samples.batches is not None
        maps, cells = self.correction.maps | samples.batch_maps, _joined(coordinates, present)
        codes, batches = pd.factorize(samples.batches[index])
        with one_blas_thread():
            for code, batch in enumerate(batches):
                cells[codes == code] = self.correction.apply(maps.get(batch), cells[codes == code])
        for number, view in enumerate(coordinates):
            view[present[number]] = cells[np.ix_(present[number], self.correction.owners == number)]

    def state(self) -> dict[str, dict[str, Any]]:
        """Return the parts that a run keeps."""
        maps = self.correction.maps
        names = np.frombuffer(json.dumps([self.column, *maps]).encode(), np.uint8)  # a run's arrays hold only numbers
        shared = {key: value for key, value in vars(self.correction).items() if key != "maps"}
        own = {f"batch{number}": vars(found) for number, found in enumerate(maps.values()) if found}
        return {"batches": shared | {"names": names}} | own

    @classmethod
    def restore(cls, parts: Mapping[str, Any], names: list[str], reductions: list[Reduction]) -> Self | None:
        """Undo `state`. A run that corrects no batches gives None."""
        if not (shared := dict(parts.get("batches", {}))):
            return None
        column, *batches = json.loads(shared.pop("names").tobytes())
        maps = {b: BatchMap(**parts[key]) if (key := f"batch{n}") in parts else None for n, b in enumerate(batches)}
        return cls(column, names, reductions, Correction(**shared, maps=maps))


def _members(samples: Tables, column: str) -> dict[str, np.ndarray]:
    """Return the positions of some samples of each batch, in random order, with the largest batch first."""
    codes, batches = pd.factorize(samples.batches, sort=True)
    if (lacking := np.flatnonzero(codes < 0)).size:
        raise InputError(
            f"{len(lacking):,} sample(s) have no batch in the column {column!r}: "
            f"{examples(samples.ids[row] for row in lacking.tolist())}. Give each sample a batch, or remove them."
        )
    sizes = np.bincount(codes)
    rows = np.split(codes.argsort(kind="stable"), sizes.cumsum()[:-1])
    # Each batch has a draw of its own, so that its map does not depend on which other batches are given.
    order = np.argsort(-sizes, kind="stable")
    return {batches[code]: np.random.default_rng(0).permutation(rows[code])[:MOST_CELLS] for code in order}


def _joined(coordinates: list[np.ndarray], present: np.ndarray) -> np.ndarray:
    return np.hstack([np.where(has[:, None], view, np.nan) for view, has in zip(coordinates, present, strict=True)])


def _note_uncorrected(batches: list[str]) -> None:
    if batches:
        named = "The data is" if batches == [UNNAMED] else f"The batch(es) {examples(sorted(batches))} are"
        note(
            f"{named} left uncorrected: a batch needs {FEWEST_CELLS} samples with a view that other batches have "
            "too. Give more of its samples at once, or name it as the batch that it is most like."
        )
