"""Molecules, as ECFP4 counts and as RDKit's descriptors."""

from typing import Self

import numpy as np
from scipy import sparse

from manyview.core.errors import optional
from manyview.io.tables.table import Content, Table
from manyview.views.featuriser import ColumnType, Featuriser, as_view, note_unreadable, texts_of
from manyview.views.molecules import probes

FINGERPRINT_BITS = 2048


class Molecules(Featuriser, tag=True):
    """Several columns lie side by side.

    Attributes:
        descriptors: Their names.
        checks: What RDKit gave for some test molecules, by which another version that differs is noticed.
    """

    descriptors: list[str]
    checks: probes.Probes

    @classmethod
    def fit(cls, table: Table, columns: list[str], types: list[ColumnType]) -> Self:
        """Record the descriptors that this RDKit has."""
        optional("rdkit", "molecules", "Reading molecules")
        from manyview.views.molecules.descriptors import FAST

        return cls(columns, types, FAST, probes.record(False, FINGERPRINT_BITS, FAST))

    def transform(self, table: Table) -> list[Table]:
        optional("rdkit", "molecules", "Reading molecules")
        from manyview.views.molecules.chemistry import featurise

        probes.check(self.checks, False, FINGERPRINT_BITS, self.descriptors)
        cells = np.array([texts_of(table, position) for position in range(table.shape[1])], object).T
        distinct, numbers = np.unique(cells.ravel(), return_inverse=True)
        found = featurise(distinct.tolist(), FINGERPRINT_BITS, self.descriptors)
        failures = {text: cause for text, cause in zip(distinct, found.failures, strict=True) if text and cause}
        note_unreadable(table, failures, int(np.count_nonzero(distinct)))
        # Only the molecules that were read have a row. The others take one that is added last.
        is_read = found.failures == ""
        rows = np.where(is_read, is_read.cumsum() - 1, -1)[numbers].reshape(cells.shape)
        counts = sparse.csr_array(np.pad(found.fingerprints, ((0, 1), (0, 0))), dtype=np.float32)
        values = np.pad(found.descriptors, ((0, 1), (0, 0)), constant_values=np.nan)
        bits, absent = [f"bit {number}" for number in range(FINGERPRINT_BITS)], (rows < 0).all(1)
        matrices = sparse.hstack([counts[own] for own in rows.T], "csr"), values[rows].reshape(len(rows), -1)
        names = ([f"{column} {name}" for column in self.columns for name in own] for own in (bits, self.descriptors))
        kinds = zip(matrices, names, (Content.COUNTS, Content.STANDARDISED), ("", "descriptors"), strict=True)
        return [as_view(table, matrix, own, content, absent, part) for matrix, own, content, part in kinds]
