"""The task of giving each sample one class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from manyview.core.contracts import Batch, Features
from manyview.core.errors import InputError, examples
from manyview.core.samples import Samples
from manyview.evaluation.targets import are_measurements

TERM = "supervised"
COLUMNS: tuple[str, ...] = ()


def term_settings(samples: Samples, source: Any) -> dict[str, Any]:
    assert samples.labels is not None
    classes = samples.class_names()
    if samples.labels.ndim > 1 or len(classes) < 2:
        raise InputError(
            f"Classifying needs one column of two or more classes, and the labels are {examples(classes, 3)}. "
            "Put samples in a folder for each class, or pass --labels FILE. For boxes, pass --task detect."
        )
    if are_measurements(samples.labels):
        raise InputError(
            f"The labels ({examples(classes, 3)}) are measurements, and fine-tuning cannot do regression yet. "
            "`evaluate` scores a regression on the run as it is. If they are classes, name them with words."
        )
    return {}


def found(term: Any, source: Any, index: Tensor, batch: Batch, features: list[Features]) -> Iterator[tuple]:
    """Each sample's position, class number and score."""
    scores, classes = term.logits(features).softmax(1).unflatten(0, (len(index), -1)).mean(1).max(1)
    return zip(index.tolist(), classes.tolist(), scores.tolist(), strict=True)


def judged(predicted: pd.DataFrame, samples: Samples, rows: np.ndarray) -> tuple[pd.Series, dict[str, float]]:
    """One class for each of these samples, and any scores beyond those of the classes."""
    return predicted.label, {}
