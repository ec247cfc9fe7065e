"""Fits and scores one trial of a study."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from manyview import data as kinds
from manyview import recipes
from manyview.analysis import controls, scoring
from manyview.analysis.protocol import Protocol
from manyview.core.contracts import Job
from manyview.core.errors import InputError, unknown
from manyview.core.hardware import choose_device
from manyview.core.samples import Samples, note_skipped
from manyview.estimators.baselines import CLOSED_FORMS
from manyview.evaluation.scores import retrieval_scores
from manyview.evaluation.structure import label_free_scores
from manyview.nn.training.loop import seconds_per_step
from manyview.runs import budget, fitting, storing
from manyview.runs.building import Setup
from manyview.runs.defaults import training_settings
from manyview.runs.labels import attach_groups, attach_labels, group_settings, with_labels
from manyview.runs.model import Model, read_samples
from manyview.runs.recipe import Recipe
from manyview.runs.replacing import Output
from manyview.studies.few_labels import drawn, nearest_scores, share_of
from manyview.studies.study import BASELINE, UNTRAINED, Study, Trial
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
    group: Any = None  # as in `attach_groups`
    overwrite: bool = False  # whether a picture that the user has changed may be replaced

    def __post_init__(self) -> None:
        self.kind = kinds.kind_of(self.data, self.study.settings)
        self.about = kinds.kind_named(self.kind)
        self.default = self.about.default_method
        self._read: tuple[Any, Samples, Protocol] | None = None

    def forget(self) -> None:
        self._read = None

    def method(self) -> str:
        """Return the method to compare if none is named. It is one that trains if a setting asks for training."""
        study, untrained = self.study, self.about.untrained_method
        if study.recipe or not (untrained and self.about.suits_untrained(self.data)):
            return self.default
        asks_for_training = any(training_settings(self.kind, study.settings_of(point)) for point in study.points())
        return self.default if asks_for_training else untrained

    def is_closed_form(self, method: str) -> bool:
        return method in CLOSED_FORMS and self.about.has_closed_forms

    def recipe(self, trial: Trial) -> Recipe:
        """A closed-form method takes its reading and its width from the default's."""
        method, recipe = (
            (self.default, None) if self.is_closed_form(trial.method) else (trial.method, self.study.recipe)
        )
        if method.endswith(".toml"):
            method, recipe = self.default, method
        if self.about.has_closed_forms and method not in (known := [*recipes.names(self.kind), *CLOSED_FORMS]):
            raise unknown("method", method, known)
        settings = self.study.settings_of(trial.point)
        if method == self.about.untrained_method:  # the settings of training are meant for the methods beside it
            unused = training_settings(self.kind, settings)
            settings = {key: value for key, value in settings.items() if key not in unused}
        resolved = Recipe.resolve(self.kind, method, recipe, settings)
        return resolved.changed(group_settings(self.group, resolved.data))

    def samples(self, recipe: Recipe) -> tuple[Samples, Protocol]:
        """Those to fit on, and how to score. The data is read again only for a recipe that reads it otherwise."""
        key = {name: value for name, value in recipe.table()["data"].items() if name not in self.about.after_reading}
        if self._read is None or self._read[0] != key:
            self.forget()
            fitted = read_samples(recipe, self.data if self.fit_on is None else self.fit_on, self.device)

            def alike(data: Any) -> Samples:
                return note_skipped(kinds.read(self.kind, data, recipe.data, fitted.schema, self.device))

            scored, test = (
                fitted if self.fit_on is None else alike(self.data),
                None if self.test is None else alike(self.test),
            )
            if isinstance(self.labels, str | Path) or self.labels is None:
                attach_labels(scored, test, Path(self.labels) if self.labels else None, self.label_columns, self.group)
            else:
                with_labels(scored, self.labels)
            if test is not None and not isinstance(self.group, str | pd.Series | None):
                raise InputError(
                    "Groups in the samples' order cannot serve two sets. Give a Series by id, or a column."
                )
            for part in filter(None, (scored, test)):
                attach_groups(part, self.group, self.labels)
            task = "classify" if self.study.finetune else self.study.task
            self._read = key, fitted, Protocol(scored, test, 0, task, self.study.split)
        return self._read[1:]

    def seconds(self, trial: Trial) -> float:
        """About how long training will take."""
        if self.study.minutes or self.is_closed_form(trial.method):
            return 60 * (self.study.minutes or 0)
        samples, protocol = self.samples(recipe := self.recipe(trial))
        samples = drawn(protocol, self.study.per_class, trial.seed)[0] if self.study.per_class else samples
        trainer = Setup(samples, Job(0, choose_device(self.device))).trainer(recipe.grown(len(samples.ids)))
        return trainer.schedule.steps and trainer.schedule.steps * seconds_per_step(trainer, 0.5)

    def run(self, trial: Trial, recipe: Recipe, width: int, out: Path | None) -> dict[str, Any]:
        samples, protocol = self.samples(recipe)
        unseen = None
        if self.study.per_class:
            samples, unseen = drawn(protocol, self.study.per_class, trial.seed)
        elif protocol.samples.labels is None or protocol.test is not None:
            samples, unseen = protocol.apart_from(samples)
        started = time.perf_counter()
        model = self._fitted(trial, recipe, samples, width)
        result: dict[str, Any] = {"seconds": time.perf_counter() - started}
        if isinstance(model, Model):
            result |= {"steps": model.history.steps, "width": model.width, "recipe": model.recipe.table()}
            if model.history.steps:
                result["seconds_per_batch"] = model.history.seconds / model.history.steps
            if out:
                storing.save(model, out, overwrite=True)
                self._plot(model, protocol.samples, out)
        protocol = protocol.of(model if isinstance(model, Model) else None)
        if self.study.per_class and unseen:
            scores = nearest_scores(model, samples, unseen)
        elif self.study.finetune:
            scores = self._finetuned_scores(model, trial, protocol)
        elif protocol.samples.labels is None and unseen:
            scores = label_free_scores(model.embed(unseen), model.embed_views(unseen))
        elif (scores := scoring.probe_scores(protocol, model)) and unseen and model.comparable:
            views = model.embed_views(unseen, aligned=True) if isinstance(model, Model) else model.embed_views(unseen)
            scores |= retrieval_scores(views)
        if not scores:
            raise InputError(protocol.findings[-1])
        return result | {"scores": scores, "findings": protocol.findings}

    def _fitted(self, trial: Trial, recipe: Recipe, samples: Samples, width: int) -> scoring.Embedder:
        if trial.method == BASELINE:
            return controls.Baseline(samples, recipe, width)
        if trial.method == UNTRAINED:
            return controls.untrained(samples, recipe, trial.seed, self.device)
        if self.is_closed_form(trial.method):
            return CLOSED_FORMS[trial.method](recipe.encoder.n_components).fitted_on(samples)
        deadline = budget.deadline_for(self.study.minutes, self.study.settings_of(trial.point), time.perf_counter())
        return fitting.fit(samples, recipe, trial.seed, self.device, deadline)

    def _plot(self, model: Model, samples: Samples, out: Path) -> None:
        from manyview.analysis.report import plots
        from manyview.analysis.report.analysis import Analysis

        if self.study.plots and model.history.steps and not model.seed:
            analysis = Analysis(model, samples)
            for name, options in self.study.plots.items():
                with Output(out.with_name(f"{out.name}-{name}.png"), "compare", self.overwrite).writing() as draft:
                    getattr(plots, name)(analysis, **options).savefig(draft, dpi=150)

    def _finetuned_scores(self, model: scoring.Embedder, trial: Trial, protocol: Protocol) -> dict[str, float]:
        if self.test is None and not protocol.samples.has_own_split():
            raise InputError("Fine-tuned runs are scored on samples of their own. Give test data.")
        if not isinstance(model, Model):  # the baseline has nothing to fine-tune, so it gets a linear probe
            fewer = share_of(protocol.teachable(), self.study.label_share, trial.seed)
            scores = scoring.probe_scores(replace(protocol, samples=fewer), model)
            return {"top1": scores["linear_accuracy"], "macro_f1": scores["linear_macro_f1"]}
        recipe = finetuning.recipe_for(model, str(self.study.finetune), self.study.settings_of(trial.point, True))
        samples = protocol.teachable() if recipe.kind == self.kind else finetuning.read_for(model, recipe, self.data)
        deadline = budget.deadline_for(self.study.minutes, (), time.perf_counter())
        tuned = finetuning.finetune(
            model, share_of(samples, self.study.label_share, trial.seed), recipe, trial.seed, self.device, deadline
        )
        if recipe.kind == self.kind:
            return predicting.score(replace(protocol, model=tuned))
        test = None if self.test is None else tuned.read(self.test)
        return predicting.score(replace(protocol, samples=samples, test=test, model=tuned))
