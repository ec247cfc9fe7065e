"""Numbers, categories and dates, which may share one view."""

import re
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, InputWarning, examples, note
from manyview.core.memory import require_memory
from manyview.core.threads import ignoring
from manyview.io.tables.columns import as_numbers
from manyview.io.tables.table import Content, Matrix, Table, as_labels, dense_frame, names
from manyview.io.tables.vocabulary import MISSING
from manyview.views.featuriser import ColumnType, Featuriser, as_view, texts_of

MOST_LEVELS = 500  # of a category; rarer ones count as unseen
UNLIKE_UNITS = 10  # the ratio between two columns' spreads from which each is standardised
MOST_MIXED_COLUMNS = 32  # a wider view is one assay, whose columns differ in spread but not in units
NUMBERED_MONTHS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y")
NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
DATE_DIGITS = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})($|[ T,])")
ISO = "ISO8601"
TIME_OF_DAY = r"(?i),? \d\d?:\d\d(:\d\d)?( ?[AP]M)?$"
DATE_PARTS = ("day", "season (cosine)", "season (sine)")
YEAR = 365.2425
CAPITALS = re.compile(r"[A-Z]{2,5}")  # a code such as EU or APAC
NA_NOTES = {
    True: "taken as a level, as for North America. If it means a missing value, empty those cells.",
    False: "taken as a missing value. If it is a level, spell it out.",
}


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
                cells = names(table.column(position)).tolist()
                if "NA" in cells:
                    note(f"{table.origin}: in column {name!r}, NA is {NA_NOTES[is_na_a_level(cells)]}")
                counts = pd.Series(_spelt_alike(cells, is_na_a_level(cells))).value_counts()
                self.levels[name] = sorted(counts.index[:MOST_LEVELS])
            elif kind == "date":
                self.date_formats[name] = _only_format(texts_of(table, position), f"{table.origin}: column {name!r}")
        if set(types) == {"category"}:
            self.content = Content.FEATURES
        elif set(types) == {"counts"}:
            self.content = Content.COUNTS
        elif set(types) == {"number"}:
            self.content = units_of(table.shape[1], lambda: self.transform(table)[0].values)
        elif "counts" in types:
            raise InputError(f"{table.origin}: only some of its columns are counts. Give those a view of their own.")
        return self

    def transform(self, table: Table) -> list[Table]:
        parts, headings, drifting = [], list[str](), list[int]()
        for position, (name, kind) in enumerate(zip(self.columns, self.types, strict=True)):
            if kind == "category":
                parts.append(self._indicators(table, position))
                headings += [f"{name}={level}" for level in self.levels[name]]
            elif kind == "date":
                parts.append(self._days(table, position))
                drifting += range(len(headings), len(headings) + len(DATE_PARTS))
                headings += [f"{name}: {part}" for part in DATE_PARTS]
            else:
                parts.append(_numbers(table, position))
                headings.append(name)
        values = np.column_stack(parts)
        view = as_view(table, values, headings, self.content, np.isnan(values).all(1))
        return [replace(view, drifting=tuple(drifting))]

    def _indicators(self, table: Table, position: int) -> np.ndarray:
        name, texts = self.columns[position], names(table.column(position))
        levels = self.levels[name]
        known, given = np.split(_spelt_alike([*levels, *texts], "NA" in levels), [len(levels)])
        require_memory(8 * len(texts) * len(levels), f"{table.origin}: column {name!r}", "Use fewer rows or levels.")
        numbers = pd.Series(given).map({level: number for number, level in enumerate(known)}).fillna(-1)
        indicators = np.eye(len(levels) + 1, len(levels), dtype=np.float32)[numbers.to_numpy(int)]  # -1 gives zeros
        is_missing = pd.isna(given)
        if (unseen := (numbers < 0).to_numpy() & ~is_missing).any() and len(levels) < MOST_LEVELS:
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
        days = (dates.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return np.column_stack([days, np.cos(2 * np.pi * days / YEAR), np.sin(2 * np.pi * days / YEAR)])


def units_of(width: int, numbers: Callable[[], Matrix]) -> Content:
    """Return whether named columns of numbers are in like units, or have spreads too far apart for that.

    Args:
        width: How many columns there are.
        numbers: Returns their values, which a wide view need not work out.
    """
    if width > MOST_MIXED_COLUMNS:
        return Content.MEASUREMENTS
    with np.errstate(all="ignore"):  # an infinite value is refused later, by its place
        spreads = dense_frame(numbers()).std().loc[lambda own: own > 0]
    return Content.MIXED_UNITS if spreads.max() > UNLIKE_UNITS * spreads.min() else Content.MEASUREMENTS


def is_na_a_level(cells: Collection[str]) -> bool:
    """Return whether a category has NA as a level: among codes like it, or if missing values are written as nothing."""
    are_codes = [bool(CAPITALS.fullmatch(cell)) for cell in cells if cell not in MISSING]
    return "NA" in cells and ("" in cells or 2 * sum(are_codes) >= len(are_codes))


def looks_like_date(text: str) -> bool:
    """Return whether a cell is meant as a date, even one that cannot be read."""
    alone = pd.Series([text])
    return bool(DATE_DIGITS.match(text)) or any(_dates(alone, form).notna().all() for form in NAMED_MONTHS)


def _dates(texts: pd.Series, form: str) -> pd.Series:
    if form != ISO:
        texts = texts.str.replace(TIME_OF_DAY, "", regex=True)
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.as_unit("us")


def _only_format(texts: list[str], where: str) -> str:
    """Return the format of a column of dates, or raise InputError if it has none or several."""
    distinct = pd.Series(list(filter(None, dict.fromkeys(texts))), dtype=object)
    readings = {form: _dates(distinct, form) for form in (ISO, *NUMBERED_MONTHS, *NAMED_MONTHS)}
    best = max(readings, key=lambda form: readings[form].count())
    if len(unread := distinct[readings[best].isna()]):
        raise InputError(
            f"{where}: {examples(unread, 2)} cannot be read as dates like the rest. Write them as 2024-12-31."
        )
    if any(own.notna().all() and not own.equals(readings[best]) for own in readings.values()):
        raise InputError(
            f"{where}, with {examples(distinct, 2)}, could be read with the day first or the month first. Write them "
            "as 2024-12-31."
        )
    return best


def _spelt_alike(texts: list[str], keeps_na: bool) -> np.ndarray:
    """Return one spelling for each level, and None for a missing value, by the rule for the names of classes."""
    with ignoring(InputWarning):
        levels = as_labels([unicodedata.normalize("NFKC", text).removesuffix(".") or text for text in texts])
    levels[[keeps_na and text == "NA" for text in texts]] = "NA"
    return levels


def _numbers(table: Table, position: int) -> np.ndarray:
    column = table.column(position)
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    texts = texts_of(table, position)
    with suppress(ValueError):
        if table.decimal == "." and "_" not in "".join(texts):  # which `float` would pass over
            return np.array([text or "nan" for text in texts], float)
    # The slow way reads decimal commas and TRUE, and names a cell that is no number.
    return as_numbers(table.take_columns(np.array([position]))).values[:, 0]
