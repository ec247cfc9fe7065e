import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyview import InputError, InputWarning
from manyview.evaluation.probes import linear_probe
from manyview.evaluation.scores import label_scores, retrieval_scores


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_linear_probe_is_as_good_as_scikit_learns():
    table, classes = load_digits(return_X_y=True)
    table = table.astype(np.float32)
    reference = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=4, cv=3, max_iter=500))
    expected = reference.fit(table[::2], classes[::2]).score(table[1::2], classes[1::2])
    assert (linear_probe(table[::2], classes[::2], table[1::2]) == classes[1::2]).mean() > expected - 0.015


def test_random_labels_score_at_chance():
    generator = np.random.default_rng(0)
    scores = label_scores((generator.normal(size=(400, 300)), generator.integers(4, size=400)))
    assert max(scores["linear_accuracy"], scores["knn_accuracy"], scores["few_label_accuracy"]) < 0.33
    assert scores["clustering_nmi"] < 0.05


def test_cross_validation_leaves_the_embeddings_as_they_were():
    embeddings = (
        np.random.default_rng(0).normal(size=(33, 3)).astype(np.float32)
        + np.float32(9) * np.eye(3, dtype="f")[np.arange(33) % 3]
    )
    before = embeddings.copy()
    assert label_scores((embeddings, np.arange(33) % 3))["knn_accuracy"] == 1
    assert np.array_equal(embeddings, before)


def test_macro_f1_with_unlabelled_samples_and_a_class_only_in_the_test_set():
    train = (np.eye(3)[[0, 1, 2] * 10], np.array(["a", "b", None] * 10, object))
    test = (np.eye(3)[[0, 0, 0, 1, 1]] + 1e-3 * np.arange(1, 6)[:, None], np.array(["a", "a", "a", "b", "new"]))
    with pytest.warns(InputWarning, match="'new'"):
        scores = label_scores(train, test)
    assert scores["linear_accuracy"] == scores["knn_accuracy"] == pytest.approx(0.8)
    assert scores["linear_macro_f1"] == scores["knn_macro_f1"] == pytest.approx((1 + 2 / 3 + 0) / 3)


@pytest.mark.parametrize("labels", [np.zeros(20), np.linspace(0, 1, 20)])
def test_labels_that_are_not_classes_are_refused(labels):
    with pytest.raises(InputError, match="two or more classes"):
        label_scores((np.eye(20), labels))


def test_retrieval_counts_only_samples_that_have_both_views():
    first = np.eye(20, dtype=np.float32)
    second = first[[1, 0, *range(2, 20)]]
    second[10:] = np.nan
    scores = retrieval_scores({"a": first, "b": second})
    assert scores == pytest.approx({"retrieval_top1": 0.8, "retrieval_top10": 1, "retrieval_chance_top1": 0.1})
