"""The columns that describe samples and are no features, such as a clinical table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from manyview.io.tables.table import Table, names


def metadata_of(tables: list[Table], rows: Iterable[np.ndarray], used: Iterable[object]) -> pd.DataFrame | None:
    """Gather the tables' annotations into one frame with a row for each sample, or return None if there are none.

    Args:
        tables: The views. Where several annotate a sample under one heading, the first value counts.
        rows: For each table, the row that holds each sample, or -1.
        used: The headings to leave out, as they hold features or ids.
    """
    found, used = None, set(used)
    # The views that were cut from one table share its annotations.
    frames = {id(table.annotations): (table.annotations, own) for table, own in zip(tables, rows, strict=True)}
    for frame, positions in frames.values():
        if frame is None:
            continue
        headings = names(frame.columns)
        if not (kept := ~headings.isin(used) & ~headings.duplicated()).any():
            continue
        part = frame.loc[:, kept].set_axis(headings[kept], axis=1)
        part = part.reset_index(drop=True).reindex(positions).reset_index(drop=True)
        if found is None:
            found = part
            continue
        for heading in part:
            if heading not in found:
                found[heading] = part[heading]
            elif found[heading].hasnans:
                cells = found[heading].astype(object).where(found[heading].notna(), part[heading].astype(object))
                found[heading] = cells.astype("category") if part[heading].dtype == "category" else cells
    return found
