"""What every estimator shares: the forms that views come in, and the ways to embed them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from manyview.core.errors import InputError
from manyview.core.samples import Samples, factor_names, note_skipped
from manyview.estimators.groups import Groups, resolve_groups, split_by_name, split_matrix
from manyview.io.tables.sources import holds_views
from manyview.io.tables.table import POSITION, as_pandas


def view_settings(views: Any) -> dict[str, Any]:
    """Return the settings that `views` stands for: named columns for the reader to cut out, or the views to use.

    Raises:
        InputError: If it is neither a dict of columns' names nor a list of views' names.
    """
    if isinstance(views, Mapping):
        columns = {str(view): np.atleast_1d(np.asarray(own, object)).tolist() for view, own in views.items()}
        if all(isinstance(name, str) for own in columns.values() for name in own):
            return {"data.columns": columns}
    elif views is None or (isinstance(views, list | tuple) and all(isinstance(name, str) for name in views)):
        return {"data.views": list(views)} if views else {}
    raise InputError(f"views must be a dict of column groups or a list of view names; got {views!r}.")


class MultiViewEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    views: Any
    column_groups_: Groups | None  # set last by `fit`

    @abstractmethod
    def _read(self, data: Any) -> Samples: ...

    @abstractmethod
    def _embed(self, samples: Any) -> np.ndarray: ...

    @abstractmethod
    def _embed_views(self, samples: Any) -> dict[str, np.ndarray]: ...

    def _begin(self, X: Any) -> tuple[Any, Groups | None]:
        """Forget any earlier fit. Returns the views, and the groups of columns that they were cut from."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        groups = None
        if isinstance(self.views, Mapping) and not holds_views(X) and not self._needs_reader(X):
            X = self._validate(as_pandas(X), reset=True)
            groups = resolve_groups(self.views, self.n_features_in_, getattr(self, "feature_names_in_", None))
            X = split_matrix(X, groups)
        return X, groups

    def _needs_reader(self, X: Any) -> bool:
        """Whether `X` is a frame with batches, or whose views hold more than numbers or are named inexactly."""
        if not isinstance(frame := as_pandas(X), pd.DataFrame):
            return False
        named = [own for own in self.views.values() if not isinstance(own, slice)]
        names = [name for own in named for name in np.atleast_1d(np.asarray(own, object)) if isinstance(name, str)]
        if not names or not all(isinstance(name, str) for name in frame.columns):
            return False
        if not set(names) <= set(frame.columns) or getattr(self, "batch", None):
            return True
        others = frame.loc[:, frame.columns.isin(names)].select_dtypes(exclude=["number", "bool"])
        return any(
            column.dtype.kind != "O" or pd.to_numeric(column, errors="coerce").count() < column.count()
            for _, column in others.items()
        )

    def transform(self, X: Any) -> np.ndarray:
        """The fused embedding, with one row for each sample in order, from any subset of the views."""
        samples = self._all_samples(X)
        embedding = self._embed(samples)
        wanted = getattr(self, "_sklearn_output_config", {}).get("transform", sklearn.get_config()["transform_output"])
        # scikit-learn would take the index from X, which a dict of frames does not have.
        if wanted == "pandas" and holds_views(X):
            return self._frame(embedding, samples).set_axis(self.get_feature_names_out(), axis=1)
        return embedding

    def transform_views(self, X: Any) -> dict[str, np.ndarray]:
        """Each given view's own embedding. A sample that lacks a view has a row of NaN there."""
        return self._embed_views(self._all_samples(X))

    def embed(self, X: Any) -> pd.DataFrame:
        """As `transform`, but indexed by id. A sample that cannot be read is skipped, with a warning."""
        samples = note_skipped(self._samples(X))
        return self._frame(self._embed(samples), samples)

    def _frame(self, embedding: np.ndarray, samples: Samples) -> pd.DataFrame:
        return pd.DataFrame(embedding, self._index(samples), factor_names(embedding.shape[1]), copy=False)

    def _index(self, samples: Samples) -> pd.Index:
        return samples.ids if isinstance(samples.ids, pd.MultiIndex) else pd.Index(samples.ids).rename("id")

    def _validate(self, matrix: Any, reset: bool) -> Any:
        # A frame may have text columns outside the views, so only the views' cells are checked, later.
        options = {
            "accept_sparse": "csr",
            "ensure_all_finite": False,
            "ensure_min_samples": 2 if reset else 1,
        }
        return validate_data(self, matrix, reset=reset, skip_check_array=isinstance(matrix, pd.DataFrame), **options)

    def _samples(self, X: Any) -> Samples:
        check_is_fitted(self, "column_groups_")
        if self.column_groups_ is None or holds_views(X):
            return self._read(X)
        X = as_pandas(X)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            samples = self._read(split_by_name(X, self.column_groups_, self.feature_names_in_))
        else:
            samples = self._read(split_matrix(self._validate(X, reset=False), self.column_groups_))
        if isinstance(X, pd.DataFrame) and pd.Index(samples.ids).name == POSITION:
            samples.ids = X.index[samples.ids]
        return samples

    def _all_samples(self, X: Any) -> Samples:
        samples = self._samples(X)
        for id_, cause in samples.skipped.items():
            raise InputError(f"Sample {id_!r}: {cause}. Mend or remove it, or call `embed`, which skips it.")
        return samples

    def _view_settings(self, data: Any) -> dict[str, Any]:
        """Return the settings for `views`, unless `_begin` has cut the data into a dict of them already."""
        return {} if isinstance(self.views, Mapping) and isinstance(data, Mapping) else view_settings(self.views)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
