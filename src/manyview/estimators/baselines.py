"""Closed-form baselines for tables, with the interface and the readers of `MFETCH`.

Each centres every view and scales it to a total variance of one. The fused embedding is the sum of the
views'. A gap, or a missing view, counts as the mean.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from manyview import data as kinds
from manyview.classical import correlation
from manyview.classical.correlation import Views
from manyview.classical.kernel import GaussianKernel, kmsa
from manyview.core.algebra import stable_signs
from manyview.core.errors import InputError
from manyview.core.samples import Samples, note_skipped
from manyview.core.settings import check
from manyview.data.tables.samples import Tables
from manyview.data.tables.settings import Settings
from manyview.data.tables.space.reduction import MOST_BASIS_CELLS, Reduction, coordinates_of
from manyview.estimators.base import MultiViewEstimator


@dataclass
class _OnSamples:
    embed: Callable[..., np.ndarray]
    embed_views: Callable[..., dict[str, np.ndarray]]
    comparable: bool = True


class ClosedForm(MultiViewEstimator):
    n_components: int
    most_samples: ClassVar[float] = np.inf

    @abstractmethod
    def _solve(self, views: Views) -> Views: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the views in `X`. `y` is never used."""
        data, groups = self._begin(X)
        values = {key.removeprefix("data."): value for key, value in self._view_settings(data).items()}
        self._fit_samples(note_skipped(kinds.read("tables", data, check(Settings, values, "data"))))
        self.column_groups_ = groups
        return self

    def fitted_on(self, samples: Samples) -> "_OnSamples":
        """For comparisons, which have read the data already."""
        self._fit_samples(samples)
        return _OnSamples(self._embed, self._embed_views)

    def _fit_samples(self, samples: Samples) -> None:
        self._check_parameters()
        assert isinstance(samples, Tables)
        if len(samples.ids) > self.most_samples:
            raise InputError(
                f"{type(self).__name__} builds a samples-by-samples matrix, so it takes at most "
                f"{self.most_samples:,} samples; got {len(samples.ids):,}. Fit it on a subset."
            )
        self.schema_, self.view_names_ = samples.schema, samples.schema.names
        self.reductions_ = []
        for table in (samples.held(name)[0] for name in self.view_names_):
            most = MOST_BASIS_CELLS // table.shape[1]  # a larger view keeps only its leading principal axes
            self.reductions_.append(Reduction.fit(table, "plain", None if min(table.shape) <= most else most, 0))
        self.projections_ = self._solve(self._coordinates(samples)[0])
        flips = stable_signs(np.vstack(self.projections_))
        self.projections_ = [projection * flips for projection in self.projections_]
        self._n_features_out = self.n_components

    def _check_parameters(self) -> None:
        for name, value in self.get_params().items():
            if name in ("n_components", "neighbours") and not (isinstance(value, Integral) and int(value) >= 1):
                raise InputError(f"{name} must be a whole number of at least 1; got {value!r}.")
            if name == "ridge" and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise InputError(f"ridge must lie between 0 and 1; got {value!r}.")

    def _read(self, data: Any) -> Samples:
        return kinds.read("tables", data, Settings(), self.schema_)

    def _coordinates(self, samples: Tables) -> tuple[Views, np.ndarray]:
        views, present = coordinates_of(samples, self.view_names_, self.reductions_, np.arange(len(samples.ids)))
        return [view.astype(float) for view in views], present

    def _features(self, views: Views) -> Views:
        return views

    def _embed_views(self, samples: Tables) -> dict[str, np.ndarray]:
        views, present = self._coordinates(samples)
        parts = zip(self.view_names_, self._features(views), self.projections_, present, strict=True)
        return {
            name: np.where(has[:, None], view @ projection, np.nan).astype(np.float32)
            for name, view, projection, has in parts
            if name in samples.tables
        }

    def _embed(self, samples: Tables) -> np.ndarray:
        return np.nansum(list(self._embed_views(samples).values()), axis=0)


class PCA(ClosedForm):
    """Principal components of the joined, scaled views."""

    def __init__(self, n_components: int = 32, *, views: Any = None) -> None:
        self.n_components, self.views = n_components, views

    def _solve(self, views: Views) -> Views:
        return correlation.pca(views, self.n_components)


class MCCA(ClosedForm):
    """Multi-view CCA. `ridge` blends each view's covariance with the identity, from 0 (none) to 1 (PLS)."""

    def __init__(self, n_components: int = 32, *, views: Any = None, ridge: float = 0.1) -> None:
        self.n_components, self.views, self.ridge = n_components, views, ridge

    def _solve(self, views: Views) -> Views:
        return correlation.mcca(views, self.n_components, self.ridge)


class CCA(MCCA):
    """Canonical correlation analysis: `MCCA` without a ridge."""

    def __init__(self, n_components: int = 32, *, views: Any = None, ridge: float = 0.0) -> None:
        super().__init__(n_components, views=views, ridge=ridge)


class LPCCA(ClosedForm):
    """Locality-preserving CCA, on each view's graph of `neighbours`."""

    def __init__(self, n_components: int = 32, *, views: Any = None, ridge: float = 0.1, neighbours: int = 5) -> None:
        self.n_components, self.views, self.ridge, self.neighbours = n_components, views, ridge, neighbours

    def _solve(self, views: Views) -> Views:
        return correlation.lpcca(views, self.n_components, self.ridge, self.neighbours)


class ALPCCA(LPCCA):
    """LPCCA's alternative, which also correlates a sample with its neighbours."""

    def _solve(self, views: Views) -> Views:
        return correlation.alpcca(views, self.n_components, self.ridge, self.neighbours)


class GDMCCA(LPCCA):
    """Graph-regularised dual multi-view CCA (Chen, Wang and Giannakis, 2019). `gamma` weights the graph."""

    most_samples = 10_000

    def __init__(
        self,
        n_components: int = 32,
        *,
        views: Any = None,
        ridge: float = 0.1,
        neighbours: int = 5,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(n_components, views=views, ridge=ridge, neighbours=neighbours)
        self.gamma = gamma

    def _solve(self, views: Views) -> Views:
        return correlation.gdmcca(views, self.n_components, self.ridge, self.neighbours, self.gamma)


class KMSA(ClosedForm):
    """Kernel PCA of each view, rewarded by `agreement` for matching the others: in the style of KMSA-PCA."""

    most_samples = 10_000

    def __init__(self, n_components: int = 32, *, views: Any = None, agreement: float = 0.1) -> None:
        self.n_components, self.views, self.agreement = n_components, views, agreement

    def _solve(self, views: Views) -> Views:
        self.kernels_ = [GaussianKernel(view) for view in views]
        return kmsa(self._features(views), self.n_components, self.agreement)

    def _features(self, views: Views) -> Views:
        return [kernel(view) for kernel, view in zip(self.kernels_, views, strict=True)]


CLOSED_FORMS = {kind.__name__.lower(): kind for kind in (PCA, CCA, MCCA, LPCCA, ALPCCA, GDMCCA, KMSA)}
