"""File endings, known without importing any reader."""

IMAGE_ENDINGS = frozenset({".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"})
TABLE_ENDINGS = frozenset({".csv", ".tsv", ".txt", ".tab", ".gz", ".xlsx", ".parquet", ".npy", ".mat", ".h5mu"})
