"""Scoring a model on samples."""

import typing
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, unknown
from manyview.core.samples import Samples
from manyview.evaluation import splits
from manyview.evaluation.scores import label_scores, note_overlap, retrieval_scores, ridge_accuracy
from manyview.evaluation.targets import as_flags, as_numbers, stray_words, task_of
from manyview.evaluation.task_scores import flag_scores, regression_scores
from manyview.runs.labels import no_labels, spelled_like

# The first of these that a set of scores has is its headline.
HEADLINES = ("rmse", "roc_auc", "top1", "linear_accuracy", "nearest_accuracy")
LABEL_FREE_HEADLINES = ("view_agreement", "effective_rank")


class Embedder(typing.Protocol):
    """A model, or a baseline that is scored like one."""

    @property
    def comparable(self) -> bool: ...

    def embed(self, samples: Samples) -> np.ndarray: ...

    def embed_views(self, samples: Samples) -> dict[str, np.ndarray]: ...


@dataclass
class Protocol:
    """How embeddings of these samples are scored. Every model that is compared is scored by the same one."""

    samples: Samples
    test: Samples | None = None
    seed: int = 0
    task: str | None = None  # classify or regress; by default told from the labels
    split: str | None = None  # scaffold or random; by default scaffold, where samples have one

    def __post_init__(self) -> None:
        for name, choices in (("task", ("classify", "regress")), ("split", ("scaffold", "random"))):
            if getattr(self, name) not in (None, *choices):
                raise unknown(name, getattr(self, name), choices)
        if self.samples.labels is None:
            return
        self.task = self.task or task_of(self.samples.labels)
        if self.task == "classify" and (words := stray_words(self.samples.labels)):
            note(f"The labels are numbers but for {examples(words)}, which count as classes unless you empty them.")
        if self.test is not None and self.test.labels is None:
            raise no_labels("The test samples", self.test)
        if self.test is not None and self.test.labels is not None and self.task == "classify":
            self.test.labels = spelled_like(self.test.labels, self.samples.class_names())
        if self.test is not None and self.test.label_names != self.samples.label_names:
            raise InputError(
                f"The labels are {examples(self.samples.label_names)}, and the test samples' are "
                f"{examples(self.test.label_names)}. Name the columns with --label-column."
            )

    @cached_property
    def fixed_split(self) -> splits.Split | None:
        """The data's own split, or one by scaffold."""
        if self.test is None and self.split is None and self.samples.has_own_split():
            known, test = (np.flatnonzero(self.samples.held_out == side) for side in (False, True))
            return splits.holding_out(np.random.default_rng(self.seed).permutation(known), test)
        groups = None if self.test is not None or self.split == "random" else self.samples.groups()
        if groups is None and self.split == "scaffold":
            raise InputError("Only molecules without --test can be split by scaffold. Leave out --split.")
        return None if groups is None else splits.by_group(groups)

    @cached_property
    def _labels_once(self) -> np.ndarray:
        """Cross-validation takes a repeated sample once, or it would be scored on what it has learned."""
        assert self.samples.labels is not None
        labels = self.samples.labels.copy()
        if self.test is None and not self.fixed_split:
            rows = np.flatnonzero(self.samples.labelled())
            labels[rows[pd.Index([hash(self.samples.identity(row)) for row in rows.tolist()]).duplicated()]] = None
        return labels

    def describe(self) -> str:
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
        if repeats := labelled - pd.notna(self._labels_once).reshape(len(labels), -1).any(1).sum():
            text += f" {repeats:,} repeat an earlier sample, and are not scored."
        if self.fixed_split:
            name = "The data's" if self.samples.has_own_split() else "Scaffold"
            text += " {} split: {:,} train, {:,} validation, {:,} test.".format(name, *map(len, self.fixed_split))
        return text

    def label_scores(self, embedding: np.ndarray, test_embedding: np.ndarray | None = None) -> dict[str, float]:
        labels, test_labels = self._labels_once, None if self.test is None else self.test.labels
        scores: dict[str, float] = {}
        if self.task == "classify" and labels.ndim == 1:
            scores = self._class_scores(
                (embedding, labels), None if test_labels is None else (test_embedding, test_labels)
            )
        labels = labels if test_labels is None else np.concatenate([labels, test_labels])
        if scores and as_flags(labels) is None:
            return scores
        joined = embedding if test_embedding is None else np.vstack([embedding, test_embedding])
        if not (found := self._target_scores(joined, labels)):
            cause = "ROC-AUC needs both classes in each part of the split. Give more samples, or --split random."
            if not scores:
                raise InputError(cause)
            note(cause)
        elif not scores:
            split = self._splits(pd.notna(labels).reshape(len(labels), -1).any(1))[0]
            note_overlap(joined[split.train], joined[split.test])
        return found | scores

    def scored_count(self) -> int:
        """About how many samples a score rests on."""
        if self.test is not None or self.fixed_split:
            return len(self.fixed_split.test if self.fixed_split else self.test.ids)  # type: ignore[union-attr]
        return min(int(self.samples.labelled().sum()), splits.ENOUGH_SCORED)

    def quick_score(self, embedding: np.ndarray) -> float:
        """The headline score, roughly: for more than two classes, of a ridge classifier."""
        labels, known = self.samples.labels, self.samples.labelled()
        assert labels is not None
        try:
            if self.task == "classify" and as_flags(labels) is None:
                return ridge_accuracy(embedding[known], labels[known].astype(str))
            scores = self._target_scores(embedding, labels)
        except InputError:  # too few labels
            return np.nan
        return scores.get(headline(scores) or "", np.nan)

    def _target_scores(self, embedding: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        targets = as_numbers(labels) if self.task == "regress" else as_flags(labels)
        if targets is None:
            raise InputError("Several label columns must each be numbers, or each have two classes. Name one.")
        return (regression_scores if self.task == "regress" else flag_scores)(
            embedding, targets, self._splits(~np.isnan(targets).all(1))
        )

    def _class_scores(self, data: tuple, test: tuple | None) -> dict[str, float]:
        if split := self.fixed_split:
            known = np.concatenate([split.train, split.validation])
            data, test = (tuple(part[rows] for part in data) for rows in (known, split.test))
        return label_scores(data, test, self.seed)

    def _splits(self, has_label: np.ndarray) -> list[splits.Split]:
        if self.fixed_split:
            return [self.fixed_split]
        labelled = np.flatnonzero(has_label)
        if self.test is None:
            return [splits.Split(*(labelled[rows] for rows in fold)) for fold in splits.folds(len(labelled), self.seed)]
        known, test = np.split(labelled, [labelled.searchsorted(len(self.samples.ids))])
        return [splits.holding_out(np.random.default_rng(self.seed).permutation(known), test)]

    def score(self, model: Embedder) -> dict[str, float]:
        """Every score that the samples allow: probes and clustering with labels, and retrieval across views."""
        scores: dict[str, float] = {}
        if self.samples.labels is not None:
            scores = self.label_scores(*(model.embed(part) for part in (self.samples, self.test) if part is not None))
        if model.comparable:
            scores |= retrieval_scores(model.embed_views(self.test or self.samples), self.seed)
        if not scores:
            raise no_labels("The samples", self.samples)
        return scores


def headline(names: Collection[str], with_labels: bool = False) -> str | None:
    return next((name for name in HEADLINES + (() if with_labels else LABEL_FREE_HEADLINES) if name in names), None)


def is_error(name: str) -> bool:
    return "rmse" in name


def shown(name: str, score: float) -> str:
    """Errors are in the labels' units, ranks are counts, and other scores are shares."""
    return f"{score:.4g}" if is_error(name) else f"{score:.1f}" if "rank" in name else f"{score:.1%}"
