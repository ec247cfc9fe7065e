"""File endings, known without importing any reader."""

import re

IMAGE_ENDINGS = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"})
TABLE_ENDINGS = frozenset({".csv", ".tsv", ".txt", ".tab", ".gz", ".xlsx", ".parquet", ".npy", ".mat", ".h5mu"})
# The files in which CIFAR-10, CIFAR-100 and STL-10 pack their images.
PACKED_IMAGES = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?|(train|test|unlabeled)_X\.bin")
