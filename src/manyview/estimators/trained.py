"""Estimators that train a recipe."""

import time
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from manyview import data as kinds
from manyview.core.contracts import Samples
from manyview.core.errors import InputError
from manyview.estimators.base import MultiViewEstimator
from manyview.runs import fitting, folder
from manyview.runs.model import Model, note_skipped, read_samples
from manyview.runs.recipe import Recipe


class TrainedEstimator(MultiViewEstimator):
    """Subclasses set `method`, and have the parameters below in their constructors."""

    method: ClassVar[str]
    recipe: Any
    settings: dict[str, Any] | None
    epochs: float | None
    minutes: float | None
    random_state: Any
    device: str
    verbose: bool

    def _kind(self, data: Any) -> str:
        return kinds.kind_of(data)

    def _named_settings(self) -> dict[str, Any]:
        """The settings that have parameters of their own; None leaves one to the recipe."""
        return {"training.epochs": self.epochs, "data.views": self._view_selection() or None}

    def _fit(self, data: Any) -> None:
        started = time.perf_counter()
        named = {key: value for key, value in self._named_settings().items() if value is not None}
        settings = {key: np.asarray(value).tolist() for key, value in {**(self.settings or {}), **named}.items()}
        deadline = fitting.deadline_for(self.minutes, settings, started)
        recipe = Recipe.resolve(self._kind(data), self.method, self.recipe, settings)
        samples = read_samples(recipe, data)
        self._adopt(fitting.fit(samples, recipe, self._seed(), self.device, deadline, self.verbose))
        if self.model_.history.converged is False:
            warnings.warn(fitting.NOT_CONVERGED, ConvergenceWarning, stacklevel=3)

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        return int(self.random_state if isinstance(self.random_state, Integral) else generator.randint(2**31))

    def _adopt(self, model: Model) -> None:
        self.model_ = model
        self.view_names_ = model.views.names
        self.n_iter_ = model.history.steps
        self.history_ = pd.DataFrame(model.history.log)
        self._n_features_out = model.width

    def _read(self, data: Any) -> Samples:
        return self.model_.read(data)

    def _embed(self, samples: Samples) -> np.ndarray:
        return self.model_.embed(samples)

    def _embed_views(self, samples: Samples) -> dict[str, np.ndarray]:
        return self.model_.embed_views(samples)

    def evaluate(self, X: Any, y: Any = None, *, test: Any = None, test_y: Any = None) -> dict[str, float]:
        """The scores of `manyview evaluate`. Labels default to those that come with the data."""
        from manyview.runs.scoring import evaluate

        return evaluate(self.model_, self._labelled(X, y), None if test is None else self._labelled(test, test_y))

    def _labelled(self, X: Any, labels: Any) -> Samples:
        samples = note_skipped(self._samples(X)) if labels is None else self._all_samples(X)
        labels = labels.squeeze(axis=1) if isinstance(labels, pd.DataFrame) else labels
        if isinstance(labels, pd.Series) and not samples.numbered and not labels.index.equals(pd.Index(samples.ids)):
            wanted, listed = pd.Index(samples.ids).map(str), labels.index.map(str)
            if listed.is_unique and listed.isin(wanted).any():
                labels = labels.set_axis(listed).reindex(wanted)
        if labels is not None:
            if len(labels) != len(samples.ids):
                raise InputError(f"Got {len(labels)} labels for {len(samples.ids)} samples. Give one for each.")
            samples.labels = kinds.as_labels(np.asarray(labels, object).ravel())
        return samples

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write a run folder, which `manyview.load` and the command line open."""
        check_is_fitted(self, "column_groups_")
        if self.column_groups_ is not None:
            names = getattr(self, "feature_names_in_", None)
            self.model_.interface = {
                "column_groups": self.column_groups_,
                "width": self.n_features_in_,
                "names": None if names is None else list(names),
            }
        folder.save(self.model_, Path(path).expanduser(), overwrite)

    @classmethod
    def _from_model(cls, model: Model, device: str) -> Self:
        groups = model.interface.get("column_groups")
        recipe = {"extends": "none", **model.recipe.table()}
        self = cls().set_params(views=groups, recipe=recipe, random_state=model.seed, device=device)
        self._adopt(model)
        self.column_groups_ = groups
        if groups:
            self.n_features_in_ = model.interface["width"]
            if model.interface["names"]:
                self.feature_names_in_ = np.array(model.interface["names"], object)
        return self
