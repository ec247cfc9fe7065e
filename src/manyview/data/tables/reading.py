"""Tables, folders and groups of columns in any form, as views of one list of samples."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from manyview.core.errors import InputError, examples, note, unknown
from manyview.data.tables import folders, mixed, planning
from manyview.data.tables.lone_table import one_table_error
from manyview.data.tables.samples import Tables
from manyview.data.tables.settings import Settings
from manyview.data.tables.view_matching import match_views
from manyview.io.tables.columns import as_numbers, match_columns, refuse_labels
from manyview.io.tables.joining import join
from manyview.io.tables.metadata import metadata_of
from manyview.io.tables.orientation import orient, orient_like
from manyview.io.tables.row_names import name_rows
from manyview.io.tables.schema import Schema
from manyview.io.tables.sources import open_tables
from manyview.io.tables.table import POSITION, Table, as_labels
from manyview.views.featuriser import Featuriser, RawView
from manyview.views.images.featuriser import paths_in
from manyview.views.tabular import units_of


def read(data: Any, settings: Settings, fitted: Schema | None, fewest_views: int = 2) -> Tables:
    """Open the views, find their ids, join them, set labels aside, and turn what is left into matrices.

    Args:
        fitted: How a run read its training data, which is then followed. Without it, the layout is guessed.
        fewest_views: How many matrices new data must give.

    Raises:
        InputError: If the data cannot be read in just one way.
    """
    with folders.as_files(data, fitted) as given:
        return _read(given, settings, fitted, fewest_views)


def _read(data: Any, settings: Settings, fitted: Schema | None, fewest_views: int) -> Tables:
    tables, file_labels = _open(data, settings, fitted)
    given, plans, fitted = (
        [table.name for table in tables],
        fitted.plans if fitted else None,
        fitted and fitted.as_given(),
    )
    if fitted:
        tables = match_views(tables, fitted, settings, isinstance(data, Mapping))
    else:
        tables = _choose_views(tables, settings)
        if len(tables) < fewest_views and not isinstance(tables[0], RawView):
            raise one_table_error(tables[0], data)
    reserved = [*settings.drop, *filter(None, [settings.label_column])]
    features = [name for table in tables for name in fitted.columns[table.name] or []] if fitted else []
    group = settings.group_column
    read_first = (settings.label_column, group, settings.batch)
    not_ids = set(map(str.casefold, (*reserved, *settings.keep, *features, *filter(None, [group, settings.batch]))))
    tables = name_rows(tables, settings.id_column, not_ids, fitted)
    as_they_lie = tables
    tables = [
        table.without([n for name in settings.drop if name not in read_first for n in table.find(name)])
        for table in tables
    ]
    if fitted:
        tables = [orient_like(table, fitted, settings.samples_in) for table in tables]
    else:
        tables = orient(tables, settings.samples_in, None if file_labels is None else len(file_labels))
        _check_reserved([*tables, *as_they_lie], reserved)
    mixed.check_folders_can_join(tables)
    ids, rows = join(tables)
    labels = _labels(tables, rows, settings.label_column, file_labels)
    if labels is None and not settings.label_column:
        labels = _labels(tables, rows, folders.FOLDER_LABELS, None)
    parts = _labels(tables, rows, folders.FOLDER_SPLIT, None)
    groups = _labels(tables, rows, group, None) if group else None
    batches = _labels(tables, rows, settings.batch, None) if settings.batch else None
    # A fitted run picks its own columns. If the labels or the groups are among them, it still needs them.
    used = set(map(str.casefold, features))
    aside = [name for name in read_first if name and name.casefold() not in used]
    tables = [table.without([n for name in (*settings.drop, *aside) for n in table.find(name)]) for table in tables]
    if fitted:
        tables = [match_columns(t, fitted.columns[t.name], fitted.widths[t.name]) for t in tables]
    else:
        planning.check_types(as_they_lie, settings)
    featurisers = {table.name: _featuriser(table, plans, settings) for table in tables}
    made = [_matrices(table, featurisers[table.name], settings, is_new=not fitted) for table in tables]
    matrices = [matrix for own in made for matrix in own]
    if len(matrices) < fewest_views and not fitted:
        raise one_table_error(matrices[0], None)
    samples = _with_values(ids, matrices, [own for own, views in zip(rows, made, strict=True) for _ in views], labels)
    if not len(samples.ids):
        raise InputError(f"{tables[0].origin}: none of its {len(ids):,} sample(s) has a value that the run can use.")
    samples.schema_fields = _schema_fields(tables, featurisers, made)
    if (pictures := _pictures(tables, rows, featurisers)) is not None:
        samples.pictures = pictures[ids.get_indexer(samples.ids)]
    samples.numbered = all(table.rows is None for table in tables)
    if groups is not None:
        samples.declared_groups = groups[ids.get_indexer(samples.ids)]
    kept = ids.get_indexer(samples.ids) if samples.skipped else slice(None)
    samples.metadata = metadata_of(tables, (own[kept] for own in rows), _used_headings(tables, samples))
    samples.label_heading = settings.label_column or ""
    if parts is not None:
        folders.keep_split(samples, parts[ids.get_indexer(samples.ids)])
    samples.any_scale = settings.any_scale
    samples.batch_column = settings.batch
    samples.batches = None if batches is None else batches[ids.get_indexer(samples.ids)]
    samples.unused = [name for name in given if name not in samples.tables]
    return samples


def _open(data: Any, settings: Settings, fitted: Schema | None) -> tuple[list[Table], np.ndarray | None]:
    """Return every view as it lies, and any labels that a file holds beside them."""
    cut, rest = mixed.take_apart(data, settings, fitted)
    wanted = [*fitted.names, *fitted.entries.values()] if fitted else settings.views
    whole, file_labels = ([], None) if rest is None and cut else open_tables(rest, settings.id_column, wanted)
    if not (tables := [*cut, *whole]):
        raise InputError("No views were given. Give one table for each.")
    if len({table.name.casefold() for table in tables}) < len(tables):
        raise InputError(f"Two of the views {examples(table.name for table in tables)} have one name. Rename one.")
    return tables, file_labels


def _used_headings(tables: list[Table], samples: Tables) -> list[Any]:
    """Return the headings among the tables' annotations that hold features, ids, or a folder's own layout."""
    features = [name for columns in samples.schema_fields["cut_views"].values() for name in columns]
    ids = [table.rows.name for table in tables if table.rows is not None]
    return [*features, *ids, folders.FOLDER_LABELS, folders.FOLDER_SPLIT]


def _pictures(tables: list[Table], rows: list[np.ndarray], plans: dict[str, Featuriser | None]) -> np.ndarray | None:
    """Return each sample's file in the first view of images, or "" where it has none."""
    for table, positions in zip(tables, rows, strict=True):
        if (plan := plans[table.name]) and plan.types[0] == "image":
            return np.array([*paths_in(table, 0), ""], object)[positions]
    return None


def _featuriser(table: Table, plans: dict[str, Any] | None, settings: Settings) -> Featuriser | None:
    """Return the view's featuriser: a run's saved one, or a new one if there is no run yet."""
    if plans is None:
        return planning.plan_for(table, settings)
    return planning.restored(plans[table.name]) if table.name in plans else None


def _matrices(table: Table, featuriser: Featuriser | None, settings: Settings, is_new: bool) -> list[Table]:
    matrices = featuriser.transform(table) if featuriser else [as_numbers(table)]
    if is_new and not isinstance(table, RawView):  # columns that the user has named are features, whatever their names
        refuse_labels(matrices[0], settings.keep)
        if not featuriser and table.rows is not None and table.rows.name == POSITION:
            # A frame's columns that an estimator has cut out get the units that they would get from a file.
            return [replace(matrices[0], content=units_of(table.shape[1], lambda: matrices[0].values))]
    return matrices


def _schema_fields(
    tables: list[Table], featurisers: dict[str, Featuriser | None], made: list[list[Table]]
) -> dict[str, Any]:
    """Return what a run must keep to read new data in the same way, as fields of `Schema`."""
    cut = {
        table.name: list(table.columns) for table in tables if isinstance(table, RawView) and table.columns is not None
    }
    folders = [table.name for table in tables if isinstance(table, RawView) and table.is_folder]
    return {
        "plans": {view: planning.saved(plan) for view, plan in featurisers.items() if plan},
        "cut_views": {view: columns for view, columns in cut.items() if view not in folders},
        "folder_views": folders,
        "turned": [table.name for table in tables if table.is_turned],
        "parts": {part.name: own[0].name for own in made for part in own[1:]},
        "entries": {table.name: table.slot.entry for table in tables if table.slot and table.slot.entry},
    }


def _choose_views(tables: list[Table], settings: Settings) -> list[Table]:
    by_name = {table.name.casefold(): table for table in tables}
    for name in settings.views:
        if name.casefold() not in by_name:
            raise unknown("view", name, dict.fromkeys(own for table in tables for own in table.beside or [table.name]))
    return [by_name[name] for name in dict.fromkeys(map(str.casefold, settings.views))] or tables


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
    listed_ids = list(ids) if skipped else []
    if skipped:
        ids, rows = ids[kept], [positions[kept] for positions in rows]
        labels = None if labels is None else labels[kept]
    views = [table.name for table in tables]
    by_view = dict(zip(views, tables, strict=True))
    return Tables(
        ids, by_view, dict(zip(views, rows, strict=True)), labels=labels, skipped=skipped, listed_ids=listed_ids
    )


def _empty_rows(values: Any) -> np.ndarray:
    empty = np.zeros(values.shape[0], bool)
    if values.dtype.kind == "f" and not sparse.issparse(values):
        suspects = np.flatnonzero(np.isnan(values[:, 0]))
        empty[suspects] = np.isnan(values[suspects]).all(1)
    return empty
