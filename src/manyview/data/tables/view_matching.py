"""Telling which of a fitted model's views each new table is."""

import re
from dataclasses import replace

import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.data.tables.settings import Settings
from manyview.io.tables.schema import Schema
from manyview.io.tables.table import Table, names

ID_COLUMNS = 2  # a table may have row numbers as well as ids
RENAME = "Name the file or sheet after its view, or in Python pass a dict such as {{{view!r}: table}}."


def match_views(tables: list[Table], fitted: Schema, settings: Settings, by_name_only: bool) -> list[Table]:
    """Name each table after the fitted view that it is, and leave out those that the model does not use.

    Its name decides, else its columns' names, else their number. Its position only settles a tie within a full set.
    """
    given, tables = tables, [table for table in tables if not _is_spare_entry(table, tables, fitted, settings)]
    known = {name.casefold(): name for name in [*fitted.unused, *fitted.names]}
    has_all = len(tables) == len(known)
    # A made-up name such as view2 is a position, which means nothing unless every view was given.
    stated = [known.get(table.name.casefold()) if table.is_named or has_all else None for table in tables]
    pairs = [(table, view) for table, view in zip(tables, stated, strict=True) if view not in fitted.unused]
    options = []
    for position, (table, view) in enumerate(pairs):
        expected = view or (fitted.names[position] if len(pairs) == len(fitted.names) else None)
        if by_name_only:
            options.append([view] if view else [])
        elif view and table.is_named:
            options.append([_unless_contradicted(table, view, fitted, settings)])
        else:
            options.append(_possible_views(table, expected, fitted, settings))
        if table.slot:  # X and its layers have the same columns, but not the same values
            options[-1] = [own for own in options[-1] if own == view or fitted.entries.get(own, "") == table.slot.entry]
    # Names settle first, and each view that is settled narrows the choice for the other tables.
    matched: dict[int, str] = {}
    order = sorted(range(len(pairs)), key=lambda number: not (pairs[number][1] and pairs[number][0].is_named))
    for number in order * len(pairs):
        if number not in matched:
            options[number] = [view for view in options[number] if view not in matched.values()]
            if len(options[number]) == 1:
                matched[number] = options[number][0]
    _check_entries(given, set(matched.values()), fitted, settings)
    used = [pairs[number][0].beside for number in matched]
    for number, (table, _) in enumerate(pairs):
        is_replaced = not table.is_part and table.beside and table.beside in used  # by one of its layers
        if number not in matched and (options[number] or not is_replaced):
            _leave_out(table, options[number], fitted, may_skip=table.is_part and table.is_named and bool(matched))
    if not matched:
        raise InputError(f"{given[0].origin}: the model's views are {examples(fitted.names, 30)}. Give one.")
    return [replace(pairs[number][0], name=view) for number, view in sorted(matched.items())]


def _is_spare_entry(table: Table, tables: list[Table], fitted: Schema, settings: Settings) -> bool:
    """Whether it was read only because the model uses a layer or an `obsm` entry of that name in another modality."""
    if not (table.slot and table.slot.entry) or table.name in fitted.names:
        return False
    views = [
        view for view in _possible_views(table, None, fitted, settings) if fitted.entries.get(view) == table.slot.entry
    ]
    if table.columns is not None:
        return not views
    # Every modality may have an X_pca of one width, so only the features beside it tell whose it is.
    beside = [own for own in tables if own.beside == table.beside and own.slot and not own.slot.entry]
    owners = {view for own in beside for view in _by_column_names(own, fitted, settings)}
    rightful = {view.rpartition(":")[0] for view in views}
    return not views or table.is_part or bool(owners and "" not in rightful and not owners & rightful)


def _check_entries(given: list[Table], matched: set[str], fitted: Schema, settings: Settings) -> None:
    """Raise InputError if a modality is there without the layer or `obsm` entry that the model reads of it."""
    for view in fitted.entries.keys() - matched:
        group, _, key = fitted.entries[view].partition("/")
        for table in given:
            has_columns = group == "layers" and view in _by_column_names(table, fitted, settings)
            if table.slot and (has_columns or table.name == view.rpartition(":")[0]):
                raise InputError(
                    f"{table.origin}: has no {group}[{key!r}], which is the model's view {view!r}. Add that to it, "
                    "made in the same way as for the training data."
                )


def _leave_out(table: Table, options: list[str], fitted: Schema, may_skip: bool) -> None:
    """A workbook or MuData may hold more views than the model has. Any other table was meant to be used."""
    if options:
        raise InputError(
            f"{table.origin}: could be any of the model's views {examples(options, 30)}. "
            + RENAME.format(view=options[-1])
        )
    if not may_skip:
        views = ", ".join(f"{view!r} ({width} columns)" for view, width in fitted.widths.items())
        raise InputError(
            f"{table.origin}: is none of the model's views, or repeats one. They are {views}. "
            + RENAME.format(view=fitted.names[0])
        )
    note(f"{table.origin}: is none of the model's views, so it is left out.")


def _unless_contradicted(table: Table, view: str, fitted: Schema, settings: Settings) -> str:
    by_columns = _by_column_names(table, fitted, settings)
    if by_columns and view not in by_columns:
        raise InputError(
            f"{table.origin}: is named as the model's view {view!r}, but has the columns of {examples(by_columns)}. "
            "Rename the file or sheet, or give the right one."
        )
    return view


def _possible_views(table: Table, expected: str | None, fitted: Schema, settings: Settings) -> list[str]:
    """`expected` is the view at this table's position, if a table was given for every view."""
    views = _by_column_names(table, fitted, settings) or _by_width(table, fitted, settings)
    if expected is None or (views and expected not in views):
        return views
    if not table.is_named:  # if it fits no view, matching the columns will say what is wrong
        return [expected]
    # Files may come in any order, as from a wildcard, so their names must agree: rna_test is rna_train.
    others = [_words(view) for view in views if view != expected]
    own, words = _words(expected).difference(*others), _words(table.name)
    is_confirmed = words & own and not any(words & (other - _words(expected)) for other in others)
    return [expected] if views and is_confirmed else views


def _words(name: str) -> set[str]:
    return set(re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def _by_column_names(table: Table, fitted: Schema, settings: Settings) -> list[str]:
    """The views whose columns the table has: just those, or else those among others, or else most of them."""
    wanted = {view: set(map(str.casefold, columns)) for view, columns in fitted.columns.items() if columns}
    for axis in _feature_axes(table, settings) if wanted else []:
        given = set(map(str.casefold, _names_along(table, axis)))
        shares = {view: len(columns & given) / len(columns) for view, columns in wanted.items()}
        extra = {view: len(given) - len(wanted[view]) for view, share in shares.items() if share == 1}
        if extra and min(extra.values()) <= _spare_columns(settings):
            return [view for view in extra if extra[view] == min(extra.values())]
        if views := list(extra) or [view for view, share in shares.items() if share > 0.5]:
            return views
    return []


def _by_width(table: Table, fitted: Schema, settings: Settings) -> list[str]:
    """The views that the table is as wide as. Where both have column names, only those count."""
    spare = _spare_columns(settings) if isinstance(table.values, pd.DataFrame) else 0
    return [
        view
        for view, width in fitted.widths.items()
        if (fitted.columns[view] is None or table.columns is None)
        and any(0 <= table.shape[axis] - width <= spare for axis in _feature_axes(table, settings))
    ]


def _spare_columns(settings: Settings) -> int:
    """How many columns may yet turn out not to be features."""
    return ID_COLUMNS + len(settings.drop) + bool(settings.label_column)


def _feature_axes(table: Table, settings: Settings) -> list[int]:
    return {"auto": [1, 0], "rows": [1], "columns": [0]}[settings.samples_in] if table.may_turn else [1]


def _names_along(table: Table, axis: int) -> list[str]:
    if axis == 1:
        return [] if table.columns is None else table.columns.tolist()
    if table.rows is not None and not isinstance(table.rows, pd.RangeIndex):
        return names(table.rows).tolist()
    has_text = isinstance(table.values, pd.DataFrame) and table.shape[1] and table.column(0).dtype.kind == "O"
    return names(table.column(0)).tolist() if has_text else []
