"""Several matrices about one list of samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image
from scipy import sparse

from manyview.core.errors import InputError, or_cause
from manyview.core.samples import Samples
from manyview.data.tables import leaks
from manyview.io.tables.schema import Schema
from manyview.io.tables.table import Table, as_labels, positions_of
from manyview.views.images.decoding import decode

THUMBNAIL_SIZE = 128


@dataclass
class Tables(Samples):
    """Each view's table as it lies, and `rows`: the row of it that holds each sample, or -1."""

    tables: dict[str, Table]
    rows: dict[str, np.ndarray]
    unused: list[str] = field(default_factory=list)
    schema_fields: dict[str, Any] = field(default_factory=dict)  # those of `Schema` that are about featurisers
    pictures: np.ndarray | None = None  # each sample's file in the first view of images, or ""
    any_scale: bool = False  # whether the user accepts values on another scale than the run's
    is_screened: bool = False  # whether the run's checks for scale and extreme values have been made
    batch_column: str = ""  # as the recipe names it
    batches: np.ndarray | None = None  # each sample's, as text or None, if the data or its metadata has that column
    batch_maps: dict[str, Any] = field(default_factory=dict)  # the corrections of batches that are new to the run

    @property
    def schema(self) -> Schema:
        columns = {name: None if t.columns is None else list(t.columns) for name, t in self.tables.items()}
        widths = {name: table.shape[1] for name, table in self.tables.items()}
        id_columns = {
            name: table.rows.name
            for name, table in self.tables.items()
            if table.rows is not None and isinstance(table.rows.name, str)
        }
        return Schema(columns, widths, self.unused, id_columns, **self.schema_fields)

    def arrays(self) -> Iterable[np.ndarray]:
        for name, table in self.tables.items():
            values = table.values
            if sparse.issparse(values):
                yield from (values.data, values.indices, values.indptr)
            else:
                yield from np.array_split(values, 1 + values.size // 2**20)
            yield self.rows[name]
        if self.batches is not None:
            yield np.unique(self.batches.astype(str), return_inverse=True)[1]

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        wanted = {name: places[rows] for name, places in self.rows.items()}
        return {
            "tables": {name: table.take_rows(wanted[name][wanted[name] >= 0]) for name, table in self.tables.items()},
            "pictures": None if self.pictures is None else self.pictures[rows],
            "batches": None if self.batches is None else self.batches[rows],
            "rows": {name: np.where(places >= 0, np.cumsum(places >= 0) - 1, -1) for name, places in wanted.items()},
        }

    def set_metadata(self, metadata: Any) -> None:
        super().set_metadata(metadata)
        for position in positions_of(self.batch_column, metadata.columns)[:1] if self.batch_column else ():
            self.batches = as_labels(metadata.iloc[:, position])

    def picture(self, row: int) -> Any:
        if self.pictures is None:
            return None
        found = or_cause(_thumbnail, self.pictures[row])
        return Image.new("RGB", (THUMBNAIL_SIZE,) * 2, "white") if isinstance(found, str) else found

    def checksums(self) -> np.ndarray:
        return _recognition().checksums(self)

    def summaries(self) -> np.ndarray:
        return _recognition().summaries(self)

    @classmethod
    def profiles(cls, parts: Sequence["Tables"]) -> Iterable[np.ndarray]:
        return _recognition().profiles(parts)

    def feature_like(self, labels: np.ndarray, are_amounts: bool) -> str | None:
        return leaks.feature_like(self, labels, are_amounts)

    def feature_names(self) -> list[str]:
        return self.schema.feature_names

    def views_as_read(self) -> dict[str, tuple[Any, np.ndarray]]:
        return {name: (table, self.rows[name]) for name, table in self.tables.items()}

    def view_count(self) -> int:
        parts = self.schema_fields.get("parts", {})  # the matrices of one photo or text are one view to a user
        return len({parts.get(name, name) for name in self.tables})

    def view_names(self) -> list[str]:
        return list(self.tables)

    def only(self, views: list[str]) -> "Tables":
        return replace(self, tables={name: self.tables[name] for name in views})

    def in_order(self, view: str) -> bool:
        """Whether the view's table is just the samples, in their order."""
        return np.array_equal(self.rows[view], np.arange(self.tables[view].shape[0]))

    def held(self, view: str) -> tuple[Table, np.ndarray | slice]:
        """The view's rows for the samples that have it, in their order, and which those samples are."""
        if self.in_order(view):
            return self.tables[view], slice(None)
        holders = np.flatnonzero(self.rows[view] >= 0)
        if not holders.size:
            raise InputError(f"{self.tables[view].origin}: has no values. Leave it out.")
        return self.tables[view].take_rows(self.rows[view][holders]), holders


def _thumbnail(file: str) -> Image.Image:
    pixels = decode(file, THUMBNAIL_SIZE).pixels
    return Image.fromarray((pixels >> 8 * (pixels.itemsize - 1)).astype(np.uint8))


def _recognition() -> Any:
    """Import it late, as it needs the views' linear algebra, which needs `Tables`."""
    from manyview.data.tables import recognition

    return recognition
