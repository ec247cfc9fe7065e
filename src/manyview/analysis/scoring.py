"""Scoring a model on the samples that a `Protocol` allows."""

import typing
from collections.abc import Collection

import numpy as np

from manyview.analysis.protocol import HeldOut, Protocol
from manyview.core.errors import InputError, InputWarning, examples
from manyview.core.samples import Samples
from manyview.core.threads import ignoring
from manyview.evaluation.scores import class_scores, retrieval_scores, ridge_accuracy
from manyview.evaluation.splits import Split
from manyview.evaluation.targets import as_flags, as_numbers
from manyview.evaluation.task_scores import flag_scores, regression_scores
from manyview.runs.fitting import fit
from manyview.runs.labels import no_labels

# The first of these that a set of scores has is its headline.
HEADLINES = ("rmse", "roc_auc", "top1", "linear_accuracy", "nearest_accuracy")
LABEL_FREE_HEADLINES = ("view_agreement", "effective_rank")


class Embedder(typing.Protocol):
    """A model, or a baseline that is scored like one."""

    @property
    def comparable(self) -> bool: ...

    def embed(self, samples: Samples) -> np.ndarray: ...

    def embed_views(self, samples: Samples) -> dict[str, np.ndarray]: ...


def evaluate(protocol: Protocol) -> dict[str, float]:
    """Return every score of the protocol's run that its samples allow: probes with labels, and retrieval without."""
    model = protocol.model
    assert model
    has_labels = protocol.samples.labels is not None
    if not (has_labels or (model.comparable and protocol.parts[-1].view_count() > 1)):
        raise no_labels("The samples", protocol.samples)
    scores = probe_scores(protocol, model) if has_labels else {}
    if model.comparable and protocol.parts[-1].view_count() > 1 and (held_out := protocol.held_out()):
        scores |= retrieval_scores(held_out_views(protocol, held_out, aligned=True), protocol.seed)
    return scores


def held_out_views(protocol: Protocol, held_out: HeldOut, aligned: bool = False) -> dict[str, np.ndarray]:
    """Return each view's embedding of the held-out samples, by the run or by its recipe fitted without them."""
    model = protocol.model
    assert model
    try:
        with ignoring(InputWarning):
            if held_out.needs_refit:
                model = fit(held_out.fitted, model.recipe, model.seed, str(model.encoders[0].device))
            views = model.embed_views(held_out.scored, aligned)
    except InputError as error:
        protocol.found(f"There are no label-free scores, as the run cannot be fitted on part of the samples: {error}")
        return {}
    if held_out.needs_refit:
        protocol.found(
            f"Label-free scores need samples that a model has not seen, so the run's recipe was fitted again on "
            f"{len(held_out.fitted.ids):,} of them and scored on {len(held_out.scored.ids):,} others."
        )
    return views


def probe_scores(protocol: Protocol, model: Embedder) -> dict[str, float]:
    """Embed the protocol's samples, and return the scores of `label_scores`."""
    with ignoring(InputWarning):
        embeddings = [model.embed(part) for part in protocol.parts]
    return label_scores(protocol, *embeddings)


def label_scores(protocol: Protocol, *embeddings: np.ndarray) -> dict[str, float]:
    """Return the probes' and the clustering's scores, from an embedding of each of the protocol's sets.

    The result is empty if the run has learned the labels of all the samples.
    """
    if protocol.has_label.any() and not protocol.scorable.any():
        return {}
    labels, scores = protocol.labels, dict[str, float]()
    if protocol.task == "classify" and labels.ndim == 1:
        scores = class_scores(embeddings, _class_numbers(protocol), protocol.splits, protocol.groups, protocol.seed)
        if as_flags(labels) is None:
            return scores
    if not (found := _target_scores(protocol, np.vstack(embeddings), protocol.splits)):
        cause = "ROC-AUC needs both classes in each part of the split. Give more samples of the rarer class."
        if not scores:
            raise InputError(cause)
        protocol.found(cause)
    return found | scores


def _class_numbers(protocol: Protocol) -> np.ndarray:
    """Return each row's class number, or -1, once it is clear that the classes can be learned and scored."""
    classes, labels = protocol.strata, protocol.labels
    assert classes is not None
    names, count = protocol.samples.class_names(), protocol.samples.labelled().sum()
    if len(names) < 2 or len(names) > count / 2:
        raise InputError(
            f"Scoring needs two or more classes with several samples each, and the {count} labelled "
            f"samples have {len(names)}: {examples(names)}. Give class labels with --labels or --label-column."
        )
    unlearned = [split.test[~np.isin(classes[split.test], classes[split.known])] for split in protocol.splits]
    new = sorted(set(labels[np.concatenate(unlearned)]))
    if sum(map(len, unlearned)) < sum(len(split.test) for split in protocol.splits):
        if new:
            protocol.found(
                f"The classes {examples(new)} have samples on one side of a split only, which count as wrong."
            )
        return classes
    if protocol.is_test is None:
        raise InputError(
            f"Each class ({examples(new, 3)}) is a single group, or one sample and its repeats, so no score would be "
            "fair. Give labels that several groups share."
        )
    raise InputError(
        f"The test labels ({examples(new, 3)}) are none of the training labels ({examples(names, 3)}). "
        "Name the classes alike in both."
    )


def quick_score(protocol: Protocol, embedding: np.ndarray, split: Split) -> float:
    """Return the headline score on one split, roughly: for more than two classes, that of a ridge classifier."""
    try:
        if protocol.strata is not None and as_flags(protocol.labels) is None:
            return ridge_accuracy(embedding, protocol.strata, split)
        scores = _target_scores(protocol, embedding, [split])
    except InputError:  # too few labels
        return np.nan
    return scores.get(headline(scores) or "", np.nan)


def _target_scores(protocol: Protocol, embedding: np.ndarray, splits: list[Split]) -> dict[str, float]:
    is_regression = protocol.task == "regress"
    targets = as_numbers(protocol.labels) if is_regression else as_flags(protocol.labels)
    if targets is None:
        raise InputError("Several label columns must each be numbers, or each have two classes. Name one.")
    return (regression_scores if is_regression else flag_scores)(embedding, targets, splits)


def headline(names: Collection[str], with_labels: bool = False) -> str | None:
    return next((name for name in HEADLINES + (() if with_labels else LABEL_FREE_HEADLINES) if name in names), None)


def is_error(name: str) -> bool:
    return "rmse" in name


def shown(name: str, score: float) -> str:
    """Errors are in the labels' units, ranks are counts, and other scores are shares."""
    return f"{score:.4g}" if is_error(name) else f"{score:.1f}" if "rank" in name else f"{score:.1%}"
