"""Views that are not whole tables: groups of one table's columns, and folders of images or clips."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.data.tables.folders import are_one_view, folder_view
from manyview.data.tables.settings import Settings
from manyview.io.cells.finding import holds_cells
from manyview.io.cells.views import is_annotated
from manyview.io.endings import SHEET_ENDINGS, ending_of
from manyview.io.tables.id_columns import are_ids, headed_ids, id_texts
from manyview.io.tables.layout import decimal_mark_of
from manyview.io.tables.row_names import blank_rows, refuse_summaries
from manyview.io.tables.schema import Schema
from manyview.io.tables.sources import open_file
from manyview.io.tables.table import Table, as_pandas, dense_frame, names
from manyview.io.tables.vocabulary import ID_COLUMN, UNNAMED_COLUMN
from manyview.views.featuriser import RawView, texts_of

# Columns that no view names are no features, so a heading such as ProductId, or none, is enough here.
ID_HEADING = re.compile(rf"(?i:{ID_COLUMN.pattern})|.*[a-z](Id|ID)|{UNNAMED_COLUMN.pattern}")
MOSTLY_DISTINCT = 0.9  # with more repeats, a column such as seller_id names something else than the samples


def take_apart(data: Any, settings: Settings, fitted: Schema | None) -> tuple[list[RawView], Any]:
    """Return the views that are cut from a table or are folders, and the rest of the data, or None if there is no more.

    The first table that has any of the named columns is the one that is cut.
    """
    if isinstance(data, list) and data and isinstance(data[0], RawView):
        return data, None
    wanted = fitted.cut_views if fitted else settings.columns
    is_named, data = isinstance(data, Mapping), as_pandas(data)
    if wanted and isinstance(data, pd.DataFrame):
        data = [data]
    if wanted and not fitted and is_annotated(data):
        raise InputError("An AnnData or MuData has views of its own. Choose among them with a list of their names.")
    if is_annotated(data) or not isinstance(data, Mapping | list | tuple):
        return [], data
    is_whole = not is_named and not (wanted and not fitted) and are_one_view(list(data), settings.split)
    if is_whole and not holds_cells(data[0]):
        return [folder_view(list(data), None, settings.split, fitted)], None
    views, rest = list[RawView](), {}
    for key, item in data.items() if isinstance(data, Mapping) else enumerate(data):
        path = Path(item).expanduser() if isinstance(item, str | Path) else None
        if path and path.is_dir() and not holds_cells(path):
            views.append(folder_view([path], str(key) if is_named else None, settings.split, fitted))
        elif (
            wanted and not is_named and (cut := _cut(path or as_pandas(item), wanted, settings, fitted, len(data) == 1))
        ):
            views, wanted = [*views, *cut], {}
        else:
            rest[key] = item
    if wanted and not fitted:
        raise InputError(f"No table has the columns of the views {examples(wanted)}. Give that table, or check them.")
    return views, (data if not views else rest if is_named and rest else list(rest.values()) or None)


def open_as_written(source: Any) -> Table | None:
    """Return a file or frame with every cell as it was written, or None if it cannot hold text."""
    if isinstance(source, pd.DataFrame):
        return Table("table", "The DataFrame", source, source.index, names(source.columns))
    if not isinstance(source, Path) or ending_of(source) not in SHEET_ENDINGS:
        return None
    table, *others = open_file(source, None, has_text=True)[0]
    if others:
        note(f"{source}: its columns are sought in the first sheet, and not in {examples(o.name for o in others)}.")
    table = table.take_rows(~blank_rows(table))
    refuse_summaries(names(table.column(0)), table.origin)
    return None if table.columns is None else table


def _cut(
    source: Any, wanted: Mapping[str, Any], settings: Settings, fitted: Schema | None, is_alone: bool
) -> list[RawView]:
    if (table := open_as_written(source)) is None:
        return []
    assert table.columns is not None
    found = {view: [_positions(table, pattern) for pattern in patterns] for view, patterns in wanted.items()}
    if not any(any(positions) for positions in found.values()) and (fitted or not is_alone):
        return []
    for view, patterns in wanted.items() if not fitted else ():
        for pattern, positions in zip(patterns, found[view], strict=True):
            if not positions:
                raise unknown(f"column of the view {view!r} in {table.origin}:", pattern, table.columns)
    chosen = {view: list(dict.fromkeys(n for own in found[view] for n in own)) for view in found if any(found[view])}
    if lacking := [view for view in found if view not in chosen] if is_alone and isinstance(source, Path) else []:
        note(f"{table.origin}: has no column of the view(s) {examples(lacking)}, so it is embedded from the others.")
    features = list(dict.fromkeys(n for own in chosen.values() for n in own))
    if fitted:
        remembered = next((fitted.id_columns[view] for view in wanted if view in fitted.id_columns), None)
        if (ids := _stated_ids(table, settings.id_column, remembered)) is None and remembered:
            note(
                f"{table.origin}: has no column {remembered!r}, so its ids are row numbers. Name one with --id-column."
            )
    elif (ids := _stated_ids(table, settings.id_column, None)) is None:
        ids = likely_ids(table, features)
    cells = dense_frame(table.values).set_axis(table.columns, axis=1).reset_index(drop=True)
    written = (cell for n in features if cells.dtypes.iloc[n].kind == "O" for cell in texts_of(table, n))
    shared: dict[str, Any] = {
        "annotations": cells.loc[:, ~cells.columns.duplicated()],
        "folder": table.folder,
        "decimal": decimal_mark_of(written, table.separator, table.origin),
    }
    return [
        RawView(
            view,
            f"{table.origin}, view {view!r}",
            cells.iloc[:, own].to_numpy(object),
            ids,
            table.columns[own],
            **shared,
        )
        for view, own in chosen.items()
    ]


def _positions(table: Table, pattern: str) -> list[int]:
    """Return the columns of this name, or else those that it matches as a pattern such as margin*."""
    assert table.columns is not None
    exact = table.find(pattern)
    return exact or [n for n, name in enumerate(table.columns) if fnmatchcase(name.casefold(), pattern.casefold())]


def _stated_ids(table: Table, named: str | None, remembered: str | None) -> pd.Index | None:
    """Return the ids in the column that the user or the run names, or else a frame's own index."""
    assert table.columns is not None
    if heading := named or remembered:
        # R and pandas leave the heading of their ids empty.
        unnamed = [0] * bool(heading == "id" and UNNAMED_COLUMN.fullmatch(table.columns[0]))
        for position in table.find(heading) or unnamed:
            return id_texts(table.column(position)).rename(heading)
    rows = table.rows
    if named and named != remembered and (rows is None or rows.name != named):
        raise unknown("id column", named, table.columns)
    return rows if rows is not None and rows.is_unique and not rows.equals(pd.RangeIndex(len(rows))) else None


def likely_ids(table: Table, features: list[int]) -> pd.Index | None:
    """Return the column that has the heading of ids, is no feature, and has the most distinct values.

    One with a few repeats or gaps is taken too, so that the join names them.
    """
    assert table.columns is not None
    free = {position: heading for position, heading in enumerate(table.columns) if position not in features}
    position, share = headed_ids(table, free, ID_HEADING)
    if share < MOSTLY_DISTINCT:
        return None
    return id_texts(table.column(position)).rename("id" if UNNAMED_COLUMN.fullmatch(free[position]) else free[position])


def check_folders_can_join(tables: list[Table]) -> None:
    """Raise InputError if a folder lies beside a table without ids, since the order of files says nothing of rows."""
    folders = [table.origin for table in tables if isinstance(table, RawView) and table.is_folder]
    for table in tables if folders else ():
        if not are_ids(table.rows):
            raise InputError(
                f"{table.origin}: no column was found whose ids name the files in {folders[0]}. Check that they "
                "belong together, and name the column of the files' names with --id-column."
            )
