"""Tables: several files, arrays or frames about the same samples, one for each view."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from manyview.data._kind import Evidence, Kind
from manyview.io.cells.finding import holds_cells
from manyview.io.endings import IMAGE_ENDINGS, TABLE_ENDINGS, VIDEO_ENDINGS

VIEW_ENDINGS = TABLE_ENDINGS | IMAGE_ENDINGS | VIDEO_ENDINGS


def _evidence_in_memory(data: Any) -> Evidence:
    first = data[0] if isinstance(data, Sequence) and len(data) else None
    is_flat = len(getattr(first, "shape", ())) in (1, 2) or len(getattr(data, "shape", (0, 0, 0))) <= 2
    return Evidence.FORM if is_flat or isinstance(getattr(data, "mod", data), Mapping) else Evidence.NONE


def _evidence(paths: list[Path]) -> Evidence:
    """A folder beside a table is one more view. Text files beside a folder are lists of its files instead."""
    if any(map(holds_cells, paths)):  # Cell Ranger's folders may hold pictures too
        return Evidence.MIXED
    has_table = any(path.is_file() and path.suffix.lower() in TABLE_ENDINGS - {".txt"} for path in paths)
    return Evidence.MIXED if has_table and any(path.is_dir() for path in paths) else Evidence.FALLBACK


def _as_query(query: Any, schema: Any, view: str | None) -> tuple[Any, str | None]:
    from manyview.data.tables.queries import as_query

    views = as_query(query, schema, view)
    return views or query, views[0].name if len(views) == 1 else None


def _settings_within(paths: list[Path], settings: Any, deadline: float) -> dict[str, Any]:
    from manyview.data.tables.sizing import settings_within

    return settings_within(paths, settings, deadline)


KIND = Kind(
    __name__,
    "mfetch",
    takes=lambda paths: all(path.is_dir() or path.suffix.lower() in VIEW_ENDINGS for path in paths),
    evidence=_evidence,
    own_settings=("columns", "types"),
    as_query=_as_query,
    settings_within=_settings_within,
    evidence_in_memory=_evidence_in_memory,
    # No preprocessing of ours.
    plain={"data.scaling": "plain", "data.neighbours": 0, "data.rank": 256, "data.batch": ""},
    format_1={"data.robust": False},
    has_closed_forms=True,
)
