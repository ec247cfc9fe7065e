"""Everything that a report says of a model on some samples. Each part is worked out when it is first asked for."""

from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from manyview.analysis import controls, scoring
from manyview.analysis.explaining.explanation import Explanation, Survival, can_be_explained
from manyview.analysis.explaining.stability import RESAMPLES
from manyview.analysis.protocol import HeldOut, Protocol
from manyview.analysis.scoring import Embedder, headline, is_error, shown
from manyview.core.errors import InputError, InputWarning
from manyview.core.neighbours import nearest
from manyview.core.randomness import shuffled
from manyview.core.samples import Samples
from manyview.core.threads import ignoring
from manyview.evaluation import structure
from manyview.evaluation.probes import linear_probe
from manyview.evaluation.splits import Split
from manyview.runs.model import Model

SCORED_SAMPLES = 7500
MAPPED_SAMPLES = 1200
VIEW_SAMPLES = 1500
VIEW_WIDTH = 64
FEWEST_SAMPLES = 8
COLLAPSED_RANK = 2.0
MOST_REFITTED_STEPS = 100  # a run that trained for longer would make the report wait for its refits


class Analysis:
    """What is known of a model on some samples. Pass it to the functions of `manyview.plots`.

    Attributes:
        samples: Those that were analysed, in random order: all of them, or 7,500 of `total`.
        scores: A DataFrame with a row for the model, the untrained model and the plain baseline.
        verdict: What the scores say, as sentences.
        findings: What was found about repeats, replicates, groups and held-out samples, as sentences.
        explanation: What the factors mean, as `explain` returns it. It is None for a run without tables.
    """

    def __init__(
        self,
        model: Model,
        samples: Samples,
        task: str | None = None,
        split: str | None = None,
        survival: Survival = None,
    ) -> None:
        if len(samples.ids) < FEWEST_SAMPLES:
            raise InputError(f"A report needs at least {FEWEST_SAMPLES} samples; got {len(samples.ids)}.")
        self.model, self.total, self.skipped = model, len(samples.ids), samples.skipped
        self.samples = _at_most(samples, SCORED_SAMPLES)
        self.order = shuffled(len(self.samples.ids), 0).numpy()
        self.protocol = Protocol(self.samples, task=task, split=split, model=model)
        self.findings = self.protocol.findings
        self.device = str(model.encoders[0].device)
        self.caveats: list[str] = []
        self.has_media = self.samples.picture(0) is not None or bool(getattr(model.inputs.schema, "folder_views", ()))
        resamples = 0 if self.has_media or model.history.steps > MOST_REFITTED_STEPS else RESAMPLES
        is_wanted = can_be_explained(model) or survival
        self.explanation = Explanation(model, self.samples, survival, resamples) if is_wanted else None

    @cached_property
    def embedding(self) -> np.ndarray:
        with ignoring(InputWarning):  # the protocol has given the notes on these samples
            return self.model.embed(self.samples)

    @cached_property
    def _held_out(self) -> HeldOut | None:
        held_out = self.protocol.held_out(keep_some=True)
        return held_out and held_out._replace(scored=_at_most(held_out.scored, VIEW_SAMPLES))

    @cached_property
    def views(self) -> dict[str, np.ndarray]:
        """Each view's embedding of samples that it was not fitted on. It is empty if there can be none."""
        return scoring.held_out_views(self.protocol, self._held_out) if self._held_out else {}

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
        rows = {"this run": self._scored(self.embedding)}
        with ignoring(InputWarning):  # the run's own scoring has said it all
            for name in ("untrained", "PCA") if self.model.recipe.terms else ("PCA",):
                if name == "untrained" and not self.model.history.steps:  # it is the run itself
                    rows[name] = rows["this run"]
                    continue
                try:
                    rows[name] = self._scored(self._control(name, self.samples).embed(self.samples))
                except InputError as error:
                    self.caveats.append(f"There is no {name} model to compare with: {error}")
        table = pd.DataFrame(rows).T
        # Beside scores with labels, the agreement is not worth fitting the controls a second time.
        has_headline = headline(table.columns, with_labels=True)
        if self._held_out and not (has_headline and self._held_out.needs_refit) and len(self.views) > 1:
            others = (self._control_agreement(name, self._held_out) for name in table.index[1:])
            table["view_agreement"] = [structure.least_agreement(self.views), *others]
        return table

    def _control(self, name: str, samples: Samples) -> Embedder:
        if name == "PCA":
            return controls.Baseline(samples, self.model.recipe, self.model.width)
        return controls.untrained(samples, self.model.recipe, self.model.seed, self.device)

    def _control_agreement(self, name: str, held_out: HeldOut) -> float:
        try:
            with ignoring(InputWarning):
                views = self._control(name, held_out.fitted).embed_views(held_out.scored)
        except InputError:  # too few samples
            return np.nan
        return structure.least_agreement({key: view for key, view in views.items() if key in self.views})

    def _scored(self, embedding: np.ndarray) -> dict[str, float]:
        scores = {}
        try:
            scores = {} if self.samples.labels is None else scoring.label_scores(self.protocol, embedding)
        except InputError as error:
            self.caveats += [] if self.caveats else [f"The labels were not scored: {error}"]
        return scores | structure.label_free_scores(embedding, {})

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
            count = self.protocol.scored_count() if self.headline else len(next(iter(self.views.values())))
            # Differences within about one standard error are called level.
            usual = self.scores[name].mean()
            margin = usual / (2 * count) ** 0.5 if is_error(name) else max(0.005, (usual * (1 - usual) / count) ** 0.5)
            others = others if self.model.history.steps else others.drop("untrained", errors="ignore")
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
            cause = "Without labels" if self.samples.labels is None else "As the labels could not be scored"
            lines.append(f"{cause}, no score shows that it suits your task. Look at the neighbours.")
            lines += filter(None, [self.samples.label_doubt])
        if self.model.recipe.training.steps == self.model.history.steps == 0:
            lines.append("The run itself took no training step.")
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
        """For each view: its own share on held-out samples, and the headline score with it alone and without it."""
        table = pd.DataFrame()
        if len(self.views) > 1 and len(next(iter(self.views.values()))) >= 4:
            table["own share"] = structure.own_shares(_evened(self.views))
        if not self.headline:
            return table
        # A random part of the first split keeps related samples apart, as the whole split does.
        few = np.sort(self.order[:VIEW_SAMPLES])
        split = Split(*(rows[np.isin(rows, few)] for rows in self.protocol.splits[0]))
        with ignoring(InputWarning):
            views = _evened(self.model.embed_views(self.samples.take(few)))
        for name in views if len(views) > 1 else ():
            rest = np.hstack([view for key, view in views.items() if key != name])
            for column, part in (("alone", views[name]), ("without it", rest)):
                embedding = np.zeros((len(self.order), part.shape[1]), np.float32)
                embedding[few] = part
                table.loc[name, column] = scoring.quick_score(self.protocol, embedding, split)
        return table

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`label` and `guess` of a linear probe by position, for the test samples of up to two folds."""
        if not self.has_classes:
            raise InputError("This plot needs class labels. Give class folders, or labels.")
        protocol, parts = self.protocol, []
        assert protocol.strata is not None
        names = np.array(self.samples.class_names())
        for split in protocol.splits[:2]:
            known, test = (self.embedding[rows] for rows in (split.known, split.test))
            guesses = linear_probe(known, protocol.strata[split.known], test, groups=protocol.groups[split.known])
            parts.append(
                pd.DataFrame({"label": names[protocol.strata[split.test]], "guess": names[guesses]}, split.test)
            )
        return pd.concat(parts)


def _at_most(samples: Samples, count: int) -> Samples:
    return samples.take(np.sort(shuffled(len(samples.ids), 0)[:count].numpy()))


def _evened(views: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the views on their leading axes, each with a total variance of one. A missing view is the mean."""
    filled = {name: np.nan_to_num(view - np.nanmean(view, axis=0)) for name, view in views.items()}
    reduced = {name: structure.reduced(view, VIEW_WIDTH) for name, view in filled.items()}
    return {name: view / (view.var(0).sum() ** 0.5 + 1e-30) for name, view in reduced.items()}
