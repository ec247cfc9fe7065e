"""Data as it was read: ids, labels, and what was skipped."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manyview.core.errors import InputError, examples, note
from manyview.core.files import digest

SUMMARIES = 4


@dataclass
class Samples:
    """Data as it was read. Each kind of data extends this with its content.

    `labels` is text, (n,) or (n, tasks), with None where one is missing. `skipped` maps an unreadable
    sample's id to the cause.
    """

    ids: Sequence[Any]
    labels: np.ndarray | None = field(default=None, kw_only=True)
    skipped: dict[str, str] = field(default_factory=dict, kw_only=True)
    numbered: bool = field(default=False, kw_only=True)  # whether the ids are only positions, as in an array
    is_listed: bool = field(default=False, kw_only=True)  # whether lists set `held_out`, so that even `fit` keeps to it
    id_column: str | None = field(default=None, kw_only=True)  # as the user named it; a label file may have it too
    label_names: list[str] = field(default_factory=list, kw_only=True)  # the columns that the labels came from
    label_heading: str = field(default="", kw_only=True)  # that of the one column, if the user did not have to name it
    declared_groups: np.ndarray | None = field(default=None, kw_only=True)  # such as patients; text or None
    metadata: Any = field(default=None, kw_only=True)  # a frame of columns that are no features, in the samples' order
    label_doubt: str = field(default="", kw_only=True)  # why there are no labels, if there might have been
    listed_ids: list[Any] = field(default_factory=list, kw_only=True)  # with the skipped ones in their places
    frame_index: Any = field(default=None, kw_only=True)  # of the frame that they came in, whose columns may be labels
    held_out: np.ndarray | None = field(default=None, kw_only=True)  # which ones the data's own split keeps for testing

    if TYPE_CHECKING:

        @property
        def schema(self) -> Any:
            """What the kind's `read` must know to read other data as it read these."""

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        """The fields that a kind of data adds, for these positions."""
        raise NotImplementedError

    def arrays(self) -> Iterable[np.ndarray]:
        """All of the content's numbers, in parts that are small enough to copy."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Differs if any id, label or value does."""
        sums = list(map(_checksum, self.arrays()))
        return digest(self.digest(range(len(self.ids))), None if self.labels is None else self.labels.tolist(), sums)

    def marks(self, rows: Iterable[int]) -> list[int]:
        """The checksums by which a run of format 1 knows the samples that it was fine-tuned on."""
        return [zlib.crc32(self.identity(row)) for row in rows]

    def identity(self, row: int) -> bytes:
        return ascii((self.ids[row], len(self.ids) * self.numbered)).encode()

    def checksums(self) -> np.ndarray:
        """Return checksums by which each sample is known again in another folder or file.

        Returns:
            An int64 array with a row for each sample. The first column is of the whole sample, and any others are of
            parts that identify it alone. A 0 stands where values identify nothing.
        """
        identities = map(self.identity, range(len(self.ids)))
        sums = [(zlib.crc32(own), zlib.adler32(own)) for own in identities]
        return np.array(sums, np.uint32).reshape(-1, 2).view(np.int64)

    def summaries(self) -> np.ndarray:
        """Return a few numbers that change little when a sample is saved anew, (samples, views, `SUMMARIES`)."""
        return np.zeros((len(self.ids), 0, SUMMARIES))

    @classmethod
    def profiles(cls, parts: Sequence[Self]) -> Iterable[np.ndarray]:
        """Return matrices in which replicates lie close together, with a row for each sample of each set in turn."""
        return []

    def other_ids(self) -> list[Sequence[str]]:
        """Return any other keys, such as SMILES, by which a file of labels may name the samples."""
        return []

    def views_as_read(self) -> dict[str, tuple[Any, np.ndarray]]:
        """Return each view that is a `Table`, with the row of it that holds each sample, or -1."""
        return {}

    def view_count(self) -> int:
        """Return how many of a run's views these samples hold, where they may hold only some."""
        return 1

    def view_names(self) -> list[str]:
        """Return the names of those views, or none if samples always hold all of a run's views."""
        return []

    def feature_names(self) -> list[str]:
        """Return the names of the columns that are features, if the samples have columns."""
        return []

    def feature_like(self, labels: np.ndarray, are_amounts: bool) -> str | None:
        """Return, for a message, a feature that holds one column of labels in any coding, if there is one."""
        return None

    def declared_groups_or_none(self) -> np.ndarray:
        """Return each sample's declared group, or None for it."""
        return np.full(len(self.ids), None) if self.declared_groups is None else self.declared_groups

    def picture(self, row: int) -> Any:
        """A Pillow image of a sample, if the kind of data has one."""
        return None

    def take(self, rows: np.ndarray) -> Self:
        """The samples at these positions."""
        if len(rows) == len(self.ids) and np.array_equal(rows, np.arange(len(rows))):
            return self
        fields = {name: getattr(self, name) for name in ("labels", "held_out", "declared_groups")}
        arrays = {name: array[rows] for name, array in fields.items() if array is not None}
        if self.metadata is not None:
            arrays["metadata"] = self.metadata.iloc[rows]
        return replace(
            self, ids=[self.ids[row] for row in rows], listed_ids=[], frame_index=None, **arrays, **self.content(rows)
        )

    def labelled(self) -> np.ndarray:
        if self.labels is None:
            return np.zeros(len(self.ids), bool)
        return np.not_equal(self.labels, np.array(None)).reshape(len(self.ids), -1).any(1)

    def has_own_split(self) -> bool:
        """Whether both sides of `held_out` have labels."""
        return self.held_out is not None and len(set(self.held_out[self.labelled()])) == 2

    def taught(self) -> np.ndarray:
        """The positions of the samples that fine-tuning learns from."""
        return np.flatnonzero(self.labelled() & (~np.asarray(self.held_out) if self.has_own_split() else True))

    def without_listed_tests(self) -> Self:
        """The samples that `fit` learns from."""
        return self.take(np.flatnonzero(~self.held_out)) if self.is_listed and self.held_out is not None else self

    def class_names(self) -> list[str]:
        """In the order of their numbers."""
        return [] if self.labels is None else sorted(set(self.labels.ravel()) - {None})

    def digest(self, rows: Iterable[int]) -> str:
        """Tells one list of ids from another without holding them. Row numbers say little, so some values count too."""
        values = () if isinstance(self.ids[0], str) and not self.numbered else islice(self.arrays(), 1)
        return digest([str(self.ids[row]) for row in rows], *map(_checksum, values))

    def scaffolds(self) -> Sequence[str] | None:
        """Each sample's scaffold, if a probe should be tested on new ones."""
        return None

    def without(self, failures: dict[int, str]) -> Self:
        """Skip the samples at these positions, which the content never held, for these causes."""
        if failures:
            self.listed_ids, kept = list(self.ids), [n for n in range(len(self.ids)) if n not in failures]
            self.skipped |= {str(self.ids[number]): cause for number, cause in failures.items()}
            self.ids, self.labels = [self.ids[n] for n in kept], None if self.labels is None else self.labels[kept]
            self.held_out = None if self.held_out is None else self.held_out[kept]
        return self

    def set_metadata(self, metadata: Any) -> None:
        """Take a frame of further columns, with a row for each sample."""
        self.metadata = metadata

    def label(self, labels: np.ndarray, names: Sequence[str] = ()) -> None:
        """Take a label for each sample. Skipped samples may have one too, in their places."""
        if len(labels) == len(self.listed_ids):
            labels = labels[[str(id_) not in self.skipped for id_ in self.listed_ids]]
        if len(labels) != len(self.ids):
            raise InputError(f"Got {len(labels)} labels for {len(self.listed_ids or self.ids)} samples. Give one each.")
        self.labels, self.label_names = labels, list(names)


def factor_names(width: int) -> list[str]:
    """Return what the embedding's components are called in files, frames and plots."""
    return [f"z{number}" for number in range(width)]


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).view(np.uint8).ravel().data)


def note_skipped(samples: Samples) -> Samples:
    if samples.skipped:
        causes: dict[str, list[str]] = {}
        for id_, cause in samples.skipped.items():
            causes.setdefault(cause, []).append(id_)
        named = "; ".join(f"{examples(ids, 20)} ({cause})" for cause, ids in list(causes.items())[:20])
        note(f"Skipped {len(samples.skipped)} of {len(samples.skipped) + len(samples.ids)} samples: {named}.")
    return samples
