import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyview import InputError, InputWarning
from manyview.analysis import scoring
from manyview.analysis.protocol import Protocol
from manyview.core.samples import Samples
from manyview.evaluation.linear import PENALTIES, logistic_path, principal, ridge_path
from manyview.evaluation.probes import linear_probe
from manyview.evaluation.scores import retrieval_scores
from manyview.evaluation.softmax import Problem, by_minibatches, in_one_batch
from manyview.evaluation.splits import Split, by_group
from manyview.evaluation.targets import task_of
from manyview.evaluation.task_scores import regression_scores, roc_auc
from manyview.runs.labels import with_labels


def label_scores(*sets):
    """Scores one or two pairs of embeddings and labels, whose samples are all unrelated."""
    parts = [with_labels(Samples([(n, row) for row in range(len(own))]), own) for n, (_, own) in enumerate(sets)]
    return scoring.label_scores(Protocol(*parts, task="classify"), *(embeddings for embeddings, _ in sets))


@pytest.mark.parametrize(("solve", "count"), [(in_one_batch, 40), (in_one_batch, 500), (by_minibatches, 1536)])
@pytest.mark.parametrize("by_column", [True, False])
def test_softmax_regression_finds_scikit_learns_optimum(solve, count, by_column):
    table, classes = load_digits(return_X_y=True)
    table, penalties = table.astype(np.float32), (0.1, 0.02)
    problem = Problem(table, classes, np.arange(count), by_column, penalties, torch.Generator().manual_seed(0))
    scaled = (table - problem.mean) * problem.scales
    for penalty, logits in zip(penalties, solve(problem).logits(table[count:]), strict=True):
        reference = LogisticRegression(C=1 / (count * penalty), tol=1e-6).fit(scaled[:count], classes[:count])
        assert np.abs(softmax(logits.T, 1) - reference.predict_proba(scaled[count:])).max() < 0.05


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


def tasks_with_gaps(rows=200, columns=12):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(rows, columns)) * np.geomspace(1, 0.1, columns) + 3
    targets = features @ generator.normal(size=(columns, 3)) + generator.normal(size=(rows, 3))
    targets[generator.random(targets.shape) < 0.3] = np.nan
    return features, targets - np.nanmedian(targets, axis=0)


@pytest.mark.parametrize("columns", [12, 300])
def test_ridge_and_logistic_paths_equal_scikit_learns_on_each_tasks_labelled_rows(columns):
    features, targets = tasks_with_gaps(columns=columns)
    flags, place = np.where(np.isnan(targets), np.nan, targets > 0)[:150], 4
    train, rest = principal(features[:150], features[150:])
    scaled = features / features[:150].var(0).sum() ** 0.5
    ridge, logistic = (
        list(ridge_path(train, targets[:150], rest))[place],
        list(logistic_path(train, flags, rest))[place],
    )
    for task, known in enumerate(~np.isnan(flags.T)):
        oracle = Ridge(PENALTIES[place]).fit(scaled[:150][known], targets[:150][known, task])
        np.testing.assert_allclose(ridge[:, task], oracle.predict(scaled[150:]), atol=1e-6)
        oracle = LogisticRegression(C=1 / PENALTIES[place], tol=1e-8, max_iter=999).fit(
            scaled[:150][known], flags[known, task]
        )
        np.testing.assert_allclose(logistic[:, task], oracle.decision_function(scaled[150:]), atol=0.02)


def test_roc_auc_leaves_out_missing_labels_and_tasks_of_one_class():
    features, targets = tasks_with_gaps()
    flags, logits = np.where(np.isnan(targets), np.nan, targets > 0), features[:, :3].round()
    flags[:, 2] = 1
    expected = [roc_auc_score(flags[known, n], logits[known, n]) for n, known in enumerate(~np.isnan(flags.T[:2]))]
    assert roc_auc(flags, logits) == pytest.approx(np.mean(expected))


def test_test_labels_do_not_choose_the_penalty():
    features, targets = tasks_with_gaps()
    split = Split(*np.split(np.arange(200), [120, 160]))
    before = regression_scores(features, targets, [split])
    targets[split.test] *= -1
    after = regression_scores(features, targets, [split])
    assert before["validation_rmse"] == after["validation_rmse"]
    assert before["rmse"] < before["rmse_of_mean"] < after["rmse"]


def test_the_scaffold_split_fills_by_size_and_then_by_latest_first_row():
    split = by_group([*"aaaaaaaaaaaa", *"bcdefg", "h", "h"])
    assert [sorted(part) for part in split] == [[*range(12), 16, 17, 18, 19], [14, 15], [12, 13]]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.arange(40) / 7, "regress"),
        (np.arange(40), "regress"),
        (np.arange(40) % 12, "classify"),
        ([0.5, 1.5] * 20, "classify"),
    ],
)
def test_measurements_are_told_from_classes(labels, task):
    assert task_of(np.array(list(map(str, labels)), object)) == task


def test_weak_axes_of_noise_do_not_drown_a_few_rows():
    generator, classes = np.random.default_rng(0), np.arange(240) % 4
    embedding = np.hstack([np.eye(4)[classes], np.zeros((240, 300))]) + generator.normal(0, 0.01, (240, 304))
    embedding[:, :4] += generator.normal(0, 0.2, (240, 4))
    embedding = embedding.astype(np.float32)
    assert (linear_probe(embedding[:40], classes[:40], embedding[40:]) == classes[40:]).mean() > 0.95
