"""The one way to open each format that holds a table, of numbers or of molecules."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from manyview.core.errors import InputError, note, optional, reading
from manyview.core.files import real_path
from manyview.core.samples import factor_names
from manyview.io.tables.limits import check_size

HEAD_LINES = 60  # from which a table's layout is told
BLOCK_BYTES = 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def open_text(path: Path, form: str = "text") -> Iterator[tuple[TextIO, int]]:
    """Open a file of UTF-8, UTF-16 or Windows-1252 text, which may be gzipped.

    Args:
        path: The file.
        form: What a message calls the file's format.

    Yields:
        The text, and its size in bytes when unpacked.

    Raises:
        InputError: If the file is too large or is no such text, or if a parser fails on it within the block.
    """
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        reading(path, form, "Check the file, and save it as UTF-8: in Excel, as CSV UTF-8."),
        opener(path, "rb") as file,
    ):
        # Blocks of ASCII say nothing of the encoding. With one character to judge, the first one that decodes wins.
        telling = b"".join(block for block in _blocks(file, path) if not block.isascii())
        match = from_bytes(telling, 1, 1, np.inf, ENCODINGS, preemptive_behaviour=False).best()
        if match is None:
            raise ValueError("it is not UTF-8, UTF-16 or Windows-1252")
        if match.encoding == "cp1252":
            note(f"{path}: is not UTF-8, so it is read as Windows-1252. If its names look wrong, save it as UTF-8.")
        size = file.tell()
        file.seek(0)
        yield TextIOWrapper(file, match.encoding.replace("utf_8", "utf_8_sig")), size


def _blocks(file: IO[bytes], path: Path) -> Iterator[bytes]:
    """Yield a file's bytes, and refuse a compressed one as soon as it is plainly too large to read."""
    lines = 0
    while block := file.read(BLOCK_BYTES):
        if isinstance(file, gzip.GzipFile):
            lines += block.count(b"\n")
            check_size(path, lines - HEAD_LINES, 0, file.tell() / 2)
        yield block


def read_npz(path: Path) -> pd.DataFrame:
    """Read a .npz file that `embed` wrote.

    Returns:
        The embedding with the columns z0, z1 and so on, indexed by id. `attrs["run"]` is its run's digest.

    Raises:
        InputError: If the file holds other arrays, or is too large.
    """
    with real_path(path).open("rb") as file, np.load(file) as arrays:
        if not {"ids", "embeddings"} <= set(arrays):
            raise InputError(
                f"{path}: lacks the arrays 'ids' and 'embeddings', which `embed` writes. "
                "Save any other matrix as a .npy file, one for each view."
            )
        check_size(path, 0, 0, sum(part.file_size for part in arrays.zip.infolist()))
        frame = pd.DataFrame(arrays["embeddings"], pd.Index(arrays["ids"], name="id"), copy=False)
        frame.columns, frame.attrs["run"] = factor_names(frame.shape[1]), arrays.zip.comment.decode()
    return frame


def parquet(path: Path) -> Any:
    """pyarrow's module, for this file."""
    return optional("pyarrow.parquet", "tables", f"{path}: Parquet", "pyarrow")


def read_parquet(path: Path) -> pd.DataFrame:
    with reading(path, "a .parquet file"):
        return parquet(path).read_pandas(path).to_pandas()
