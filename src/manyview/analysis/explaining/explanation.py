"""Everything that `explain` says of a run's factors. Each part is worked out when it is first asked for."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.analysis.explaining.covariates import Covariate, associations_of, covariates_in
from manyview.analysis.explaining.markers import markers_of
from manyview.analysis.explaining.stability import RESAMPLES, STABLE_FROM, stability_of
from manyview.core.algebra import NEGLIGIBLE_VARIANCE
from manyview.core.errors import InputError, InputWarning, examples
from manyview.core.samples import Samples, factor_names
from manyview.core.threads import ignoring
from manyview.runs.model import Model
from manyview.runs.outputs import write_table
from manyview.runs.replacing import Output

TABLES = ("variance", "loadings", "covariates", "markers", "stability")
SIGNIFICANT = 0.05
SMALLEST_P = 1e-99  # that is shown; with thousands of samples, p-values underflow to zero
MOST_CLASSES = 100  # a covariate with more gets markers only if it is the labels
SUMMARISED = 10  # covariates

Survival = Sequence[str] | Sequence[Sequence[str]] | None


def can_be_explained(model: Model) -> bool:
    """Return whether the run's factors are ordered, and related to features that have names."""
    return hasattr(model.readout, "explain")


def outputs_in(folder: Path, overwrite: bool, inputs: Sequence[Path | None] = ()) -> list[Output]:
    """Return the file for each of `TABLES`. Raises InputError if any of them may not be written."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and `explain` writes several into a folder. Choose another name.")
    return [Output(folder / f"{name}.csv", "explain", overwrite, inputs) for name in TABLES]


class Explanation:
    """What a run's factors mean on some samples. It is what `explain` returns, and its tables are DataFrames.

    Attributes:
        notes: What was guessed about the metadata or left out of it, as sentences.
    """

    def __init__(self, model: Model, samples: Samples, survival: Survival = None, resamples: int = RESAMPLES) -> None:
        if not can_be_explained(model):
            raise InputError("Only a run on tables or mixed views has factors to explain. For this one, see `report`.")
        if resamples < 0:
            raise InputError(f"resamples must be 0 or more; got {resamples}.")
        self.model, self.samples, self.resamples, self.notes = model, samples, resamples, list[str]()
        self._readout: Any = model.readout
        self._why_unmeasured = "`manyview explain` measures it, unless --resamples is 0."
        metadata = pd.DataFrame() if samples.metadata is None else samples.metadata.reset_index(drop=True)
        labels = _labels(samples)
        self._label_names = list(labels)
        others = metadata.drop(columns=[name for name in metadata if _is_among(name, labels)])
        metadata = pd.concat([pd.DataFrame(labels), others], axis=1)
        self._covariates: list[Covariate] = covariates_in(metadata, _pairs(survival), self.notes)
        features = set(model.feature_names)
        if circular := [one.name for one in self._covariates if one.name in features]:
            self.notes.append(f"The run has features named {examples(circular)} too, so those p-values prove nothing.")
        if model.has_learned_labels:
            self.notes.append("The run has learned labels, so p-values for those labels prove nothing.")

    @cached_property
    def _embedding(self) -> np.ndarray:
        return self.model.embed(self.samples)

    @cached_property
    def _factors(self) -> pd.DataFrame:
        """Data with few dimensions leaves the last factors at zero, and their rounding errors must not be tested."""
        variances = self._embedding.var(0, dtype=float)
        frame = pd.DataFrame(self._embedding, columns=factor_names(len(variances)))
        return frame.loc[:, variances > NEGLIGIBLE_VARIANCE * variances.max()]

    @cached_property
    def _related(self) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        return self._readout.explain(self.samples, self._embedding)

    @cached_property
    def variance(self) -> pd.DataFrame:
        """Views by factors: the share of the normalised view's variance that a factor adds to the earlier ones."""
        return self._related[0].rename_axis("view")

    @cached_property
    def loadings(self) -> pd.DataFrame:
        """Indexed by view and feature: the correlation of each normalised feature with each factor."""
        return pd.concat(self._related[1], names=["view", "feature"]).astype(float)

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """A row for each factor and covariate: `test`, `samples`, `effect`, `p_value` and `p_adjusted`."""
        return associations_of(self._factors, self._covariates)

    @cached_property
    def markers(self) -> pd.DataFrame:
        """Up to 25 features of each view for each class, with `auc`, `p_value` and `p_adjusted`.

        The classes are those of the labels. Without labels, they are those of every covariate that is a category.
        """
        categories = [one for one in self._covariates if one.kind == "category"]
        labels = [one for one in categories if one.name in self._label_names]
        with ignoring(InputWarning):  # embedding the samples gives the same notes
            views = self._readout.normalised(self.samples)
            return markers_of(views, labels or [one for one in categories if len(set(one.values)) <= MOST_CLASSES])

    @cached_property
    def stability(self) -> pd.DataFrame:
        """For each factor, how well it comes back in refits on random halves of the samples.

        `correlation` is the mean absolute correlation with its partner in a refit, and `stable` says whether that is
        at least 0.8. `subspace` is the mean least canonical correlation between the factors up to this one and as many
        of a refit's. The table is empty if the run cannot be refitted, and `summary` then says why.
        """
        table = pd.DataFrame({"correlation": [], "subspace": [], "stable": np.zeros(0, bool)})
        try:
            table = stability_of(self.model, self.samples, self._factors, self.resamples) if self.resamples else table
        except InputError as error:
            self._why_unmeasured = str(error)
        return table.rename_axis("factor")

    @property
    def stable_factors(self) -> list[str]:
        """The names of the factors that can be interpreted one by one."""
        return list(self.stability.index[self.stability.stable])

    def marked(self, factor: str) -> str:
        """Return a factor's name, with an asterisk if it was found to be unstable."""
        return f"{factor}*" if len(self.stability) and factor not in self.stable_factors else factor

    @property
    def summary(self) -> list[str]:
        """The main findings, as sentences."""
        return [*self._on_stability(), *self._on_covariates()]

    def _on_stability(self) -> list[str]:
        table, stable = self.stability, self.stable_factors
        if table.empty:
            return [f"The factors' stability was not measured. {self._why_unmeasured}"]
        lines = [f"Stable under resampling: {len(stable)} of {len(table)} factors ({', '.join(stable) or 'none'})."]
        if len(stable) < len(table):
            lines[0] += " A factor marked * changes with the samples, so do not interpret it alone."
        # Any set that has most of the factors spans much the same space, so only the first half is judged.
        leading = table.iloc[: (len(table) + 1) // 2]
        together = np.flatnonzero((leading.subspace >= STABLE_FROM) & ~leading.stable.cummin())
        if together.size and together[-1]:
            lines.append(f"Taken together, {table.index[0]} to {table.index[together[-1]]} span a stable subspace.")
        return lines

    def _on_covariates(self) -> list[str]:
        if self.covariates.empty:
            return ["There are no covariates to test. Give a table of them with --metadata (metadata= in Python)."]
        found, lines = self.covariates[self.covariates.p_adjusted < SIGNIFICANT], []
        for name, rows in found.groupby("covariate", sort=False):
            listed = [f"{self.marked(row.factor)} ({_shown(row.p_adjusted)})" for row in rows.head(4).itertuples()]
            more = f" and {len(rows) - 4} more" if len(rows) > 4 else ""
            title = f"Survival ({name})" if rows.test.iloc[0] == "Cox" else repr(name)
            lines.append(f"{title} is associated with {', '.join(listed)}{more}.")
        total = self.covariates.covariate.nunique()
        count = (
            f"Covariates associated with a factor, at an adjusted p-value below {SIGNIFICANT}: {len(lines)} of {total}."
        )
        return [count, *lines[:SUMMARISED]]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write variance.csv, loadings.csv, covariates.csv, markers.csv and stability.csv.

        Args:
            folder: It is made if it does not exist. Its other files stay.
            overwrite: Whether to replace files of these names that are not earlier, unchanged outputs.

        Raises:
            InputError: If a file may not be replaced. Nothing is written then.
        """
        outputs = outputs_in(Path(folder).expanduser(), overwrite)
        for output, table in zip(outputs, [getattr(self, name) for name in TABLES], strict=True):
            with output.writing() as draft:
                write_table(draft, table.reset_index(drop=not any(table.index.names)), exact=("p_value", "p_adjusted"))


def _shown(p_value: float) -> str:
    return f"p = {p_value:.1g}" if p_value > SMALLEST_P else f"p < {SMALLEST_P:g}"


def _labels(samples: Samples) -> dict[str, np.ndarray]:
    if samples.labels is None:
        return {}
    columns = samples.labels.reshape(len(samples.ids), -1).T
    headings = samples.label_names or [samples.label_heading if samples.label_heading not in ("", "0") else "label"]
    if len(headings) != len(columns):
        headings = [f"label {number + 1}" for number in range(len(columns))]
    return dict(zip(headings, columns, strict=True))


def _is_among(heading: str, labels: dict[str, np.ndarray]) -> bool:
    return heading.casefold() in map(str.casefold, labels)


def _pairs(survival: Survival) -> list[Sequence[str]]:
    """Return one pair of headings, or several, as a list of pairs."""
    given = list(survival or [])
    pairs: list[Any] = [given] if given and all(isinstance(name, str) for name in given) else given
    if any(len(pair) != 2 or len(set(pair)) != 2 or not all(isinstance(name, str) for name in pair) for pair in pairs):
        raise InputError(
            "Survival needs two columns, the time and then the event, as in --survival days,died "
            f"(survival=('days', 'died') in Python); got {survival!r}."
        )
    return pairs
