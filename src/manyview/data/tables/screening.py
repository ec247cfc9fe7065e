"""Checking each view's values against those of the training samples, and telling the user what was found."""

from dataclasses import replace

import numpy as np

from manyview.core.errors import InputError, examples, note
from manyview.data.tables.samples import Tables
from manyview.data.tables.space.extremes import FEWEST_SAMPLES, Cells, Screen, Screened
from manyview.data.tables.space.scale import Scale
from manyview.io.tables.table import Content, Matrix, Table


def measured(samples: Tables) -> list[str]:
    """Return the views that hold users' own numbers. A featuriser's have no codes, units or outliers."""
    kinds = (Content.MEASUREMENTS, Content.MIXED_UNITS)
    return [name for name, table in samples.tables.items() if table.content in kinds]


def steady_values(table: Table) -> Matrix:
    """Return the values whose scale is checked: all of them, but with NaN for those that are made from dates."""
    if not table.drifting:
        return table.values
    return np.where(np.isin(np.arange(table.shape[1]), table.drifting), np.nan, table.values)


def fit_screens(samples: Tables) -> dict[str, Screen]:
    """Return a screen for each view that has enough samples to tell what is extreme."""
    tables = {name: samples.held(name)[0] for name in measured(samples)}
    return {name: Screen.fit(table.values) for name, table in tables.items() if table.shape[0] >= FEWEST_SAMPLES}


def screened(samples: Tables, screens: dict[str, Screen], scales: dict[str, Scale]) -> Tables:
    """Return the samples with their missing-value codes removed and their outliers capped, which a note names.

    Raises:
        InputError: If a view is on another scale than it was in training, unless `samples.any_scale` allows that.
    """
    if samples.is_screened:
        return samples
    tables, rows = dict(samples.tables), dict(samples.rows)
    for name, table in samples.tables.items():
        screen = screens.get(name)
        columns = range(1, table.shape[1] + 1) if table.columns is None else table.columns
        if name in scales and (ranges := scales[name].mismatch(steady_values(table), screen, columns)):
            if samples.any_scale:  # the limits of another scale would cap nearly every value
                continue
            raise InputError(
                f"{table.origin}: is on another scale than the run's view {name!r}. {ranges} Prepare it as "
                "the training data was prepared: the same logarithm, normalisation and units. If it is right as it "
                "is, pass --any-scale, or in Python call model.set_params(settings={'any_scale': True})."
            )
        if screen and (found := screen.apply(table.values)).values is not table.values:
            _describe(table, found)
            tables[name] = table.with_values(found.values)
            rows[name] = np.where(np.isin(rows[name], found.absent), -1, rows[name])
    return replace(samples, tables=tables, rows=rows, is_screened=True)


def _describe(table: Table, found: Screened) -> None:
    sentences = []
    if len(found.coded.rows):
        distinct = np.unique(found.coded.values)
        codes = " and ".join(f"{code:.8g}" for code in distinct[-3:]) + (" and the like" if len(distinct) > 3 else "")
        sentences.append(f"took {codes} for a missing value in {_places(table, found.coded)}")
    if len(found.capped.rows):
        largest = found.capped.values[np.abs(found.capped.values).argmax()]
        sentences.append(f"capped extreme values, such as {largest:.6g}, in {_places(table, found.capped)}")
    note(f"{table.origin}: {', and '.join(sentences)}. To use every value as it is, fit with --set robust=false.")


def _places(table: Table, cells: Cells) -> str:
    """Name the samples with the most such cells, and the columns too if they are few."""
    rows, counts = np.unique(cells.rows, return_counts=True)
    worst, columns = rows[np.argsort(-counts, kind="stable")[:6]], np.unique(cells.columns)
    named = examples(worst if table.rows is None else table.rows[worst])
    where = f"{len(cells.rows):,} cell(s) of {len(rows):,} sample(s): {named}"
    if len(columns) <= 5:
        where += f", in column(s) {examples(columns + 1 if table.columns is None else table.columns[columns])}"
    return where
