"""Tables: several files, arrays or frames about the same samples, one for each view."""

from collections.abc import Mapping, Sequence
from typing import Any

from manyview.data._kind import Evidence, Kind
from manyview.io.endings import TABLE_ENDINGS


def _evidence_in_memory(data: Any) -> Evidence:
    first = data[0] if isinstance(data, Sequence) and len(data) else None
    is_flat = len(getattr(first, "shape", ())) in (1, 2) or len(getattr(data, "shape", (0, 0, 0))) <= 2
    return Evidence.FORM if is_flat or isinstance(getattr(data, "mod", data), Mapping) else Evidence.NONE


KIND = Kind(
    __name__,
    "mfetch",
    takes=lambda paths: all(path.suffix.lower() in TABLE_ENDINGS for path in paths),
    evidence=lambda paths: Evidence.FALLBACK,
    evidence_in_memory=_evidence_in_memory,
    plain={"data.scaling": "plain", "data.neighbours": 0, "data.rank": 256},  # no preprocessing of ours
    format_1={"data.robust": False},
    has_closed_forms=True,
)
