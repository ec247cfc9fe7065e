"""Scores for classes, and for retrieval. All are fractions, and higher is better."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

from manyview.core.neighbours import nearest
from manyview.evaluation.probes import knn_probe, linear_probe
from manyview.evaluation.splits import Split

LABELS_PER_CLASS = 5
LABEL_DRAWS = 10
CLUSTERED_CELLS = 2**23
RETRIEVAL_CANDIDATES = 1000

Labelled = tuple[np.ndarray, np.ndarray]  # embeddings, and their labels or classes


def class_scores(
    embeddings: Sequence[np.ndarray], classes: np.ndarray, splits: Sequence[Split], groups: np.ndarray, seed: int = 0
) -> dict[str, float]:
    """Return the probes' scores on the test rows of all the splits together, and those of clustering.

    Args:
        embeddings: That of the data, and then that of any separate test set. Rows are numbered through both.
        classes: Each row's class number.
        splits: One fixed split, or the folds of a cross-validation.
        groups: A number for each row, which related rows share.
        seed: For the probes and the clustering.
    """
    data, last = np.require(embeddings[0], np.float32, ["W"]), np.asarray(embeddings[-1], np.float32)
    start = len(classes) - len(last)
    guesses: dict[str, list[np.ndarray]] = {"linear": [], "knn": []}
    few_label = []
    for split in splits:
        test = last if len(split.test) == len(last) else last[split.test - start]
        with _moved_to_front(split.known, data) as rows:
            known = data[: len(rows)]
            guesses["linear"].append(linear_probe(known, classes[rows], test, seed, groups[rows]))
            guesses["knn"].append(knn_probe(known, classes[rows], test))
            few_label.append(few_label_accuracy((known, classes[rows]), (test, classes[split.test]), seed))
    tested, scores = np.concatenate([split.test for split in splits]), {}
    for probe, parts in guesses.items():
        scores[f"{probe}_accuracy"], scores[f"{probe}_macro_f1"] = accuracy_and_f1(
            classes[tested], np.concatenate(parts)
        )
    scores["few_label_accuracy"] = float(np.average(few_label, weights=[len(split.test) for split in splits]))
    return scores | clustering_scores(last, classes[start:], tested - start, seed)


def accuracy_and_f1(truth: np.ndarray, guesses: np.ndarray) -> tuple[float, float]:
    return float(np.mean(guesses == truth)), float(f1_score(truth, guesses, average="macro"))


@contextmanager
def _moved_to_front(rows: np.ndarray, array: np.ndarray) -> Iterator[np.ndarray]:
    """Swap rows to the front for a while, since a copy would double the memory. Yields their numbers in that order."""
    order = np.arange(len(rows))
    late, early = rows[rows >= len(rows)], np.setdiff1d(order, rows)
    order[early] = late

    def swap() -> None:
        for start in range(0, len(late), 1024):
            first, second = early[start : start + 1024], late[start : start + 1024]
            array[first], array[second] = array[second], array[first]

    swap()
    try:
        yield order
    finally:
        swap()


def ridge_accuracy(embeddings: np.ndarray, classes: np.ndarray, split: Split) -> float:
    """Return the accuracy of a ridge classifier, which is a quick stand-in for the linear probe."""
    if len(np.unique(classes[split.known])) < 2 or not len(split.test):
        return np.nan
    classifier = RidgeClassifier().fit(embeddings[split.known], classes[split.known])
    return float(classifier.score(embeddings[split.test], classes[split.test]))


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


def clustering_scores(embeddings: np.ndarray, classes: np.ndarray, rows: np.ndarray, seed: int = 0) -> dict[str, float]:
    """k-means on these rows as unit vectors, with as many clusters as classes."""
    count = len(np.unique(classes[rows]))
    if count < 2:
        return {}
    most = min(20_000, max(CLUSTERED_CELLS // embeddings.shape[1], 10 * count))
    rows = np.random.default_rng(seed).permutation(np.sort(rows))[:most]
    clusters = KMeans(count, n_init=4, random_state=seed).fit_predict(normalize(embeddings[rows]))
    table = contingency_matrix(classes[rows], clusters)
    return {
        "clustering_nmi": float(normalized_mutual_info_score(classes[rows], clusters)),
        "clustering_accuracy": float(table[linear_sum_assignment(table, maximize=True)].sum() / len(rows)),
    }


def retrieval_scores(views: dict[str, np.ndarray], seed: int = 0) -> dict[str, float]:
    """How often one view of a sample finds another view of it, among up to 1,000 samples. It needs no labels."""
    order = np.random.default_rng(seed).permutation(len(next(iter(views.values()), ())))
    results = []
    for queries, references in permutations(views.values(), 2):
        rows = order[~np.isnan(queries[order, 0] + references[order, 0])][:RETRIEVAL_CANDIDATES]
        if len(rows) > 1:
            hits = nearest(references[rows], queries[rows], min(10, len(rows)))[1] == np.arange(len(rows))[:, None]
            results.append((hits[:, 0].mean(), hits.any(1).mean(), 1 / len(rows)))
    keys = ("retrieval_top1", "retrieval_top10", "retrieval_chance_top1")
    return dict(zip(keys, map(float, np.mean(results, axis=0)), strict=True)) if results else {}
