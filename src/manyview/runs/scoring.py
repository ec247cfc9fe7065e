"""Scoring a model on samples."""

from collections import Counter
from pathlib import Path

import numpy as np

from manyview.core.contracts import Samples
from manyview.core.errors import InputError, examples
from manyview.data import read_labels
from manyview.evaluation.scores import label_scores, retrieval_scores
from manyview.runs.model import Model

NO_LABELS = "have no labels. Put images in one folder for each class, or pass --labels FILE or --label-column NAME."


def attach_labels(samples: Samples, test: Samples | None, file: Path | None, column: str | None) -> None:
    """Take labels from a file if one is given. Otherwise a named column must have given some."""
    if file is None:
        if column and samples.labels is None:
            raise InputError(f"No table has a column {column!r} with labels. Check its name, or pass --labels FILE.")
        return
    if test is not None and not set(map(str, samples.ids)).isdisjoint(map(str, test.ids)):
        raise InputError(
            f"{file}: cannot label both sets, because the test samples have some of the same ids as the others. "
            "Give the samples different ids, or keep the labels with the data."
        )
    for part in filter(None, (samples, test)):
        part.labels = read_labels(file, part.ids, column)


def describe_labels(labels: np.ndarray) -> str:
    counts = Counter(label for label in labels if label is not None)
    return (
        f"{counts.total():,} of {len(labels):,} samples are labelled, in {len(counts)} classes "
        f"({examples(sorted(counts))}). The largest holds {max(counts.values()) / counts.total():.1%}."
    )


def evaluate(model: Model, samples: Samples, test: Samples | None = None, seed: int = 0) -> dict[str, float]:
    """Every score that the samples allow: probes and clustering with labels, and retrieval across views."""
    scores: dict[str, float] = {}
    if samples.labels is not None:
        if test is not None and test.labels is None:
            raise InputError(f"The test samples {NO_LABELS}")
        held_out = None if test is None or test.labels is None else (model.embed(test), test.labels)
        scores = label_scores((model.embed(samples), samples.labels), held_out, seed)
    if model.views.comparable:
        scores |= retrieval_scores(model.embed_views(test or samples), seed)
    if not scores:
        raise InputError(f"The samples {NO_LABELS}")
    return scores
