"""Tables in any form, as views of one list of samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, note, unknown
from manyview.core.samples import Samples
from manyview.data.tables import leaks
from manyview.data.tables.settings import Settings
from manyview.data.tables.view_matching import match_views
from manyview.io.tables.columns import as_numbers, match_columns, refuse_labels
from manyview.io.tables.joining import join
from manyview.io.tables.orientation import orient, orient_like
from manyview.io.tables.row_names import name_rows
from manyview.io.tables.schema import Schema
from manyview.io.tables.sources import open_tables
from manyview.io.tables.table import Table, as_labels


@dataclass
class Tables(Samples):
    """Each view's table as it lies, and `rows`: the row of it that holds each sample, or -1."""

    tables: dict[str, Table]
    rows: dict[str, np.ndarray]
    unused: list[str] = field(default_factory=list)
    any_scale: bool = False  # whether the user accepts values on another scale than the run's
    is_screened: bool = False  # whether the run's checks for scale and extreme values have been made

    @property
    def schema(self) -> Schema:
        columns = {name: None if t.columns is None else list(t.columns) for name, t in self.tables.items()}
        widths = {name: table.shape[1] for name, table in self.tables.items()}
        id_columns = {
            name: table.rows.name
            for name, table in self.tables.items()
            if table.rows is not None and isinstance(table.rows.name, str)
        }
        return Schema(columns, widths, self.unused, id_columns)

    def arrays(self) -> Iterable[np.ndarray]:
        for name, table in self.tables.items():
            values = table.values
            if sparse.issparse(values):
                yield from (values.data, values.indices, values.indptr)
            else:
                yield from np.array_split(values, 1 + values.size // 2**20)
            yield self.rows[name]

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        wanted = {name: places[rows] for name, places in self.rows.items()}
        return {
            "tables": {name: table.take_rows(wanted[name][wanted[name] >= 0]) for name, table in self.tables.items()},
            "rows": {name: np.where(places >= 0, np.cumsum(places >= 0) - 1, -1) for name, places in wanted.items()},
        }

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

    def view_count(self) -> int:
        return len(self.tables)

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


def _recognition() -> Any:
    """Import it late, as it needs the views' linear algebra, which needs `Tables`."""
    from manyview.data.tables import recognition

    return recognition


def read(data: Any, settings: Settings, fitted: Schema | None) -> Tables:
    tables, file_labels = open_tables(data, settings.id_column)
    if not tables:
        raise InputError("No views were given. Give one table for each.")
    given = [table.name for table in tables]
    tables = (
        match_views(tables, fitted, settings, isinstance(data, Mapping)) if fitted else _choose_views(tables, settings)
    )
    reserved = [*settings.drop, *filter(None, [settings.label_column])]
    features = [name for table in tables for name in fitted.columns[table.name] or []] if fitted else []
    group = settings.group_column
    not_ids = set(map(str.casefold, (*reserved, *settings.keep, *features, *filter(None, [group]))))
    tables = name_rows(tables, settings.id_column, not_ids, fitted)
    as_they_lie = tables
    tables = [
        table.without(
            [n for name in settings.drop if name not in (settings.label_column, group) for n in table.find(name)]
        )
        for table in tables
    ]
    if fitted:
        tables = [orient_like(t, fitted.columns[t.name], fitted.widths[t.name], settings.samples_in) for t in tables]
    else:
        tables = orient(tables, settings.samples_in, None if file_labels is None else len(file_labels))
        _check_reserved([*tables, *as_they_lie], reserved)
    ids, rows = join(tables)
    labels = _labels(tables, rows, settings.label_column, file_labels)
    groups = _labels(tables, rows, group, None) if group else None
    if group and not fitted:  # a fitted run picks its own columns, and this may be one of them
        reserved.append(group)
    tables = [table.without([n for name in reserved for n in table.find(name)]) for table in tables]
    if fitted:
        tables = [match_columns(t, fitted.columns[t.name], fitted.widths[t.name]) for t in tables]
    tables = [as_numbers(table) for table in tables]
    for table in [] if fitted else tables:
        refuse_labels(table, settings.keep)
    samples = _with_values(ids, tables, rows, labels)
    samples.numbered = all(table.rows is None for table in tables)
    if groups is not None:
        samples.declared_groups = groups[ids.get_indexer(samples.ids)]
    samples.any_scale = settings.any_scale
    samples.unused = [name for name in given if name not in samples.tables]
    return samples


def _choose_views(tables: list[Table], settings: Settings) -> list[Table]:
    by_name = {table.name.casefold(): table for table in tables}
    for name in settings.views:
        if name.casefold() not in by_name:
            raise unknown("view", name, (table.name for table in tables))
    chosen = [by_name[name] for name in dict.fromkeys(map(str.casefold, settings.views))] or tables
    if len(chosen) < 2:
        raise InputError(
            f"{chosen[0].origin}: is one view, and at least two are needed. Give one table for each view, "
            "or one file that holds several."
        )
    return chosen


def _check_reserved(tables: list[Table], reserved: list[str]) -> None:
    for name in reserved:
        if all(table.labels(name) is None for table in tables):
            raise unknown("column", name, (n for table in tables if table.columns is not None for n in table.columns))


def _labels(
    tables: list[Table], rows: list[np.ndarray], label_column: str | None, file_labels: np.ndarray | None
) -> np.ndarray | None:
    if label_column:
        labels = np.full(len(rows[0]), None, object)
        for table, positions in zip(tables, rows, strict=True):
            if (found := table.labels(label_column)) is not None:
                wanted = (positions >= 0) & pd.isna(labels)
                labels[wanted] = found[positions[wanted]]
        if pd.notna(labels).any():
            return as_labels(labels)
    if file_labels is not None and len(file_labels) != len(rows[0]):
        note(f"{tables[0].origin}: the file has {len(file_labels)} labels for {len(rows[0])} samples, so none is used.")
        return None
    return None if file_labels is None else as_labels(file_labels)


def _with_values(ids: pd.Index, tables: list[Table], rows: list[np.ndarray], labels: np.ndarray | None) -> Tables:
    """Count a row of nothing but gaps as a missing view, and skip the samples that have no view at all."""
    for number, table in enumerate(tables):
        absent = _empty_rows(table.values) | (False if table.absent is None else table.absent)
        if absent.any():
            rows[number] = np.where(absent[rows[number]], -1, rows[number])
    kept = np.logical_or.reduce([positions >= 0 for positions in rows])
    skipped = dict.fromkeys(map(str, ids[~kept]), "no values in any view")
    if skipped:
        ids, rows = ids[kept], [positions[kept] for positions in rows]
        labels = None if labels is None else labels[kept]
    views = [table.name for table in tables]
    by_view = dict(zip(views, tables, strict=True))
    return Tables(ids, by_view, dict(zip(views, rows, strict=True)), labels=labels, skipped=skipped)


def _empty_rows(values: Any) -> np.ndarray:
    empty = np.zeros(values.shape[0], bool)
    if values.dtype.kind == "f" and not sparse.issparse(values):
        suspects = np.flatnonzero(np.isnan(values[:, 0]))
        empty[suspects] = np.isnan(values[suspects]).all(1)
    return empty
