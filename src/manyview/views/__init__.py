"""One featuriser for each type of view, which turns its cells into matrices, with the decoders that it needs."""
