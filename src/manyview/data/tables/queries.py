"""A search's query that is a photo, a clip, a SMILES or plain words, as a sample that has only that view."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import note, unknown
from manyview.data.tables.planning import guess_type
from manyview.io.endings import IMAGE_ENDINGS, TABLE_ENDINGS, VIDEO_ENDINGS
from manyview.io.folders import ending
from manyview.io.tables.schema import Schema
from manyview.views.featuriser import TABULAR, RawView


def as_query(query: Any, fitted: Schema, view: str | None) -> list[RawView]:
    """Return the views of a query that is one cell or {view: cell}, or none if it is other data.

    Args:
        view: The view that the user has said the query is in. By default it is the first of a suitable type.
    """
    if _is_cell(query) and (own := _view_for(str(query), fitted, view)):
        query = {own: query}
    if not isinstance(query, Mapping) or not all(map(_is_cell, query.values())) or not fitted.plans:
        return []
    views, by_name = [], {name.casefold(): name for name in fitted.plans}
    for given, cell in query.items():
        if not (name := by_name.get(str(given).casefold())):
            raise unknown("view", str(given), fitted.plans)
        columns = fitted.plans[name]["columns"]
        # Text is joined from its columns. A photo or a molecule may be the one in any of them.
        others = "" if "text" in fitted.types_of(name) else str(cell)
        cells = np.array([[str(cell), *[others] * (len(columns) - 1)]], object)
        views.append(RawView(name, f"The query's {name!r}", cells, pd.Index(["query"]), pd.Index(columns)))
    return views


def _is_cell(query: Any) -> bool:
    """Whether it is text or the path of a photo or a clip, and not that of a table or a folder."""
    if not isinstance(query, str | Path) or ending(str(query)) in TABLE_ENDINGS:
        return False
    return not os.path.isdir(query)  # noqa: PTH112 - Path would raise an error for a long text


def _view_for(cell: str, fitted: Schema, stated: str | None) -> str | None:
    if stated in fitted.columns:
        return own if (own := fitted.parts.get(stated, stated)) in fitted.plans else None
    is_file = ending(cell) in IMAGE_ENDINGS | VIDEO_ENDINGS
    for kind in (guess_type([cell]), *(() if is_file else ["text"])):
        for view in fitted.plans if kind not in TABULAR else ():
            if kind in fitted.types_of(view):
                if kind == "text" and len(cell.split()) == 1:  # it may be a mistyped id
                    note(f"The query {cell!r} is no sample's id, so it is taken as a word of the view {view!r}.")
                return view
    return None
