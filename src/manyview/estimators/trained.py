"""Estimators that train a recipe."""

import time
import warnings
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from manyview import data as kinds
from manyview.core.errors import InputError, note, unknown
from manyview.core.samples import Samples, note_skipped
from manyview.estimators.base import MultiViewEstimator
from manyview.estimators.groups import Groups
from manyview.io.cells.annotating import annotate
from manyview.io.cells.views import is_annotated
from manyview.io.tables.sources import holds_views
from manyview.io.tables.table import as_labels, as_pandas
from manyview.runs import fitting, storing
from manyview.runs.from_data import fit_data
from manyview.runs.labels import attach_groups, group_settings, with_labels
from manyview.runs.metadata import with_columns, with_metadata
from manyview.runs.model import Model
from manyview.runs.outputs import results_of
from manyview.runs.replacing import Output

if TYPE_CHECKING:
    from manyview.analysis.explaining.explanation import Explanation, Survival
    from manyview.analysis.report.page import Report
    from manyview.analysis.searching import Searcher


class TrainedEstimator(MultiViewEstimator):
    # Subclasses set `method`, and have the parameters below in their constructors.
    method: ClassVar[str]
    recipe: Any
    settings: dict[str, Any] | None
    epochs: float | None
    minutes: float | None
    random_state: Any
    device: str
    verbose: bool
    callback: Any

    def _kind(self, data: Any) -> str:
        return kinds.kind_of(data, [*(self.settings or ()), *self._view_settings(data)])

    def _named_settings(self) -> dict[str, Any]:
        """The settings that have parameters of their own; None leaves one to the recipe."""
        return {"training.epochs": self.epochs}

    def fit(
        self, X: Any, y: Any = None, *, out: str | Path | None = None, resume: bool = False, overwrite: bool = False
    ) -> Self:
        """Learn from the views in `X`. `y` is never used.

        Args:
            out: A run folder to keep checkpoints in, and to save the model to.
            resume: Whether to go on from that folder's checkpoint, or to open its finished run.
            overwrite: Whether to replace an earlier run there.
        """
        started, (data, groups), seed = time.perf_counter(), self._begin(X), self._seed()
        named = {key: value for key, value in self._named_settings().items() if value is not None}
        settings = {key: np.asarray(value).tolist() for key, value in {**(self.settings or {}), **named}.items()}
        settings |= self._view_settings(data)
        model = fit_data(
            data, kind=self._kind(data), method=self.method, recipe=self.recipe, settings=settings, seed=seed,
            is_seed_drawn=not isinstance(self.random_state, Integral), minutes=self.minutes, started=started,
            device=self.device, out=out, resume=resume, overwrite=overwrite, verbose=self.verbose,
            callback=self.callback, interface=self._interface(groups),
        ).model  # fmt: skip
        if model.history.converged is False:
            warnings.warn(fitting.NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
        return self._adopt(model)

    def _interface(self, groups: Groups | None) -> dict[str, Any]:
        """What the run must keep of the matrix that its views were cut from."""
        names = getattr(self, "feature_names_in_", [])
        return {"column_groups": groups, "width": self.n_features_in_, "names": list(names) or None} if groups else {}

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        return int(self.random_state if isinstance(self.random_state, Integral) else generator.randint(2**31))

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.view_names_ = model.inputs.names
        self.n_iter_ = model.history.steps
        self.history_ = pd.DataFrame(model.history.log or {"step": [], "seconds": [], "loss": []})
        self._n_features_out = model.width
        self.column_groups_ = model.interface.get("column_groups")
        if self.column_groups_:
            self.n_features_in_ = model.interface["width"]
            if model.interface["names"]:
                self.feature_names_in_ = np.array(model.interface["names"], object)
        return self

    def _read(self, data: Any, settings: dict[str, Any] | None = None) -> Samples:
        # This one setting is about new samples, so it may be changed after `fit`.
        later = {key: value for key, value in (self.settings or {}).items() if key.endswith("any_scale")}
        return self.model_.read(data, later | (settings or {}), self.verbose)

    def _embed(self, samples: Samples) -> np.ndarray:
        return self.model_.embed(samples)

    def _embed_views(self, samples: Samples) -> dict[str, np.ndarray]:
        return self.model_.embed_views(samples)

    def transform_views(self, X: Any, aligned: bool = False) -> dict[str, np.ndarray]:
        """Return each given view's own embedding. A sample that lacks a view has a row of NaN there.

        Args:
            X: The samples, in any form that `transform` takes.
            aligned: Whether to use the space in which the views of one sample have a high cosine. A view that became
                several matrices, as a text does, then has one entry.

        Raises:
            InputError: If `aligned` is asked of a run that has no such space.
        """
        if aligned and not self.fitted_model().readout.is_aligned:
            raise InputError(
                "This run has no aligned space. It takes two or more tables or mixed views that have samples in "
                "common, and a later manyview than 0.1. Fit on such views, or leave out aligned=True."
            )
        return self.fitted_model().embed_views(self._all_samples(X), aligned)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        test: Any = None,
        test_y: Any = None,
        task: str | None = None,
        split: str | None = None,
        group: Any = None,
        test_group: Any = None,
    ) -> dict[str, float]:
        """Return the scores of `manyview evaluate`. What it finds, such as replicates, is issued as an `InputWarning`.

        Args:
            X: The samples, in any form that `transform` takes.
            y: Their labels: in order, as a Series indexed by id, or in a file. By default, the data's own.
            test, test_y: Samples to score on, and their labels. By default, parts of `X` are held out.
            task: "classify" or "regress". By default it is told from the labels.
            split: "scaffold" or "random". By default, molecules are split by scaffold.
            group: Samples of one group, such as a patient's, stay on one side of every split. Give the name of a column
                of the data or of the file of labels, or a group for each sample in any form that `y` takes.
            test_group: The test samples' groups, if `group` is neither a column's name nor a Series that has them too.

        Raises:
            InputError: If a label is also a feature, or if no fair split exists.
        """
        from manyview.analysis import scoring
        from manyview.analysis.protocol import Protocol

        if test is not None and test_group is None and not isinstance(group, str | pd.Series | None):
            raise InputError(
                "`group` lists the groups of X in order, so give those of the test samples as `test_group`."
            )
        held_out = None if test is None else self._labelled(test, test_y, group if test_group is None else test_group)
        return scoring.evaluate(Protocol(self._labelled(X, y, group), held_out, 0, task, split, self.model_))

    def embed(self, X: Any) -> pd.DataFrame:
        """As `transform`, but indexed by id. A sample that cannot be read is skipped, with a warning."""
        frame = super().embed(X)
        frame.attrs["run"] = self.model_.digest()  # so that `search` can tell another model's
        return frame

    def annotate(self, data: Any, key: str = "manyview") -> Any:
        """Embed an AnnData or a MuData, and write the results into it, where scanpy and muon look for them.

        Args:
            data: It gets the embedding as `obsm["X_KEY"]`, the standardised loadings as `varm["KEY_loadings"]`, and
                the variance explained in `uns["KEY"]`. So does each modality. A file that backs it is not changed.
            key: Names those entries, so that several models' results can lie side by side.

        Returns:
            `data` itself.

        Raises:
            InputError: If it is neither an AnnData nor a MuData, or has none of the model's views.
        """
        if not is_annotated(data):
            raise InputError(f"`annotate` writes into an AnnData or a MuData; got {type(data).__name__}. Call `embed`.")
        samples = self._samples(data)
        annotate(data, results_of(self.model_, samples, self._embed(samples)), key)
        return data

    def analyse(
        self,
        X: Any,
        y: Any = None,
        *,
        task: str | None = None,
        split: str | None = None,
        group: Any = None,
        metadata: Any = None,
        survival: "Survival" = None,
    ) -> "Report":
        """What `manyview report` shows: `.scores`, `.verdict`, `.save("report.html")`, and the input of `plots`."""
        from manyview.analysis.report.page import Report

        return Report(self.fitted_model(), self._described(X, y, group, metadata), task, split, survival)

    def report(
        self,
        X: Any,
        y: Any = None,
        *,
        out: str | Path,
        group: Any = None,
        metadata: Any = None,
        survival: "Survival" = None,
        overwrite: bool = False,
    ) -> None:
        """Write the page of `manyview report`. Without `overwrite`, it replaces only an earlier report."""
        Output(Path(out).expanduser(), "report", overwrite, kinds.files_of(X) or ())  # refuses before the work
        self.analyse(X, y, group=group, metadata=metadata, survival=survival).save(out, overwrite=overwrite)

    def explain(
        self, X: Any, y: Any = None, *, metadata: Any = None, survival: "Survival" = None, resamples: int = 10
    ) -> "Explanation":
        """Say what the factors mean, as `manyview explain` does.

        Args:
            X: The samples, usually those that the model was fitted on. Their `obs` or unused columns are covariates.
            y: The classes to find marker features for: a column's name, or labels in any form that `evaluate` takes.
            metadata: Further covariates, as a file or a frame that is joined by id.
            survival: The names of a time's and an event's column, or a list of such pairs.
            resamples: How many refits measure the factors' stability; 0 skips them.

        Returns:
            The tables `variance`, `loadings`, `covariates`, `markers` and `stability`, with `summary` and `save`.

        Raises:
            InputError: If the model is not of tables or mixed views, or if the metadata cannot be joined or read.
        """
        from manyview.analysis.explaining.explanation import Explanation

        explanation = Explanation(self.fitted_model(), self._described(X, y, None, metadata), survival, resamples)
        for sentence in explanation.notes:
            note(sentence)
        return explanation

    def search(self, X: Any, query: Any, k: int = 10, *, metric: str = "cosine", views: Any = None) -> pd.DataFrame:
        """The `k` samples of `X` nearest to an id or to new data. `X` may be a frame from `embed`, which is reused."""
        return self.searcher(X).search(query, k, metric=metric, views=views)

    def searcher(self, X: Any) -> "Searcher":
        """Return an object whose `search(query, k, metric=, views=)` reads and embeds `X` only once for all queries."""
        from manyview.analysis.searching import Searcher

        return Searcher.of(X, self.fitted_model(), self._samples)

    def export(self, path: str | Path, view: str | None = None, *, overwrite: bool = False) -> str:
        """Write a .onnx file, or a view's timm weights as .safetensors. Returns how to use the file.

        Without `overwrite`, it replaces only an earlier export.
        """
        from manyview.export import export

        return export(self.fitted_model(), Path(path).expanduser(), view, overwrite)

    def _labelled(self, X: Any, labels: Any, group: Any = None) -> Samples:
        if self.column_groups_ and not holds_views(X):  # one matrix, of which the reader sees only the views
            samples = self._samples(X)
            group = X[group].to_numpy() if isinstance(group, str) and group in getattr(X, "columns", ()) else group
        else:
            samples = self._read(X, group_settings(group, self.fitted_model().recipe.data))
        attach_groups(with_labels(note_skipped(samples), labels, group), group, labels)
        return samples

    def _described(self, X: Any, labels: Any, group: Any, metadata: Any) -> Samples:
        """Return the samples with their metadata. `labels` may also be the name of one of its columns."""
        is_heading = isinstance(labels, str) and not Path(labels).expanduser().is_file()
        samples = self._labelled(X, None if is_heading else labels, group)
        if self.column_groups_ and isinstance(frame := as_pandas(X), pd.DataFrame):
            used = {str(name) for name in self.model_.feature_names}
            unused = frame.loc[:, [isinstance(name, str) and name not in used for name in frame.columns]]
            with_columns(samples, unused)
        with_metadata(samples, metadata)
        if is_heading:
            if samples.metadata is None or labels not in samples.metadata:
                raise unknown("file or column of labels", labels, getattr(samples.metadata, "columns", []))
            samples.label(as_labels(samples.metadata[labels]), [labels])
        return samples

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write a run folder, which `manyview.load` and the command line open."""
        storing.save(self.fitted_model(), Path(path).expanduser(), overwrite)

    def fitted_model(self) -> Model:
        check_is_fitted(self, "column_groups_")
        return self.model_

    @classmethod
    def _from_model(cls, model: Model, device: str) -> Self:
        groups, recipe = model.interface.get("column_groups"), {"extends": "none", **model.recipe.table()}
        return cls().set_params(views=groups, recipe=recipe, random_state=model.seed, device=device)._adopt(model)
