"""Views that are not whole tables: groups of one table's columns, folders of images or clips, and a search's query."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.data.tables.planning import TABULAR, guess_type
from manyview.data.tables.settings import Settings
from manyview.io.endings import IMAGE_ENDINGS, SHEET_ENDINGS, VIDEO_ENDINGS, ending_of
from manyview.io.folders import ending, find_files, folder_labels
from manyview.io.tables.schema import Schema
from manyview.io.tables.sources import open_file
from manyview.io.tables.table import Table, as_pandas, dense_frame, names
from manyview.io.tables.vocabulary import ID_COLUMN, UNNAMED_COLUMN
from manyview.views.featuriser import Cells, texts_of

FILE_COLUMN, FOLDER_LABELS = "file", "class folder"  # the column and the annotation of a view that is a folder
CAMEL_ID = re.compile(r".*[a-z](Id|ID)")


def take_apart(data: Any, settings: Settings, fitted: Schema | None) -> tuple[list[Cells], Any]:
    """Return the views that are cut from a table or are folders, and the rest of the data, or None if there is no more.

    The first table that has any of the named columns is the one that is cut.
    """
    if isinstance(data, list) and data and isinstance(data[0], Cells):
        return data, None
    wanted = fitted.cut_views if fitted else settings.columns
    is_named, data = isinstance(data, Mapping), as_pandas(data)
    if wanted and isinstance(data, pd.DataFrame):
        data = [data]
    if not isinstance(data, Mapping | list | tuple):
        return [], data
    views, rest = list[Cells](), {}
    for key, item in data.items() if isinstance(data, Mapping) else enumerate(data):
        path = Path(item).expanduser() if isinstance(item, str | Path) else None
        if path and path.is_dir():
            views.append(_folder_view(path, str(key) if is_named else None, fitted))
        elif (
            wanted and not is_named and (cut := _cut(path or as_pandas(item), wanted, settings, fitted, len(data) == 1))
        ):
            views, wanted = [*views, *cut], {}
        else:
            rest[key] = item
    if wanted and not fitted:
        raise InputError(f"No table has the columns of the views {examples(wanted)}. Give that table, or check them.")
    return views, (data if not views else rest if is_named and rest else list(rest.values()) or None)


def _opened(source: Any) -> Table | None:
    """Return a file or frame with every cell as it was written, or None if it cannot hold text."""
    if isinstance(source, pd.DataFrame):
        return Table("table", "The DataFrame", source, source.index, names(source.columns))
    if not isinstance(source, Path) or ending_of(source) not in SHEET_ENDINGS:
        return None
    table = open_file(source, None, has_text=True)[0][0]
    cells = dense_frame(table.values)
    return (
        table.take_rows(~(cells.isna() | (cells == "")).all(axis=1).to_numpy()) if table.columns is not None else None
    )


def _cut(
    source: Any, wanted: Mapping[str, Any], settings: Settings, fitted: Schema | None, is_alone: bool
) -> list[Cells]:
    if (table := _opened(source)) is None:
        return []
    assert table.columns is not None
    found = {view: [_positions(table, pattern) for pattern in patterns] for view, patterns in wanted.items()}
    if not any(any(positions) for positions in found.values()) and (fitted or not is_alone):
        return []
    for view, patterns in wanted.items():
        for pattern in patterns if not fitted else ():
            if not _positions(table, pattern):
                raise unknown(f"column of the view {view!r} in {table.origin}:", pattern, table.columns)
    chosen = {view: list(dict.fromkeys(n for own in found[view] for n in own)) for view in found if any(found[view])}
    if lacking := [view for view in found if view not in chosen] if is_alone and isinstance(source, Path) else []:
        note(f"{table.origin}: has no column of the view(s) {examples(lacking)}, so it is embedded from the others.")
    remembered = (
        next((fitted.id_columns[view] for view in wanted if view in fitted.id_columns), None) if fitted else None
    )
    ids = _ids(table, settings.id_column, remembered, {n for own in chosen.values() for n in own})
    cells = dense_frame(table.values).set_axis(table.columns, axis=1).reset_index(drop=True)
    annotations, folder = (
        cells.loc[:, ~cells.columns.duplicated()],
        source.parent if isinstance(source, Path) else Path(),
    )
    return [
        Cells(
            view, f"{table.origin}, view {view!r}", cells.iloc[:, own].to_numpy(object), ids, table.columns[own],
            annotations=annotations, folder=folder,
        )
        for view, own in chosen.items()
    ]  # fmt: skip


def _positions(table: Table, pattern: str) -> list[int]:
    """Return the columns of this name, or else those that it matches as a pattern such as margin*."""
    assert table.columns is not None
    exact = table.find(pattern)
    return exact or [n for n, name in enumerate(table.columns) if fnmatchcase(name.casefold(), pattern.casefold())]


def _ids(table: Table, named: str | None, remembered: str | None, features: set[int]) -> pd.Index | None:
    """Return the samples' ids: a named column, a frame's own index, or a column with the heading of ids."""
    assert table.columns is not None
    for position in table.find(named or remembered or "")[:1] if named or remembered else ():
        return names(table.column(position)).rename(table.columns[position])
    if named and not remembered:
        raise unknown("id column", named, table.columns)
    if table.rows is not None and not table.rows.equals(pd.RangeIndex(table.shape[0])):
        return table.rows if table.rows.is_unique else None
    for position, heading in enumerate(table.columns):
        is_id = ID_COLUMN.fullmatch(heading) or CAMEL_ID.fullmatch(heading) or UNNAMED_COLUMN.fullmatch(heading)
        if is_id and position not in features and (ids := names(table.column(position))).is_unique and all(ids):
            return ids.rename(heading or "id")
    return None


def _folder_view(folder: Path, name: str | None, fitted: Schema | None) -> Cells:
    def choose(given: Path, files: list[str], endings: list[str]) -> list[str]:
        kinds = [[file for file in files if ending(file) in known] for known in (VIDEO_ENDINGS, IMAGE_ENDINGS)]
        if not any(kinds):
            raise InputError(f"{given}: no images or clips here. To use its tables, name each file.")
        return max(kinds, key=len)

    files, name = find_files([folder], choose), name or folder.resolve().name
    if fitted and name not in (known := fitted.folder_views):
        if len(known) != 1:
            raise InputError(
                f"{folder}: is none of the run's folders ({examples(known) or 'it has none'}). Name it as one."
            )
        name = known[0]
    return Cells(
        name, str(folder), np.array(list(files.values()), object)[:, None], pd.Index(list(files), dtype=object),
        pd.Index([FILE_COLUMN]), annotations=pd.DataFrame({FOLDER_LABELS: folder_labels(list(files))}), is_folder=True,
    )  # fmt: skip


def one_table_error(table: Table, data: Any) -> InputError:
    """Return the error for a lone table, which lists each of its columns with its type, and a command to copy."""
    message = f"{table.origin}: is one view, and at least two are needed. Give one table for each view"
    source = data[0] if isinstance(data, list) and len(data) == 1 else None
    if (
        not isinstance(source, Path)
        or (cells := _opened(source)) is None
        or cells.columns is None
        or cells.shape[1] > 60
    ):
        return InputError(f"{message}, one file that holds several, or groups of its columns with --columns VIEW=A,B.")
    ids = _ids(cells, None, None, set())
    others = [(n, name) for n, name in enumerate(cells.columns) if ids is None or (name or "id") != ids.name]
    types = {name: guess_type(texts_of(cells, n)) for n, name in others}
    listing = "".join(f"\n  {name:<24}{kind}" for name, kind in types.items())
    command = shlex.join(["manyview", "fit", str(source), *_suggested_options(types), "--out", "run"])
    return InputError(
        f"{message}, or name the views among its columns, which are:{listing}\n"
        f"Leave out any that you will use as labels:\n  {command}"
    )


def _suggested_options(types: Mapping[str, str]) -> Iterator[str]:
    views: dict[str, list[str]] = {}
    for name, kind in types.items():
        views.setdefault(("categories" if kind == "category" else "numbers") if kind in TABULAR else name, []).append(
            name
        )
    for view, columns in views.items():
        yield from ("--columns", f"{view}={','.join(columns)}")


def as_query(query: Any, fitted: Schema) -> list[Cells]:
    """Return the views of a query that is a photo, a clip, a SMILES, plain words, or {view: one of those}."""
    media = IMAGE_ENDINGS | VIDEO_ENDINGS
    if isinstance(query, str | Path) and (ending(text := str(query)) in media or not os.path.exists(text)):  # noqa: PTH110 - long names
        kinds = [guess_type([text]), *(() if ending(text) in media else ["text"])]
        plans = {view: plan for view, plan in fitted.plans.items() if plan["featuriser"] != "Tabular"}
        suited = [view for kind in kinds for view, plan in plans.items() if kind in plan["types"]]
        query = {suited[0]: text} if suited and ending_of(Path(text)) not in SHEET_ENDINGS else query
    if not isinstance(query, Mapping) or not all(
        view in fitted.plans and isinstance(query[view], str) for view in query
    ):
        return []
    views = []
    for view, cell in query.items():
        columns = fitted.plans[view]["columns"]
        cells = np.array([[cell, *[""] * (len(columns) - 1)]], object)
        views.append(Cells(view, f"The query's {view!r}", cells, pd.Index(["query"]), pd.Index(columns)))
    return views
