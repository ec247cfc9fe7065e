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


def read_sheets(path: Path, rows: int | None = None) -> dict[str, pd.DataFrame]:
    """Each sheet's cells as they lie."""
    optional("openpyxl", "tables", f"{path}: reading Excel")
    with reading(path, "an Excel workbook"):
        return pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, nrows=rows)


def parquet(path: Path) -> Any:
    """pyarrow's module, for this file."""
    return optional("pyarrow.parquet", "tables", f"{path}: Parquet", "pyarrow")


def read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, "a .parquet file"):
        return parquet(path).read_pandas(path).to_pandas()
