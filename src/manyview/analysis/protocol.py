"""The one place that decides what is scored against what. `evaluate`, `compare` and `report` all ask it."""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from manyview.analysis.relatives import find_relatives
from manyview.core.errors import InputError, examples, note, unknown
from manyview.core.samples import Samples
from manyview.evaluation import splits
from manyview.evaluation.replicates import linked_groups, links_between_equal
from manyview.evaluation.targets import stray_words, task_of
from manyview.runs.labels import drop_coded_labels, no_labels, refuse_label_among_features, spelled_like
from manyview.runs.model import Model
from manyview.runs.roster import Roster

REFITTED_SAMPLES = 4000  # at most, of which a quarter are held out
ENOUGH_UNSEEN = 250
# A run of up to so many steps is fitted again without some samples. Steps decide, and not seconds, so that a busy
# machine changes no result. A step on tables is far quicker than one on images.
QUICK_STEPS, QUICK_TABLE_STEPS = 50, 1000


class HeldOut(NamedTuple):
    """Samples for label-free scores, and other samples that a model may be fitted on to be scored there."""

    fitted: Samples
    scored: Samples
    needs_refit: bool  # whether the run itself has seen `scored`


@dataclass
class Protocol:
    """How models are scored on these samples. Rows are numbered through `samples` and then through `test`.

    Related samples never lie on both sides of a split, and no model is scored on what it has learned. Each decision
    that a user should know of is issued as a note, and kept in `findings`.

    Raises:
        InputError: If a label is also a feature, or the options or the test samples' labels do not fit.
    """

    samples: Samples
    test: Samples | None = None
    seed: int = 0
    task: str | None = None  # classify or regress; by default told from the labels
    split: str | None = None  # scaffold or random; by default scaffold, where samples have one
    model: Model | None = None  # the run that is scored, if it was fitted beforehand
    findings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name, choices in (("task", ("classify", "regress")), ("split", ("scaffold", "random"))):
            if getattr(self, name) not in (None, *choices):
                raise unknown(name, getattr(self, name), choices)
        self.parts = [part for part in (self.samples, self.test) if part is not None]
        for part in self.parts:
            if sentence := drop_coded_labels(part):
                self.found(sentence)
        if self.samples.labels is not None:
            self.task = self.task or task_of(self.samples.labels)
            self._check_labels(self.samples.labels)
        for part in self.parts:
            features = self.model.feature_names if self.model else part.feature_names()
            refuse_label_among_features(part, features, are_amounts=self.task == "regress")
            if self.model:
                self.model.inputs.checked(part)  # scoring embeds many subsets, so their notes are given once, here
        self.has_label = np.concatenate([part.labelled() for part in self.parts])
        has_classes = self.task == "classify" and self.samples.labels is not None and self.labels.ndim == 1
        self.rosters = [Roster.of(part) for part in self.parts]
        checksums = np.concatenate([roster.checksums[:, 0] for roster in self.rosters])
        self.groups, findings = find_relatives(self.parts, checksums, self.labels if has_classes else None)
        self.strata = pd.factorize(self.labels, sort=True)[0] if has_classes else None
        for sentence in findings:
            self.found(sentence)

    def _check_labels(self, labels: np.ndarray) -> None:
        if self.task == "classify" and (words := stray_words(labels)):
            self.found(
                f"The labels are numbers but for {examples(words)}, which count as classes unless you empty them."
            )
        if self.test is None:
            return
        if self.test.labels is None or not self.test.labelled().any():
            raise no_labels("The test samples", self.test)
        if self.test.label_names != self.samples.label_names:
            raise InputError(
                f"The labels are {examples(self.samples.label_names)}, and the test samples' are "
                f"{examples(self.test.label_names)}. Name the columns with --label-column."
            )
        if self.task == "classify":
            self.test.labels = spelled_like(self.test.labels, self.samples.class_names())

    def found(self, sentence: str) -> None:
        """Keep a finding, and tell the user of it once."""
        if sentence not in self.findings:
            self.findings.append(sentence)
            note(sentence)

    def of(self, model: Model | None) -> Self:
        """Return this protocol for one of several models, which may have learned some of the labels."""
        own = copy.copy(self)
        own.model, own.findings = model, list(self.findings)
        for name, member in vars(Protocol).items():
            if isinstance(member, cached_property) and name != "_by_scaffold":  # which is slow, and the same for all
                vars(own).pop(name, None)
        return own

    @property
    def labels(self) -> np.ndarray:
        """The labels of all rows, as text or None."""
        return np.concatenate([np.asarray(part.labels) for part in self.parts])

    def related_to(self, chosen: np.ndarray) -> np.ndarray:
        """Return which rows are among the `chosen` ones, given as a mask or by number, or are related to one."""
        return np.isin(self.groups, self.groups[chosen])

    @cached_property
    def is_test(self) -> np.ndarray | None:
        """Which rows the user or the data's own split keeps for testing, if either does."""
        if self.test is not None:
            return np.arange(len(self.groups)) >= len(self.samples.ids)
        return self.samples.held_out if self.split is None and self.samples.has_own_split() else None

    @cached_property
    def _by_scaffold(self) -> splits.Split | None:
        scaffolds = None if self.is_test is not None or self.split == "random" else self.samples.scaffolds()
        if scaffolds is None:
            if self.split == "scaffold":
                raise InputError("Only molecules without --test can be split by scaffold. Leave out --split.")
            return None
        keys = (pd.factorize(np.array(scaffolds, object))[0], self.groups)
        return splits.by_group(linked_groups(len(self.groups), *map(links_between_equal, keys)).tolist())

    @cached_property
    def _recognised(self) -> np.ndarray:
        """Which rows the run was trained on, and which with their labels, (2, rows)."""
        assert self.model
        return np.hstack(list(map(self.model.recognise, self.parts, self.rosters)))

    @cached_property
    def scorable(self) -> np.ndarray:
        """Which rows may be scored against their labels: none whose label, or a relative's, the run has learned."""
        wanted = self.has_label & (True if self.is_test is None else self.is_test)
        if self.model is None:
            return wanted
        learned = wanted & self.related_to(self._recognised[1])
        if learned.any() and learned.sum() == wanted.sum():
            self.found(
                "The run was trained on the labels of all these samples, or of their repeats, so none can be scored "
                "fairly. Give labelled samples that it has not seen."
            )
        elif learned.any():
            self.found(
                f"The run was trained on the labels of {learned.sum():,} of these {wanted.sum():,} samples, or of "
                "their repeats or groups, so those are not scored."
            )
        return wanted & ~learned

    @cached_property
    def splits(self) -> list[splits.Split]:
        """The labelled rows on which probes are trained, tuned and scored: one fixed split, or several folds."""
        if self._by_scaffold:
            train, validation, test = (rows[self.has_label[rows]] for rows in self._by_scaffold)
            return [splits.Split(train, validation, test[self.scorable[test]])]
        if self.is_test is None:
            rows = np.flatnonzero(self.has_label)
            if len(np.unique(self.groups[rows])) < 2:
                raise InputError("All the labelled samples are repeats or in one group, so none is left to score on.")
            return splits.folds(rows, self.groups, self.scorable, self.strata, self.seed)
        known = self.has_label & ~self.is_test
        leaked = known & self.related_to(self.is_test & self.has_label)
        if leaked.sum() == known.sum():
            raise InputError(
                "Every training sample is also a test sample, or is related to one, so no score would be fair. "
                "Give test samples of their own."
            )
        if leaked.any():
            self.found(
                f"{leaked.sum():,} training samples are related to test samples, so no probe is trained on them."
            )
        return [
            splits.holding_out(np.flatnonzero(known & ~leaked), np.flatnonzero(self.scorable), self.groups, self.seed)
        ]

    def teachable(self) -> Samples:
        """Return the samples without the labels of the test samples' relatives, as a probe would get them."""
        assert self.samples.labels is not None and self.is_test is not None
        rows, labels = np.arange(len(self.samples.ids)), self.samples.labels.copy()
        labels[~np.isin(rows, self.splits[0].known) & ~self.is_test[rows]] = None
        return replace(self.samples, labels=labels)

    def scored_count(self) -> int:
        """Return how many unrelated samples a score with labels rests on."""
        return len(np.unique(self.groups[np.concatenate([split.test for split in self.splits])]))

    def quarter_out(self, most: int | None = None) -> tuple[Samples, Samples]:
        """Return three quarters of up to `most` samples to fit on, and an unrelated quarter for label-free scores."""
        order = splits.shuffled_by_group(np.arange(len(self.samples.ids)), self.groups, self.seed)[:most]
        scored, fitted = splits.cut_between_groups(order, self.groups, max(4, len(order) // 4))
        return self.samples.take(np.sort(fitted)), self.samples.take(np.sort(scored))

    def apart_from(self, fitted: Samples) -> tuple[Samples, Samples | None]:
        """For models yet to be fitted on `fitted`, return what to fit them on, and what to score without labels."""
        if self.test is None and fitted is self.samples:
            fitted, scored = self.quarter_out()
            self.found(
                f"Each method is fitted on {len(fitted.ids):,} samples, and scored on {len(scored.ids):,} others."
            )
            return fitted, scored
        known = self.rosters[0] if fitted is self.samples else Roster.of(fitted)
        unseen = self._unseen(np.concatenate([roster.among(known)[0] for roster in self.rosters]))
        if len(unseen) < 2 and self.samples.labels is None:
            raise InputError("The samples to score are those that are fitted on, or their repeats. Give others.")
        return fitted, self.parts[-1].take(unseen) if len(unseen) > 1 else None

    def _unseen(self, seen: np.ndarray) -> np.ndarray:
        """Return the positions, within the last set, of the samples that are unrelated to every `seen` row."""
        return np.flatnonzero(~self.related_to(seen)[-len(self.parts[-1].ids) :])

    def held_out(self, keep_some: bool = False) -> HeldOut | None:
        """Return the samples for the run's label-free scores, or None if there can be none.

        Training makes the views of its own samples agree even if they are noise, so those samples are never scored.

        Args:
            keep_some: Whether to leave most samples unscored, so that other models can be fitted on them.
        """
        assert self.model
        seen = self._recognised[0]
        if self.model.comparable and not (self.model.rosters or seen.any()):
            self.found("The run was saved by manyview 0.1, and cannot tell whether it was fitted on these samples.")
            seen = ~seen
        part, start = self.parts[-1], len(self.groups) - len(self.parts[-1].ids)
        unseen = self._unseen(seen)
        if len(unseen) >= max(2, min(ENOUGH_UNSEEN, len(part.ids) / 4)):
            if len(unseen) < len(part.ids):
                self.found(f"Label-free scores use the {len(unseen):,} samples that the run was not fitted on.")
            if keep_some:
                order = splits.shuffled_by_group(unseen + start, self.groups, self.seed)
                unseen = np.sort(splits.cut_between_groups(order, self.groups, max(4, len(part.ids) // 4))[0]) - start
            rest = np.setdiff1d(np.arange(len(part.ids)), unseen)[: REFITTED_SAMPLES * keep_some]
            return HeldOut(part.take(rest) if keep_some else part, part.take(unseen), needs_refit=False)
        most_steps = QUICK_TABLE_STEPS if self.model.comparable else QUICK_STEPS
        if self.model.history.steps <= most_steps and not self.model.has_learned_labels:
            return HeldOut(*self.quarter_out(REFITTED_SAMPLES), needs_refit=True)
        self.found("The run was fitted on these samples, so it gets no label-free scores here. Give it new samples.")
        return None

    def describe(self) -> str:
        """Return a few sentences on the labels and the split."""
        labels, names = self.samples.labels, self.samples.label_names
        assert labels is not None
        labelled = self.samples.labelled().sum()
        text = f"{labelled:,} of {len(labels):,} samples are labelled" + (f" by {examples(names, 3)}" if names else "")
        if labels.ndim > 1 or self.task == "regress":
            kind = "regression" if self.task == "regress" else "yes-or-no"
            text += f", for {labels.size // len(labels)} {kind} task(s)."
        else:
            counts = Counter(label for label in labels if label is not None)
            text += f", in {len(counts)} classes ({examples(sorted(counts))})."
            text += f" The largest holds {max(counts.values(), default=0) / max(1, labelled):.1%}."
            if len(counts) > 2 and all(name.lstrip("-").isdigit() for name in counts):
                text += " If the numbers are amounts, pass --task regress."
        if self.test is None and (self._by_scaffold or self.is_test is not None):
            name = "Scaffold" if self._by_scaffold else "The data's"
            text += " {} split: {:,} train, {:,} validation, {:,} test.".format(name, *map(len, self.splits[0]))
        return text
