"""The features that set each class apart from the other samples."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from manyview.analysis.explaining.covariates import Covariate
from manyview.evaluation.associations import adjusted, rank_sums

MARKERS = 25  # for each class and view
SMALLEST_CLASS = 3
HEADINGS = ["covariate", "class", "view", "feature", "auc", "p_value", "p_adjusted"]


def markers_of(views: Iterable[tuple[str, Any, pd.Index, np.ndarray]], categories: Sequence[Covariate]) -> pd.DataFrame:
    """Return the features of each view that are highest in each class, by falling area under the ROC curve.

    Args:
        views: Each view's name, normalised values, features, and the position of the sample in each of its rows.
        categories: The covariates whose classes are compared.
    """
    rows = [row for view in (views if categories else ()) for one in categories for row in _markers(*view, one)]
    return pd.DataFrame(rows, columns=HEADINGS).sort_values(HEADINGS[:2], kind="stable", ignore_index=True)


def _markers(view: str, values: Any, features: pd.Index, holders: np.ndarray, category: Covariate) -> Iterator[tuple]:
    _, in_view, in_category = np.intersect1d(holders, category.rows, return_indices=True)
    codes, classes = pd.factorize(category.values[in_category])
    if len(classes) < 2:
        return
    tests = zip(classes, np.bincount(codes), *rank_sums(values[in_view], codes), strict=True)
    for name, size, areas, p_values in tests:
        corrected = adjusted(p_values)  # over all of the view's features, and not only those that are kept
        for best in np.argsort(-areas, kind="stable")[:MARKERS] if size >= SMALLEST_CLASS else ():
            if areas[best] > 0.5:
                yield category.name, name, view, features[best], areas[best], p_values[best], corrected[best]
