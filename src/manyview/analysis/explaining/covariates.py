"""Columns of metadata as numbers, categories and survival times, each tested against the factors."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, InputWarning, examples, unknown
from manyview.core.threads import ignoring
from manyview.evaluation import associations
from manyview.evaluation.targets import are_missing_codes, stray_words, task_of
from manyview.io.tables.layout import NUMBER, decimal_mark_of
from manyview.io.tables.table import as_labels, names, positions_of

FEWEST_VALUES = 8
FEWEST_EVENTS = 3
MOST_COVARIATES = 500
EVENT_HEADING = re.compile(r"(.+[ _.]|)event", re.IGNORECASE)
TIME_UNITS = ("time", "days", "weeks", "months", "years")
EVENT_WORDS = dict.fromkeys(("1", "true", "yes", "dead", "deceased", "died"), 1.0) | dict.fromkeys(
    ("0", "false", "no", "alive", "living", "censored"), 0.0
)
TESTS = {"number": "Spearman", "category": "Kruskal-Wallis", "survival": "Cox"}


class Covariate(NamedTuple):
    """One thing that is known about the samples.

    Attributes:
        name: Its column's heading. For survival, the two headings with a comma between them.
        kind: Which test suits it.
        rows: The positions of the samples for which it is known.
        values: Those samples' numbers, classes or times.
        events: For survival, whether each of those samples had the event.
    """

    name: str
    kind: Literal["number", "category", "survival"]
    rows: np.ndarray
    values: np.ndarray
    events: np.ndarray | None = None


def covariates_in(metadata: pd.DataFrame, survival: Sequence[Sequence[str]], notes: list[str]) -> list[Covariate]:
    """Return the columns that can be tested.

    Args:
        metadata: A row for each sample.
        survival: Pairs of a time's and an event's heading. Without any, headings such as os_days and os_event pair.
        notes: It gets a sentence for whatever was guessed or left out.

    Raises:
        InputError: If a pair that was named is not a time and an event.
    """
    headings, found, paired = names(metadata.columns), [], set[str]()
    for pair in survival or _likely_pairs(headings):
        time, event = (_heading(name, headings) for name in pair)
        try:
            found.append(_survival(metadata[time], metadata[event], notes))
        except InputError as error:
            if survival:
                raise
            notes.append(f"{time!r} and {event!r} are not tested as survival. {error}")
            continue
        paired |= {time, event}
        if not survival:
            notes.append(f"{time!r} and {event!r} are taken as a survival time and its event.")
    causes: dict[str, list[str]] = {}
    others = [heading for heading in headings if heading not in paired]
    if len(others) > MOST_COVARIATES:  # the rest of a wide table is more likely features that no view names
        causes[f"Only the first {MOST_COVARIATES} columns are covariates."] = others[MOST_COVARIATES:]
    for heading in others[:MOST_COVARIATES]:
        try:
            found.append(_covariate(metadata[heading], notes))
        except InputError as error:
            causes.setdefault(str(error), []).append(heading)
    notes += [f"Not tested: {examples(columns, 10)}. {cause}" for cause, columns in causes.items()]
    return found


def associations_of(factors: pd.DataFrame, covariates: Sequence[Covariate]) -> pd.DataFrame:
    """Test each factor against each covariate. The rows come by rising p-value, and are adjusted all together."""
    matrix, rows = factors.to_numpy(float), []
    for name, kind, known, values, events in covariates:
        varies = np.ptp(matrix[known], axis=0) > 0
        if not (columns := matrix[known][:, varies]).size:
            continue
        if events is not None:
            effects, p_values = associations.cox(columns, values, events)
        elif kind == "number":
            effects, p_values = associations.spearman(columns, values)
        else:
            effects, p_values = associations.kruskal_wallis(columns, pd.factorize(values)[0])
        tested = zip(factors.columns[varies], effects, p_values, strict=True)
        rows += [(factor, name, TESTS[kind], len(known), effect, p) for factor, effect, p in tested]
    table = pd.DataFrame(rows, columns=["factor", "covariate", "test", "samples", "effect", "p_value"])
    table["p_adjusted"] = associations.adjusted(table.p_value.to_numpy(float))
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def _heading(name: str, headings: pd.Index) -> str:
    if not (positions := positions_of(name, headings)):
        raise unknown("column of the metadata", name, headings)
    return headings[positions[0]]


def _likely_pairs(headings: pd.Index) -> list[tuple[str, str]]:
    """A heading such as `status` is never guessed, as it may as well be the arm of a time course."""
    pairs = []
    for event in filter(None, map(EVENT_HEADING.fullmatch, headings)):
        wanted = {(event[1] + unit).casefold() for unit in TIME_UNITS}
        if len(times := [heading for heading in headings if heading.casefold() in wanted]) == 1:
            pairs.append((times[0], event[0]))
    return pairs


def _cells(column: pd.Series, notes: list[str]) -> np.ndarray:
    """Return the column as text, with decimal points, and with None for a missing value or a code for one."""
    with ignoring(InputWarning):  # its notes would speak of labels
        cells = as_labels(column)
    numbers = {cell for cell in set(cells) - {None} if NUMBER.fullmatch(cell)}
    if any("," in cell for cell in numbers) and decimal_mark_of(sorted(numbers), ",", "The metadata") == ",":
        cells = np.array([cell.replace(",", ".") if cell in numbers else cell for cell in cells], object)
    if (coded := are_missing_codes(cells)).any():
        notes.append(f"In {column.name!r}, {examples(sorted(set(cells[coded])))} is taken for a missing value.")
    return np.where(coded, np.array(None), cells)


def _numbers(cells: np.ndarray, heading: object, notes: list[str]) -> np.ndarray:
    """A word such as `unknown` among numbers is a missing value. One such as `>90` is not, as it tells something."""
    numbers = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(float)
    unread = list(dict.fromkeys(cells[pd.notna(cells) & ~np.isfinite(numbers)]))
    if unread and (not stray_words(cells) or re.search(r"\d", "".join(unread))):
        raise InputError(f"{heading!r} holds {examples(unread, 3)} in place of numbers. Replace or empty those cells.")
    if unread:
        notes.append(f"In {heading!r}, {examples(unread, 3)} is taken for a missing value.")
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _covariate(column: pd.Series, notes: list[str]) -> Covariate:
    cells, name = _cells(column, notes), str(column.name)
    is_number = pd.notna(cells).any() and column.dtype != "category" and task_of(cells) == "regress"
    values = _numbers(cells, name, notes) if is_number else cells
    rows = np.flatnonzero(pd.notna(values))
    distinct = len(set(values[rows]))
    if len(rows) < FEWEST_VALUES:
        raise InputError(f"A covariate needs values for at least {FEWEST_VALUES} samples.")
    if distinct < 2:
        raise InputError("A covariate needs at least two different values.")
    if not is_number and 2 * distinct > len(rows):
        raise InputError("Text that hardly repeats, such as names or dates, is no category.")
    return Covariate(name, "number" if is_number else "category", rows, values[rows])


def _survival(time: pd.Series, event: pd.Series, notes: list[str]) -> Covariate:
    times, cells = _numbers(_cells(time, notes), time.name, notes), _cells(event, notes)
    # cBioPortal writes 1:DECEASED and 0:LIVING.
    codes = {cell: EVENT_WORDS.get(cell.partition(":")[0].casefold()) for cell in set(cells) - {None}}
    if unread := sorted(cell for cell, code in codes.items() if code is None):
        raise InputError(
            f"The events in {event.name!r} include {examples(unread, 3)}. "
            "Write 1 for an event and 0 for a censored time, and name the time's column first."
        )
    if (times < 0).any():
        raise InputError(f"The times in {time.name!r} include {np.nanmin(times):g}. Correct or empty negative times.")
    events = np.array([codes.get(cell, np.nan) for cell in cells], float)
    rows = np.flatnonzero(~np.isnan(times + events))
    if len(rows) < FEWEST_VALUES or events[rows].sum() < FEWEST_EVENTS or not np.ptp(times[rows]):
        raise InputError(
            f"Survival needs {FEWEST_VALUES} samples with differing times and {FEWEST_EVENTS} events; {time.name!r} "
            f"and {event.name!r} have {len(rows)} and {events[rows].sum():.0f}. Check the two columns."
        )
    return Covariate(f"{time.name},{event.name}", "survival", rows, times[rows], events[rows] > 0)
