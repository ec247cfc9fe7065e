"""Fits and scores one trial of a study."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from manyview import data as kinds
from manyview.core.contracts import Job
from manyview.core.errors import InputError
from manyview.core.hardware import choose_device
from manyview.core.samples import Samples
from manyview.estimators.baselines import CLOSED_FORMS
from manyview.estimators.mfetch import MFETCH
from manyview.estimators.trained import with_labels
from manyview.evaluation.structure import label_free_scores
from manyview.runs import controls, fitting, folder, scoring
from manyview.runs.model import Model, note_skipped, read_samples
from manyview.runs.recipe import Recipe
from manyview.studies.study import BASELINE, UNTRAINED, Study, Trial
from manyview.training.loop import seconds_per_step
from manyview.transfer import finetuning, predicting


@dataclass
class Bench:
    """`labels` is a file, or labels in memory. Models are fitted on `fit_on` if it is given, else on `data`."""

    study: Study
    data: Any
    test: Any = None
    labels: Any = None
    label_columns: list[str] = field(default_factory=list)
    fit_on: Any = None
    device: str = "auto"

    def __post_init__(self) -> None:
        self.kind = kinds.kind_of(self.data, self.study.settings)
        self.default = kinds.kind_module(self.kind).DEFAULT_METHOD
        self._read: tuple[Any, Samples, scoring.Protocol] | None = None

    def is_closed_form(self, method: str) -> bool:
        return method in CLOSED_FORMS and self.default == MFETCH.method

    def recipe(self, trial: Trial) -> Recipe:
        """A closed-form method takes its reading and its width from the default's."""
        method, recipe = (
            (self.default, None) if self.is_closed_form(trial.method) else (trial.method, self.study.recipe)
        )
        return Recipe.resolve(self.kind, method, recipe, self.study.settings_of(trial.point))

    def samples(self, recipe: Recipe) -> tuple[Samples, scoring.Protocol]:
        """Those to fit on, and how to score. The data is read again only for a recipe that reads it otherwise."""
        if self._read is None or self._read[0] != recipe.data:
            self._read = None
            fitted = read_samples(recipe, self.data if self.fit_on is None else self.fit_on)

            def alike(data: Any) -> Samples:
                return note_skipped(kinds.read(self.kind, data, recipe.data, fitted.schema))

            scored, test = (
                fitted if self.fit_on is None else alike(self.data),
                None if self.test is None else alike(self.test),
            )
            if isinstance(self.labels, str | Path) or self.labels is None:
                scoring.attach_labels(scored, test, Path(self.labels) if self.labels else None, self.label_columns)
            else:
                with_labels(scored, self.labels)
            self._read = recipe.data, fitted, scoring.Protocol(scored, test, 0, self.study.task, self.study.split)
        return self._read[1:]

    def seconds(self, trial: Trial) -> float:
        """About how long training will take."""
        if self.study.minutes or self.is_closed_form(trial.method):
            return 60 * (self.study.minutes or 0)
        samples = self._drawn(self.samples(recipe := self.recipe(trial))[0], trial.seed)[0]
        trainer = fitting.Setup(samples, Job(0, choose_device(self.device))).trainer(recipe.grown(len(samples.ids)))
        return trainer.schedule.steps and trainer.schedule.steps * seconds_per_step(trainer, 0.5)

    def run(self, trial: Trial, recipe: Recipe, width: int, out: Path | None) -> dict[str, Any]:
        samples, protocol = self.samples(recipe)
        samples, rest = self._drawn(samples, trial.seed)
        started = time.perf_counter()
        model = self._fitted(trial, recipe, samples, width)
        result: dict[str, Any] = {"seconds": time.perf_counter() - started}
        if isinstance(model, Model):
            result |= {"steps": model.history.steps, "width": model.width, "recipe": model.recipe.table()}
            if model.history.steps:
                result["seconds_per_batch"] = model.history.log[-1]["seconds"] / model.history.steps
            if out:
                folder.save(model, out, overwrite=True)
                self._plot(model, protocol.samples, out)
        if rest is not None:
            return result | {"scores": _nearest_scores(model, samples, rest)}
        if self.study.finetune:
            return result | {"scores": self._finetuned_scores(model, trial, protocol)}
        if protocol.samples.labels is not None:
            return result | {"scores": protocol.score(model)}
        scored = protocol.test or protocol.samples
        return result | {"scores": label_free_scores(model.embed(scored), model.embed_views(scored))}

    def _fitted(self, trial: Trial, recipe: Recipe, samples: Samples, width: int) -> scoring.Embedder:
        if trial.method == BASELINE:
            return controls.Baseline(samples, recipe, width)
        if trial.method == UNTRAINED:
            return controls.untrained(samples, recipe, trial.seed, self.device)
        if self.is_closed_form(trial.method):
            return CLOSED_FORMS[trial.method](recipe.encoder.n_components).fitted_on(samples)
        deadline = fitting.deadline_for(self.study.minutes, self.study.settings_of(trial.point), time.perf_counter())
        return fitting.fit(samples, recipe, trial.seed, self.device, deadline)

    def _plot(self, model: Model, samples: Samples, out: Path) -> None:
        from manyview.report import plots
        from manyview.report.analysis import Analysis

        if self.study.plots and model.history.steps and not model.seed:
            analysis = Analysis(model, samples)
            for name, options in self.study.plots.items():
                getattr(plots, name)(analysis, **options).savefig(out.with_name(f"{out.name}-{name}.png"), dpi=150)

    def _drawn(self, samples: Samples, seed: int) -> tuple[Samples, Samples | None]:
        if self.study.per_class is None:
            return samples, None
        chosen = _places_in_class(samples, seed) < self.study.per_class
        if not (rest := samples.labelled() & ~chosen).any():
            raise InputError(f"No class has more than {self.study.per_class} samples, so none is left to score.")
        return samples.take(np.flatnonzero(chosen & samples.labelled())), samples.take(np.flatnonzero(rest))

    def _finetuned_scores(self, model: scoring.Embedder, trial: Trial, protocol: scoring.Protocol) -> dict[str, float]:
        if self.test is None and protocol.samples.held_out is None:
            raise InputError("Fine-tuned runs are scored on samples of their own. Give test data.")
        if not isinstance(model, Model):  # the baseline has nothing to fine-tune, so it gets a linear probe
            scores = replace(protocol, samples=self._share(protocol.samples, trial.seed)).score(model)
            return {"top1": scores["linear_accuracy"], "macro_f1": scores["linear_macro_f1"]}
        recipe = finetuning.recipe_for(model, str(self.study.finetune), self.study.settings_of(trial.point, True))
        samples = protocol.samples if recipe.kind == self.kind else finetuning.read_for(model, recipe, self.data)
        deadline = fitting.deadline_for(self.study.minutes, (), time.perf_counter())
        tuned = finetuning.finetune(model, self._share(samples, trial.seed), recipe, trial.seed, self.device, deadline)
        return predicting.score(tuned, samples if self.test is None else tuned.read(self.test))

    def _share(self, samples: Samples, seed: int) -> Samples:
        """A share of each class, and all of the data's own test part."""
        assert samples.labels is not None
        _, classes, sizes = np.unique(samples.labels.astype(str), return_inverse=True, return_counts=True)
        chosen = _places_in_class(samples, seed) < self.study.label_share * sizes[classes]
        return samples.take(np.flatnonzero(chosen if samples.held_out is None else chosen | samples.held_out))


def _places_in_class(samples: Samples, seed: int) -> np.ndarray:
    """Each sample's place in a random order of its class."""
    if samples.labels is None:
        raise scoring.no_labels("The samples", samples)
    places, generator, labels = np.zeros(len(samples.ids), int), np.random.default_rng(seed), samples.labels.astype(str)
    for name in np.unique(labels):
        places[labels == name] = generator.permutation((labels == name).sum())
    return places


def _nearest_scores(model: scoring.Embedder, known: Samples, rest: Samples) -> dict[str, float]:
    """Euclidean 1-NN, fused and for each view."""
    train, test = ({"accuracy": model.embed(part), **model.embed_views(part)} for part in (known, rest))
    labels = [np.asarray(part.labels, str) for part in (known, rest)]
    classifiers = {name: KNeighborsClassifier(1).fit(np.nan_to_num(train[name]), labels[0]) for name in train}
    return {
        f"nearest_{name}": float(fitted.score(np.nan_to_num(test[name]), labels[1]))
        for name, fitted in classifiers.items()
    }
