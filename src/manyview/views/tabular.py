"""Numbers, categories and dates, which may share one view."""

from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, InputWarning, examples, note
from manyview.core.threads import ignoring
from manyview.io.tables.columns import as_numbers
from manyview.io.tables.layout import decimal_mark
from manyview.io.tables.table import Content, Table, as_labels
from manyview.views.featuriser import ColumnType, Featuriser, as_view, texts_of

MOST_LEVELS = 500  # of a category; rarer ones count as unseen
UNLIKE_UNITS = 10  # the ratio between two columns' spreads from which each is standardised
MOST_MIXED_COLUMNS = 200  # a wider view is one assay, whose columns differ in spread but not in units
DATE_FORMATS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%b %d, %Y")
ISO = "ISO8601"
DATE_PARTS = ("day", "season (cosine)", "season (sine)")
YEAR = 365.2425


class Tabular(Featuriser, tag=True):
    """Numbers as they are, an indicator for each level of a category, and a date as its day and its season.

    Attributes:
        levels: For each category.
        date_formats: For each date.
        content: What the matrix holds.
    """

    levels: dict[str, list[str]]
    date_formats: dict[str, str]
    content: Content

    @classmethod
    def fit(cls, table: Table, columns: list[str], types: list[ColumnType]) -> Self:
        """Find each category's levels, each date's format, and whether the numbers are in like units.

        Raises:
            InputError: If a column of dates could be read in two ways, or in none.
        """
        self = cls(columns, types, {}, {}, Content.MIXED_UNITS)
        for position, (name, kind) in enumerate(zip(columns, types, strict=True)):
            if kind == "category":
                counts = pd.Series(_spelt_alike(texts_of(table, position))).value_counts()
                self.levels[name] = sorted(counts.index[:MOST_LEVELS])
            elif kind == "date":
                self.date_formats[name] = _only_format(texts_of(table, position), f"{table.origin}: column {name!r}")
        if set(types) == {"category"}:
            self.content = Content.FEATURES
        elif set(types) == {"counts"}:
            self.content = Content.COUNTS
        elif set(types) == {"number"}:
            spreads = pd.DataFrame(self.transform(table)[0].values).std().loc[lambda own: own > 0]
            if len(columns) > MOST_MIXED_COLUMNS or not spreads.max() > UNLIKE_UNITS * spreads.min():
                self.content = Content.MEASUREMENTS
        return self

    def transform(self, table: Table) -> list[Table]:
        parts, names = [], list[str]()
        for position, (name, kind) in enumerate(zip(self.columns, self.types, strict=True)):
            if kind == "category":
                parts.append(self._indicators(table, position))
                names += [f"{name}={level}" for level in self.levels[name]]
            elif kind == "date":
                parts.append(self._days(table, position))
                names += [f"{name}: {part}" for part in DATE_PARTS]
            else:
                parts.append(_numbers(table, position))
                names.append(name)
        values = np.column_stack(parts)
        return [as_view(table, values, names, self.content, np.isnan(values).all(1))]

    def _indicators(self, table: Table, position: int) -> np.ndarray:
        name, texts = self.columns[position], texts_of(table, position)
        levels = self.levels[name]
        known, given = np.split(_spelt_alike([*levels, *texts]), [len(levels)])
        indicators = (given[:, None] == known).astype(float)
        is_missing = pd.isna(given)
        if (unseen := ~indicators.any(1) & ~is_missing).any() and len(levels) < MOST_LEVELS:
            note(
                f"{table.origin}: column {name!r} has {unseen.sum():,} value(s) that the run has not seen, which "
                f"count as none of its levels: {examples(dict.fromkeys(given[unseen]))}."
            )
        indicators[is_missing] = np.nan
        return indicators

    def _days(self, table: Table, position: int) -> np.ndarray:
        texts, form = pd.Series(texts_of(table, position)), self.date_formats[self.columns[position]]
        # Spreadsheets and frames give their own dates in ISO's form, whatever the training file had.
        dates = _dates(texts, form).fillna(_dates(texts, ISO))
        for row in np.flatnonzero(dates.isna() & (texts != "")).tolist():
            raise InputError(f"{table.place(row, position)}: {texts[row]!r} is not a date. Write it as 2024-12-31.")
        days = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)
        return np.column_stack([days, np.cos(2 * np.pi * days / YEAR), np.sin(2 * np.pi * days / YEAR)])


def date_formats(texts: list[str]) -> list[str]:
    """Return the formats in which every one of these texts, but for empty ones, is a date."""
    distinct = pd.Series(list(filter(None, dict.fromkeys(texts))), dtype=object)
    if not distinct.str.contains(r"\d{4}").all() or not distinct.str.contains(r"\d[-/. ,]+\w+[-/. ,]+\d|^\w{3} ").all():
        return []
    return [form for form in (ISO, *DATE_FORMATS) if _dates(distinct, form).notna().all()]


def _dates(texts: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.as_unit("us")


def _only_format(texts: list[str], where: str) -> str:
    formats, given = date_formats(texts), pd.Series(texts, dtype=object)
    if not formats or not all(_dates(given, form).equals(_dates(given, formats[0])) for form in formats[1:]):
        cause = "could be read with the day first or the month first" if formats else "does not hold dates of one form"
        raise InputError(f"{where}, with {examples(filter(None, texts), 2)}, {cause}. Write them as 2024-12-31.")
    return formats[0]


def _spelt_alike(texts: list[str]) -> np.ndarray:
    """Return one spelling for each level, and None for a missing value, by the rule for the names of classes."""
    with ignoring(InputWarning):
        return as_labels(texts)


def _numbers(table: Table, position: int) -> np.ndarray:
    column = table.column(position)
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    texts = texts_of(table, position)
    with suppress(ValueError):
        if "_" not in "".join(texts):  # which `float` would pass over
            return np.array([text or "nan" for text in texts], float)
    # The slow way reads decimal commas and TRUE, and names a cell that is no number.
    mark = decimal_mark(texts, "\t", table.origin)
    alone = replace(table.take_columns(np.array([position])), values=pd.DataFrame(texts, dtype=object), decimal=mark)
    return as_numbers(alone).values[:, 0]
