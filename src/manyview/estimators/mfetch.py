"""MFETCH: linear projections of several tables, trained by three contrastive terms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from manyview.core.errors import InputError, note, unknown
from manyview.core.samples import factor_names
from manyview.data.tables.readout import TableReadout
from manyview.data.tables.samples import Tables
from manyview.data.tables.space.loadings import Loadings
from manyview.estimators.trained import TrainedEstimator


class MFETCH(TrainedEstimator):
    """Learn one embedding from several tables about the same samples, without labels.

    `fit` takes a dict or list of DataFrames, arrays or sparse matrices, a MuData, paths of table files,
    or one matrix together with `views`. Frames are joined by their index.

    Args:
        n_components: The embedding's width. None takes the recipe's, which is 32.
        views: {name: columns} to cut one matrix into views, or a list of the names of the views to use.
        align: Whether to train heads that improve the aligned space, in which `search` goes from one view to another.
            They are kept only if they beat its closed form on held-out samples. The embedding stays the same.
        batch: The column of batches, such as donors, whose effects are removed: one of a table, or of a MuData's `obs`.
        recipe, settings, epochs, minutes, random_state, device, verbose, callback: As in `CoCoNet`.

    Attributes:
        view_names_, n_iter_, history_: As in `CoCoNet`.
        loadings_, standardised_loadings_, variance_explained_, sharing_: What the components mean.
        view_weights_: How much each view counts. `settings={"weights": {view: weight}}` overrides them.
    """

    method = "mfetch"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        views: Any = None,
        align: bool = False,
        batch: str | None = None,
        recipe: Any = None,
        settings: dict[str, Any] | None = None,
        epochs: float | None = None,
        minutes: float | None = None,
        random_state: Any = 0,
        device: str = "auto",
        verbose: bool = False,
        callback: Callable[[dict[str, float]], Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.views = views
        self.align = align
        self.batch = batch
        self.recipe = recipe
        self.settings = settings
        self.epochs = epochs
        self.minutes = minutes
        self.random_state = random_state
        self.device = device
        self.verbose = verbose
        self.callback = callback

    def _kind(self, data: Any) -> str:
        return "tables"

    def _named_settings(self) -> dict[str, Any]:
        own = {"encoder.n_components": self.n_components, "data.align": self.align or None, "data.batch": self.batch}
        return super()._named_settings() | own

    def _tables(self) -> TableReadout:
        check_is_fitted(self, "model_")
        assert isinstance(self.model_.readout, TableReadout)
        return self.model_.readout

    def _loadings(self) -> dict[str, Loadings]:
        return dict(zip(self._tables().names, self._tables().loadings, strict=True))

    def _by_column(self, attribute: str) -> dict[str, pd.DataFrame]:
        columns, components = self._tables().inputs.schema.columns, factor_names(self.model_.width)
        views = self._loadings().items()
        return {name: pd.DataFrame(getattr(view, attribute), columns[name], components) for name, view in views}

    @property
    def loadings_(self) -> dict[str, pd.DataFrame]:
        """For each view, columns by components: a column's change, in its own units, per unit of a component.

        Columns in large units have large values here. To rank columns, use `standardised_loadings_`.
        """
        return self._by_column("slopes")

    @property
    def standardised_loadings_(self) -> dict[str, pd.DataFrame]:
        """For each view, columns by components: the correlation of the normalised column with the component."""
        if not self._tables().loadings[0].correlations.size:
            raise AttributeError(
                "This run was saved by manyview 0.1, which kept no standardised loadings. Fit it again."
            )
        return self._by_column("correlations")

    @property
    def variance_explained_(self) -> pd.DataFrame:
        """Views by components: the share of the normalised view's variance that the component explains.

        Each component counts only what it adds to the earlier ones, so a view's shares sum to at most 1.
        """
        if not self._tables().loadings[0].correlations.size:
            note("This run was saved by manyview 0.1, so its shares are of raw values and may overlap. Fit it again.")
        shares = [view.explained for view in self._tables().loadings]
        return pd.DataFrame(shares, self._tables().names, factor_names(self.model_.width))

    @property
    def sharing_(self) -> pd.Series:
        """For each component, from 0 if it belongs to one view to 1 if two or more views have all of it in common.

        Only agreement beyond that of views with permuted samples counts, so unrelated views give about 0.
        """
        if not len(shared := self._tables().sharing):
            note("This run was saved by manyview 0.1, so its sharing was not tested against chance. Fit it again.")
            second, first = np.sort(self.variance_explained_.to_numpy(), axis=0)[-2:]
            shared = second / first.clip(1e-30)
        return pd.Series(shared, factor_names(self.model_.width), name="sharing")

    @property
    def view_weights_(self) -> pd.Series:
        """The variance that each view brings to the fusion: 1 for an average view, and 0 for one that is left out."""
        if not len(weights := self._tables().before.weights):
            raise AttributeError("This run was saved by manyview 0.1, which kept no weights of views. Fit it again.")
        return pd.Series(weights, self._tables().names, name="weight")

    def predict_view(self, view: str, X: Any) -> pd.DataFrame:
        """Predict one view's columns, in their own units and training range, from the other views in `X`."""
        if view not in self._loadings():
            raise unknown("view", view, self.view_names_)
        samples = self._all_samples(X)
        assert isinstance(samples, Tables)
        samples = samples.only([name for name in samples.tables if name != view])
        if not samples.tables:
            raise InputError(f"Predicting {view!r} needs at least one other view. Give one.")
        with torch.no_grad():
            predicted = self._tables().predict(view, samples, self.model_.encoders)
        return pd.DataFrame(predicted, self._index(samples), self._tables().inputs.schema.columns[view])
