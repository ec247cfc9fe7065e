"""Everything that a report says of a model on some samples. Each part is worked out when it is first asked for."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from manyview.core.errors import InputError, InputWarning
from manyview.core.neighbours import nearest
from manyview.core.randomness import shuffled
from manyview.core.samples import Samples
from manyview.core.threads import ignoring
from manyview.evaluation import structure
from manyview.evaluation.probes import linear_probe
from manyview.evaluation.splits import quarter_out
from manyview.runs import controls
from manyview.runs.fitting import fit
from manyview.runs.model import Model
from manyview.runs.scoring import Embedder, Protocol, headline, is_error, shown

SCORED_SAMPLES = 7500
MAPPED_SAMPLES = 1200
VIEW_SAMPLES = 1500
VIEW_WIDTH = 64
FEWEST_SAMPLES = 8
QUICK_TRAINING_SECONDS = 3
COLLAPSED_RANK = 2.0


class Analysis:
    """Pass it to the functions of `manyview.plots`, or `save` it as a report.

    Attributes:
        samples: Those that were analysed, in random order: all of them, or 7,500 of `total`.
        scores: A DataFrame with a row for the model, the untrained model and the plain baseline.
        verdict: What the scores say, as sentences.
    """

    def __init__(self, model: Model, samples: Samples, task: str | None = None, split: str | None = None) -> None:
        if len(samples.ids) < FEWEST_SAMPLES:
            raise InputError(f"A report needs at least {FEWEST_SAMPLES} samples; got {len(samples.ids)}.")
        self.model, self.total, self.skipped = model, len(samples.ids), samples.skipped
        self.samples = samples.take(np.sort(shuffled(self.total, 0)[:SCORED_SAMPLES].numpy()))
        self.order = shuffled(len(self.samples.ids), 0).numpy()
        self.protocol = Protocol(self.samples, task=task, split=split)
        self.device = str(model.encoders[0].device)
        self.caveats: list[str] = []
        self.is_training_data = samples.digest(range(self.total)) == model.trained_on

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the report: one HTML file that needs no network. `overwrite` lets it replace any other file."""
        from manyview.report.page import write_report

        write_report(self, Path(path).expanduser(), overwrite)

    @cached_property
    def embedding(self) -> np.ndarray:
        return self.model.embed(self.samples)

    @cached_property
    def _few(self) -> Samples:
        return self.samples.take(self.order[:VIEW_SAMPLES])

    @cached_property
    def views(self) -> dict[str, np.ndarray]:
        return self.model.embed_views(self._few)

    @property
    def has_classes(self) -> bool:
        labels = self.samples.labels
        return (
            labels is not None
            and labels.ndim == 1
            and self.protocol.task == "classify"
            and self.headline in self.scores
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        rows = {"this run": self._scored(self.model, self.embedding)}
        with ignoring(InputWarning):  # reading has said it all
            for name in ("untrained", "PCA"):
                try:
                    control = self._fitted(name, self.samples)
                    rows[name] = self._scored(control, control.embed(self.samples))
                except InputError as error:
                    self.caveats.append(f"There is no {name} model to compare with: {error}")
            table = pd.DataFrame(rows).T
            if self._holds_out and not headline(table.columns, with_labels=True) and len(self.views) > 1:
                train, test = map(self.samples.take, quarter_out(len(self.samples.ids)))
                table["view_agreement"] = [self._held_out_agreement(name, train, test) for name in table.index]
        return table

    @property
    def _holds_out(self) -> bool:
        """Whether the views' agreement needs other samples, and the models are quick to fit anew without them."""
        return self.is_training_data and self.model.history.seconds < QUICK_TRAINING_SECONDS

    def _fitted(self, name: str, samples: Samples) -> Embedder:
        if name == "PCA":
            return controls.Baseline(samples, self.model.recipe, self.model.width)
        fitter = controls.untrained if name == "untrained" else fit
        return fitter(samples, self.model.recipe, self.model.seed, self.device)

    def _same_views(self, model: Embedder, samples: Samples) -> dict[str, np.ndarray]:
        return {name: view for name, view in model.embed_views(samples).items() if name in self.views}

    def _held_out_agreement(self, name: str, train: Samples, test: Samples) -> float:
        try:
            return structure.least_agreement(self._same_views(self._fitted(name, train), test))
        except InputError:  # too few samples
            return np.nan

    def _scored(self, model: Embedder, embedding: np.ndarray) -> dict[str, float]:
        scores = {}
        try:
            scores = {} if self.samples.labels is None else self.protocol.label_scores(embedding)
        except InputError as error:
            self.caveats += [] if self.caveats else [f"The labels were not scored: {error}"]
        # On its own samples, training raises the views' agreement whatever it learns, so it is not scored there.
        if self._holds_out or (scores and self.is_training_data):
            return scores | structure.label_free_scores(embedding, {})
        views = self.views if model is self.model else self._same_views(model, self._few)
        return scores | structure.label_free_scores(embedding, views)

    @property
    def headline(self) -> str | None:
        """The score with labels that the verdict goes by."""
        return headline(self.scores.columns, with_labels=True)

    @property
    def collapsed(self) -> bool:
        """Whether the samples lie along hardly one direction, though the plain views spread further."""
        ranks = self.scores.effective_rank
        return bool(ranks.iloc[0] < min(COLLAPSED_RANK, ranks.get("PCA", np.inf) / 2) or not ranks.iloc[0])

    @property
    def verdict(self) -> list[str]:
        lines = []
        if self.collapsed:
            lines.append("The embedding has collapsed: nearly all samples lie on one line or point. Do not use it.")
        name = self.headline or ("view_agreement" if "view_agreement" in self.scores else None)
        if name and not np.isnan(self.scores[name].iloc[0]):
            own, others = self.scores[name].iloc[0], self.scores[name].iloc[1:].dropna()
            count = self.protocol.scored_count() if self.headline else min(VIEW_SAMPLES, len(self.order) // 4)
            # Differences within about one standard error are called level.
            usual = self.scores[name].mean()
            margin = usual / (2 * count) ** 0.5 if is_error(name) else max(0.005, (usual * (1 - usual) / count) ** 0.5)
            leads = {key: (other - own if is_error(name) else own - other) for key, other in others.items()}
            words = {
                key: "better than" if lead > margin else "worse than" if lead < -margin else "level with"
                for key, lead in leads.items()
            }
            called = {"untrained": "the untrained model", "PCA": "PCA"}
            parts = [f"{words[key]} {called[key]} ({shown(name, others[key])})" for key in words]
            lines.append(
                f"Its {name.replace('_', ' ')} is {shown(name, own)}{': ' if parts else ''}{', and '.join(parts)}."
            )
            if any(words[key] == "level with" and abs(lead) > 0.02 * usual for key, lead in leads.items()):
                lines.append(f"With so few samples, a gap of up to {shown(name, margin)} may be chance.")
        if not self.headline:
            lines.append("Without labels, no score shows that it suits your task. Look at the neighbours.")
            lines += filter(None, [self.samples.label_doubt])
            if self.is_training_data and not self._holds_out:
                lines.append("Training raises agreement on its own samples. For a fair figure, report on new ones.")
        if self.model.recipe.training.steps == self.model.history.steps == 0:
            lines.append("The run itself took no training step.")
        if any(getattr(term, "classes", None) for term in self.model.recipe.terms.values()):
            lines.append("The run was fine-tuned, so its scores are too high on the samples that it learned from.")
        return lines + self.caveats

    @cached_property
    def map(self) -> pd.DataFrame:
        """t-SNE by cosine of up to 1,200 samples: `x`, `y`, `id`, `label`, indexed by position in `samples`."""
        rows = self.order[:MAPPED_SAMPLES]
        points = structure.reduced(normalize(self.embedding[rows]), 50)
        if points.shape[1] > 2 and points.std(0).max() > 1e-6:
            points = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(points)
        points = np.pad(points, ((0, 0), (0, 1)))
        labels = self.samples.labels
        label = None if labels is None else labels.reshape(len(labels), -1)[rows, 0]
        ids = [str(self.samples.ids[row]) for row in rows]
        return pd.DataFrame(
            {"x": points[:, 0], "y": points[:, 1], "id": ids, "label": pd.Series(label, rows, object)}, rows
        )

    def neighbours(self, queries: int = 8, count: int = 5, metric: str = "cosine") -> np.ndarray:
        """(queries, 1 + count) positions in `samples`: a random one, then its nearest, by cosine or "l1"."""
        rows, count = self.order[:queries], min(count, len(self.order) - 1)
        return np.column_stack([rows, nearest(self.embedding, self.embedding[rows], count, metric, own=rows)[1]])

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return structure.agreement(self.views)

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """For each view: its own share, and with labels the headline score with it alone and without it."""
        filled = {name: np.nan_to_num(view - np.nanmean(view, axis=0)) for name, view in self.views.items()}
        views = {name: structure.reduced(view, VIEW_WIDTH) for name, view in filled.items()}
        views = {name: view / (view.var(0).sum() ** 0.5 + 1e-30) for name, view in views.items()}
        if len(views) < 2:
            return pd.DataFrame()
        table = pd.DataFrame({"own share": structure.own_shares(views)})
        if self.headline:
            protocol = Protocol(self._few, task=self.protocol.task, split="random")
            for name in views:
                rest = np.hstack([view for key, view in views.items() if key != name])
                table.loc[name, ["alone", "without it"]] = [protocol.quick_score(part) for part in (views[name], rest)]
        return table

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`label` and `guess` of a linear probe by position, for the split's test part or a third of the samples."""
        if not self.has_classes:
            raise InputError("This plot needs class labels. Give class folders, or labels.")
        assert self.samples.labels is not None
        rows = self.order[self.samples.labelled()[self.order]]
        names, classes = np.unique(self.samples.labels[rows].astype(str), return_inverse=True)
        cut = len(rows) // 3
        if split := self.protocol.fixed_split:
            is_test = np.isin(rows, split.test)
            order, cut = np.argsort(~is_test, kind="stable"), int(is_test.sum())
            rows, classes = rows[order], classes[order]
        guesses = linear_probe(self.embedding[rows[cut:]], classes[cut:], self.embedding[rows[:cut]])
        return pd.DataFrame({"label": names[classes[:cut]], "guess": names[guesses]}, rows[:cut])
