"""Giving samples the columns of a table about them, from a file or from memory."""

from pathlib import Path
from typing import Any

import pandas as pd

from manyview.core.errors import InputError
from manyview.core.samples import Samples
from manyview.io.tables.label_files import columns_from_file, columns_in_order
from manyview.io.tables.table import as_pandas, names


def with_metadata(samples: Samples, source: Any) -> Samples:
    """Join a table to the samples by id, as labels are joined. Its columns replace the data's own of the same names.

    Args:
        samples: They get the columns in `metadata`.
        source: A file, a frame, or None, which adds nothing.

    Raises:
        InputError: If it is no table, or cannot be matched to the samples.
    """
    if source is None:
        return samples
    ids, source = samples.listed_ids or samples.ids, as_pandas(source)
    if isinstance(source, str | Path):
        found = columns_from_file(Path(source).expanduser(), ids, samples.other_ids(), samples.id_column)
    elif isinstance(source, pd.DataFrame | pd.Series):
        found = columns_in_order(source, ids, samples.numbered, samples.frame_index, "The metadata")
    else:
        raise InputError(f"The metadata must be a file or a data frame; got {type(source).__name__}.")
    return with_columns(samples, found)


def with_columns(samples: Samples, found: pd.DataFrame) -> Samples:
    """Add columns to the samples' metadata. Their rows are in the samples' order, with any skipped ones in place."""
    if len(found) != len(ids := samples.listed_ids or samples.ids):
        raise InputError(f"The metadata has {len(found)} rows for {len(ids)} samples. Index it by the samples' ids.")
    if samples.listed_ids:
        found = found[[str(id_) not in samples.skipped for id_ in ids]]
    found = found.set_axis(names(found.columns), axis=1).reset_index(drop=True)
    if found.columns.has_duplicates:
        raise InputError(f"The metadata has two columns {found.columns[found.columns.duplicated()][0]!r}. Rename one.")
    if samples.metadata is not None:
        own = samples.metadata.drop(columns=found.columns, errors="ignore").reset_index(drop=True)
        found = pd.concat([found, own], axis=1)
    samples.set_metadata(found)
    return samples
