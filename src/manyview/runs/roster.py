"""What a run keeps of its training samples, so that it knows them again and is never scored on them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
import torch

from manyview.core.samples import Samples

PREFIX = "roster"  # of its tensors in a run's training state
LEVELS = 255  # to which the rank of a summary is rounded
FEWEST_MATCHES, MOST_COMPARED = 6, 500  # pairs of samples, to tell whether equal ids mean equal samples
LEAST_CORRELATION = 0.95


@dataclass
class Roster:
    """The samples of one fit. It holds checksums and coarse ranks, and none of their values.

    A sample is known by any of its checksums. One that was rounded, rescaled or edited since has other checksums, so it
    is also known by its id, or else its position. Other data may use the same ids, so they count only if the samples
    that they pair up are ranked alike by their summaries.

    Attributes:
        checksums: As from `Samples.checksums`.
        ids: A hash of each id.
        ranks: Those of `Samples.summaries`, from 1 to 255, or 0 where a sample lacks a view.
        taught: Which samples' labels training saw.
    """

    checksums: np.ndarray
    ids: np.ndarray
    ranks: np.ndarray
    taught: np.ndarray

    @classmethod
    def of(cls, samples: Samples, taught: np.ndarray | None = None) -> Self:
        """Record these samples. `taught` holds the positions of those whose labels are learned."""
        summaries, count = samples.summaries(), len(samples.ids)
        ranks = np.zeros(summaries.shape, np.uint8)
        for view, number in np.ndindex(summaries.shape[1:]):
            ranks[:, view, number] = _levels(summaries[:, view, number])
        is_taught = np.isin(np.arange(count), [] if taught is None else taught)
        return cls(samples.checksums(), _hashed_ids(samples), ranks, is_taught)

    @classmethod
    def all_in(cls, state: Mapping[str, torch.Tensor]) -> list[Self]:
        """Return the rosters in a training state: that of `fit`, and one for each fine-tuning. Format 1 has none."""
        count = sum(name.startswith(PREFIX) and name.endswith(".ids") for name in state)
        return [cls(*(state[f"{PREFIX}{n}.{part.name}"].numpy() for part in fields(cls))) for n in range(count)]

    def state(self, number: int) -> dict[str, torch.Tensor]:
        """Return the tensors under which it is saved as a run's roster of this number."""
        return {f"{PREFIX}{number}.{name}": torch.from_numpy(array) for name, array in vars(self).items()}

    def among(self, other: "Roster") -> tuple[np.ndarray, np.ndarray]:
        """Return which of these samples are in the `other` roster, and which of them were taught there."""
        found, taught = (
            (np.isin(self.checksums, known) & (self.checksums != 0)).any(1)
            for known in (other.checksums, other.checksums[other.taught])
        )
        positions = np.arange(len(self.ids))
        by_id = pd.Series(np.arange(len(other.ids))).groupby(other.ids).first().reindex(self.ids, fill_value=-1)
        for partners in (by_id.to_numpy(), np.where(positions < len(other.ids), positions, -1)):
            rows = np.flatnonzero(partners >= 0)
            compared = rows[:: 1 + len(rows) // MOST_COMPARED]
            if _are_ranked_alike(self.ranks[compared], other.ranks[partners[compared]]):
                found[rows] = True
                taught[rows] |= other.taught[partners[rows]]
                break
        return found, taught


def _hashed_ids(samples: Samples) -> np.ndarray:
    if samples.numbered:
        return np.arange(len(samples.ids))
    return pd.util.hash_array(np.array(list(map(ascii, map(str, samples.ids))), object), categorize=False).view(
        np.int64
    )


def _levels(values: np.ndarray) -> np.ndarray:
    """Return each value's rank from 1 to 255, or 0 for NaN."""
    known = np.sort(values[~np.isnan(values)])
    edges = known[np.arange(1, LEVELS) * len(known) // LEVELS] if len(known) else known
    return np.where(np.isnan(values), 0, 1 + edges.searchsorted(values))


def _ranks(columns: np.ndarray) -> np.ndarray:
    """Return each value's rank within its column, which equal values share."""
    return pd.DataFrame(columns).rank().to_numpy()


def _are_ranked_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether, in any view of each, the paired rows are the same samples."""
    for own, other in product(first.swapaxes(0, 1), second.swapaxes(0, 1)):
        if (both := (own[:, 0] > 0) & (other[:, 0] > 0)).sum() < FEWEST_MATCHES:
            continue
        left, right = (ranks - ranks.mean(0) for ranks in (_ranks(own[both]), _ranks(other[both])))
        sizes = np.sqrt(np.square(left).sum(0) * np.square(right).sum(0))
        if np.mean((left * right).sum(0) / sizes.clip(1e-30)) > LEAST_CORRELATION:
            # Two cohorts that list their classes in one order correlate too, but a row is then no nearer to its
            # partner than to the rest of its class.
            distances = np.square(left[:, None] - right).sum(2)
            if np.median((distances < distances.diagonal()[:, None]).sum(1)) <= max(1, len(left) / 100):
                return True
    return False
