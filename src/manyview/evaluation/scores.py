"""Scores for classes, and for retrieval. All are fractions, and higher is better."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

from manyview.core.errors import InputError, examples, note
from manyview.core.neighbours import nearest
from manyview.evaluation.probes import knn_probe, linear_probe
from manyview.evaluation.splits import FOLDS, fold_count

LABELS_PER_CLASS = 5
LABEL_DRAWS = 10
CLUSTERED_CELLS = 2**23
RETRIEVAL_CANDIDATES = 1000

Labelled = tuple[np.ndarray, np.ndarray]  # embeddings, and their labels or classes


def label_scores(data: Labelled, test: Labelled | None = None, seed: int = 0) -> dict[str, float]:
    """Probes trained on `data` and scored on `test`, or else by stratified cross-validation."""
    data = _labelled_only(*data)
    names, classes = np.unique(data[1], return_inverse=True)
    if len(names) < 2 or len(names) > len(classes) / 2:
        raise InputError(
            f"Scoring needs two or more classes with several samples each, and the {len(classes)} labelled "
            f"samples have {len(names)}: {examples(names)}. Give class labels with --labels or --label-column."
        )
    splits: Iterator[tuple[Labelled, Labelled]]
    if test is None:
        scored = (data[0], classes)
        splits = _folds(*scored, seed)
    else:
        scored = _numbered(*_labelled_only(*test), names)
        splits = iter([((data[0], classes), scored)])
        note_overlap(data[0], scored[0])
    truth, few_label = list[np.ndarray](), []
    guesses: dict[str, list[np.ndarray]] = {"linear": [], "knn": []}
    for (known, known_classes), (embeddings, answers) in splits:
        if test is None and not truth:
            note_overlap(known, embeddings)
        truth.append(answers)
        guesses["linear"].append(linear_probe(known, known_classes, embeddings, seed))
        guesses["knn"].append(knn_probe(known, known_classes, embeddings))
        few_label.append(few_label_accuracy((known, known_classes), (embeddings, answers), seed))
    answers, scores = np.concatenate(truth), {}
    for probe, parts in guesses.items():
        scores[f"{probe}_accuracy"], scores[f"{probe}_macro_f1"] = accuracy_and_f1(answers, np.concatenate(parts))
    return {**scores, "few_label_accuracy": float(np.mean(few_label)), **clustering_scores(*scored, seed)}


def accuracy_and_f1(truth: np.ndarray, guesses: np.ndarray) -> tuple[float, float]:
    return float(np.mean(guesses == truth)), float(f1_score(truth, guesses, average="macro"))


def _labelled_only(embeddings: np.ndarray, labels: np.ndarray) -> Labelled:
    known = np.array([label is not None for label in labels])
    embeddings = np.require(embeddings, np.float32, ["W"])
    return (embeddings, labels.astype(str)) if known.all() else (embeddings[known], labels[known].astype(str))


def _numbered(embeddings: np.ndarray, labels: np.ndarray, names: np.ndarray) -> Labelled:
    """Test labels as the training classes' numbers. New classes get further numbers, and count as wrong."""
    new = np.setdiff1d(labels, names)
    if len(new) == len(np.unique(labels)):
        raise InputError(
            f"The test labels ({examples(new, 3)}) are none of the training labels ({examples(names, 3)}). "
            "Name the classes alike in both."
        )
    if len(new):
        note(f"Only the test samples have the classes {examples(new)}, so those samples count as wrong.")
    numbers = {name: number for number, name in enumerate([*names, *new])}
    return embeddings, np.array([numbers[label] for label in labels])


def note_overlap(train: np.ndarray, test: np.ndarray) -> None:
    probes = test[:: max(1, len(test) // 200)]
    gaps = np.linalg.norm(train[nearest(train, probes, 1)[1][:, 0]] - probes, axis=1)
    if (share := np.mean(gaps <= 1e-4 * np.linalg.norm(probes, axis=1))) > 0.05:
        note(f"About {share:.0%} of the test samples are also training samples, so the scores are too high.")


def _folds(embeddings: np.ndarray, classes: np.ndarray, seed: int) -> Iterator[tuple[Labelled, Labelled]]:
    # Dealing the samples out class by class stratifies them, and takes classes of any size.
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    for fold in range(fold_count(len(order))):
        held_out = order[fold::FOLDS]
        with _moved_to_front(held_out, embeddings, classes):
            count = len(held_out)
            yield (embeddings[count:], classes[count:]), (embeddings[:count], classes[:count].copy())


@contextmanager
def _moved_to_front(rows: np.ndarray, *arrays: np.ndarray) -> Iterator[None]:
    """Swap rows to the front for a while, since a copy of the rest would double the memory."""
    late, early = rows[rows >= len(rows)], np.setdiff1d(np.arange(len(rows)), rows)

    def swap() -> None:
        for array in arrays:
            for start in range(0, len(late), 1024):
                first, second = early[start : start + 1024], late[start : start + 1024]
                array[first], array[second] = array[second], array[first]

    swap()
    try:
        yield
    finally:
        swap()


def ridge_accuracy(embeddings: np.ndarray, labels: np.ndarray) -> float:
    """A quick stand-in for the linear probe, on every third sample."""
    scored = np.arange(len(labels)) % 3 == 0
    return float(RidgeClassifier().fit(embeddings[~scored], labels[~scored]).score(embeddings[scored], labels[scored]))


def few_label_accuracy(train: Labelled, test: Labelled, seed: int = 0, draws: int = LABEL_DRAWS) -> float:
    """Cosine 1-NN from five labelled samples of each class, averaged over draws of them."""
    generator = np.random.default_rng(seed)
    members = [np.flatnonzero(train[1] == name) for name in np.unique(train[1])]
    accuracies = []
    for _ in range(draws):
        chosen = np.concatenate([generator.permutation(rows)[:LABELS_PER_CLASS] for rows in members])
        closest = nearest(train[0][chosen], test[0], 1)[1][:, 0]
        accuracies.append((train[1][chosen][closest] == test[1]).mean())
    return float(np.mean(accuracies))


def clustering_scores(embeddings: np.ndarray, classes: np.ndarray, seed: int = 0) -> dict[str, float]:
    """k-means on unit vectors, with as many clusters as classes."""
    count = len(np.unique(classes))
    if count < 2:
        return {}
    most = min(20_000, max(CLUSTERED_CELLS // embeddings.shape[1], 10 * count))
    rows = np.random.default_rng(seed).permutation(len(classes))[:most]
    clusters = KMeans(count, n_init=4, random_state=seed).fit_predict(normalize(embeddings[rows]))
    table = contingency_matrix(classes[rows], clusters)
    return {
        "clustering_nmi": float(normalized_mutual_info_score(classes[rows], clusters)),
        "clustering_accuracy": float(table[linear_sum_assignment(table, maximize=True)].sum() / len(rows)),
    }


def retrieval_scores(views: dict[str, np.ndarray], seed: int = 0) -> dict[str, float]:
    """How often one view of a sample finds another view of it, among up to 1,000 samples. It needs no labels."""
    order = np.random.default_rng(seed).permutation(len(next(iter(views.values()))))
    results = []
    for queries, references in permutations(views.values(), 2):
        rows = order[~np.isnan(queries[order, 0] + references[order, 0])][:RETRIEVAL_CANDIDATES]
        if len(rows) > 1:
            hits = nearest(references[rows], queries[rows], min(10, len(rows)))[1] == np.arange(len(rows))[:, None]
            results.append((hits[:, 0].mean(), hits.any(1).mean(), 1 / len(rows)))
    keys = ("retrieval_top1", "retrieval_top10", "retrieval_chance_top1")
    return dict(zip(keys, map(float, np.mean(results, axis=0)), strict=True)) if results else {}
