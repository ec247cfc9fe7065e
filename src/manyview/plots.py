"""The report's plots, as functions from `model.analyse(data)` to a matplotlib figure.

`sweep` takes the table that `compare` returns.
"""

from manyview.analysis.report.plots import (
    agreement,
    class_features,
    confusion,
    covariates,
    embedding_map,
    loadings,
    neighbours,
    stability,
    training,
    variance,
)
from manyview.studies.summary import sweep

__all__ = [
    "agreement",
    "class_features",
    "confusion",
    "covariates",
    "embedding_map",
    "loadings",
    "neighbours",
    "stability",
    "sweep",
    "training",
    "variance",
]
