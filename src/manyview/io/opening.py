"""The one way to open each format that holds a table, of numbers or of molecules."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from manyview.core.errors import optional, reading

HEAD_LINES = 60  # from which a table's layout is told


@contextmanager
def open_text(path: Path, form: str = "UTF-8 text", errors: str = "strict") -> Iterator[Any]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        reading(path, form, "Check the file, and save it as UTF-8: in Excel, as CSV UTF-8."),
        opener(path, "rt", encoding="utf-8-sig", errors=errors) as file,
    ):
        yield file


def parquet(path: Path) -> Any:
    """pyarrow's module, for this file."""
    return optional("pyarrow.parquet", "tables", f"{path}: Parquet", "pyarrow")


def read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, "a .parquet file"):
        return parquet(path).read_pandas(path).to_pandas()
