"""File endings, known without importing any reader."""

import re
from pathlib import Path

HEIF_ENDINGS = (".heic", ".heif")
IMAGE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".avif", *HEIF_ENDINGS}
)
VIDEO_ENDINGS = frozenset(
    {".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".m2ts", ".flv", ".3gp"}
)
CELL_ENDINGS = frozenset({".h5mu", ".h5ad", ".h5", ".mtx"})
TABLE_ENDINGS = CELL_ENDINGS | {".csv", ".tsv", ".txt", ".tab", ".gz", ".xlsx", ".parquet", ".npy", ".npz", ".mat"}
ARCHIVE_ENDINGS = frozenset({".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst"})
# The files in which CIFAR-10, CIFAR-100 and STL-10 pack their images.
PACKED_IMAGES = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?|(train|test|unlabeled)_X\.bin")
MOLECULE_ENDINGS = frozenset({".smi", ".smiles", ".sdf", ".sd", ".mol"})
# Tables that may have a column of SMILES.
SHEET_ENDINGS = frozenset({".csv", ".tsv", ".txt", ".tab", ".xlsx", ".parquet"})


def ending_of(path: Path) -> str:
    """In lower case, and without .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
