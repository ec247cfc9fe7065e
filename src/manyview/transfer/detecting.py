"""The task of finding boxes in pictures. It has the names of `classifying`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from manyview.core.contracts import Batch, Features
from manyview.core.samples import Samples
from manyview.evaluation.boxes import CORNERS, mean_average_precision

TERM = "detector"
COLUMNS = tuple(CORNERS)
ANCHOR_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)


def term_settings(samples: Samples, source: Any) -> dict[str, Any]:
    return {"anchors": np.unique(np.quantile(source().box_sides(), ANCHOR_QUANTILES).round().clip(4)).tolist()}


def found(term: Any, source: Any, index: Tensor, batch: Batch, features: list[Features]) -> Iterator[tuple]:
    for row, (corners, classes, scores) in zip(index.tolist(), term.detect(batch, features), strict=True):
        boxes = zip(source.in_own_pixels(row, corners.cpu().numpy()), classes.tolist(), scores.tolist(), strict=True)
        yield from ((row, number, score, *box) for box, number, score in boxes if (box[2:] > box[:2]).all())


def judged(predicted: pd.DataFrame, samples: Any, rows: np.ndarray) -> tuple[pd.Series, dict[str, float]]:
    """A picture's class is that of its best box."""
    boxes = {samples.ids[row]: samples.boxes[row] for row in rows}
    return predicted.groupby("id").label.first().reindex(boxes).fillna(""), mean_average_precision(predicted, boxes)
