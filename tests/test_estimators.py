"""The contract with scikit-learn, for every estimator, and the baselines against other libraries."""

import numpy as np
import pandas as pd
import pytest
from cca_zoo import linear as zoo
from sklearn import decomposition
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import manyview
from made import assert_same_embedding, make_views
from manyview import CCA, MCCA, MFETCH, PCA, InputError, load
from manyview.classical import correlation
from manyview.classical.graphs import heat_graph
from manyview.evaluation.scores import few_label_accuracy

EXPORTS = [getattr(manyview, name) for name in manyview.__all__]
ESTIMATORS = [kind for kind in EXPORTS if isinstance(kind, type) and issubclass(kind, BaseEstimator)]
ESTIMATORS.remove(manyview.Finetuned)  # made by `finetune`, and never fitted
EXPECTED_FAILURES = {
    CCA: dict.fromkeys(
        ("check_transformer_general", "check_transformer_data_not_an_array"),
        "scikit-learn takes any class named CCA for its own, and calls transform(X, y)",
    )
}


def small(kind, **parameters):
    if kind is manyview.CoCoNet:
        return kind(settings={"steps": 10, "n_components": 3}, verbose=False, **parameters)
    return kind(3, **parameters)


def scaled(views):
    return [(view - view.mean(0)) / np.sqrt(view.var(0).sum()) for view in map(np.asarray, views.values())]


def assert_same_columns(ours, theirs):
    for mine, other in zip(ours.T, theirs.T, strict=True):
        assert abs(np.corrcoef(mine, other)[0, 1]) > 0.9999


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_check_estimator(kind):
    estimator = small(kind, views={"even": slice(0, None, 2), "odd": slice(1, None, 2)})
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES.get(kind), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_embeds_new_samples_by_class(kind):
    views, labels = make_views(120, (12, 7, 9))
    old, new = ({name: view[rows] for name, view in views.items()} for rows in (slice(60), slice(60, None)))
    model, labels = small(kind).fit(old), labels.to_numpy(str)
    assert few_label_accuracy((model.transform(old), labels[:60]), (model.transform(new), labels[60:])) > 0.9
    assert {name: part.shape for name, part in model.transform_views(new).items()} == dict.fromkeys(views, (60, 3))
    assert model.transform({"drugs": new["drugs"]}).shape == (60, 3)


def test_column_groups_in_pipelines_and_searches(study):
    views, labels = study
    frame = pd.concat([*views.values(), labels], axis=1)
    model = MFETCH(4, views={name: view.columns for name, view in views.items()})
    pipeline = make_pipeline(model, LogisticRegression())
    assert cross_val_score(pipeline, frame, labels, cv=3).min() > 0.9
    search = GridSearchCV(pipeline, {"mfetch__n_components": [1, 3]}, cv=3).fit(frame, labels)
    assert search.best_params_ == {"mfetch__n_components": 3}
    by_position = clone(model).set_params(views={"rna": range(12), "drugs": np.arange(19) >= 12})
    expected = MFETCH(4).fit_transform(views)
    assert_same_embedding(by_position.fit_transform(frame.iloc[:, :19].to_numpy()), expected)
    assert_same_embedding(model.fit(frame).transform(frame.iloc[:, ::-1]), expected)
    assert_same_embedding(model.transform(views["rna"]), model.transform({"rna": views["rna"]}))
    assert_same_embedding(model.transform(frame.iloc[[5, 5]]), expected[[5, 5]])


def test_pandas_output_has_ids_and_names(study, tmp_path):
    views, labels = study
    frame = pd.concat(views.values(), axis=1)
    grouped = MFETCH(2, views={name: list(view) for name, view in views.items()}).set_output(transform="pandas")
    for output in (grouped.fit_transform(frame), MFETCH(2).set_output(transform="pandas").fit_transform(views)):
        assert list(output.index) == list(labels.index)
        assert list(output) == list(grouped.get_feature_names_out()) == ["mfetch0", "mfetch1"]
    grouped.save(tmp_path)
    assert load(tmp_path).embed(frame).equals(grouped.embed(frame))


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_one_matrix_without_views_shows_both_ways(wrap):
    with pytest.raises(InputError, match=r"fit\(\{'rna'.*MFETCH\(views="):
        MFETCH().fit(wrap(np.eye(5)))


@pytest.mark.parametrize("widths", [(12, 7), (150, 7)])
def test_pca_equals_scikit_learns(widths):
    views, _ = make_views(90, widths)
    expected = decomposition.PCA(4).fit_transform(np.hstack(scaled(views)))
    np.testing.assert_allclose(np.abs(PCA(4).fit_transform(views)), np.abs(expected), atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs", "widths"),
    [
        (CCA(4), zoo.CCA(4), (12, 7)),
        (CCA(4), zoo.MCCA(4), (12, 7, 9)),
        (MCCA(4, ridge=0.1), zoo.MCCA(4, shrinkage=0.1), (150, 7, 9)),
    ],
)
def test_cca_and_mcca_equal_cca_zoos(ours, theirs, widths):
    views, _ = make_views(90, widths)
    expected = theirs.fit(scaled(views)).transform(scaled(views))
    for mine, other in zip(ours.fit(views).transform_views(views).values(), expected, strict=True):
        assert_same_columns(mine, other)


def test_the_graph_baselines_solve_their_stated_problems():
    x, y = scaled(make_views(40, (5, 4))[0])
    sx, sy = (heat_graph(view, 5).toarray() for view in (x, y))
    distances = ((x[:, None] - x) ** 2).sum(-1)
    near = distances <= np.sort(distances, axis=1)[:, 5:6]
    np.testing.assert_allclose(sx, np.exp(-distances * 40 * 39 / distances.sum()) * (near | near.T) - np.eye(40))

    def laplacian(weights):
        return np.diag(weights.sum(1)) - weights

    def leading(cxy, cxx, cyy):
        values, vectors = np.linalg.eig(np.linalg.solve(cxx, cxy) @ np.linalg.solve(cyy, cxy.T))
        return x @ vectors[:, np.argsort(-values)[:2]]

    local = leading(x.T @ laplacian(sx * sy) @ y, x.T @ laplacian(sx * sx) @ x, y.T @ laplacian(sy * sy) @ y)
    assert_same_columns(x @ correlation.lpcca([x, y], 2, 0, 5)[0], local)
    alternative = leading(x.T @ (np.eye(40) + sx + sy) @ y, x.T @ x, y.T @ y)
    assert_same_columns(x @ correlation.alpcca([x, y], 2, 0, 5)[0], alternative)

    ridged = [np.linalg.inv(view @ view.T + 0.1 * 39 * np.eye(40)) for view in (x, y)]
    graph = laplacian(heat_graph(np.hstack([x, y]), 5).toarray())
    sources = np.linalg.eigh(ridged[0] @ x @ x.T + ridged[1] @ y @ y.T - 0.1 * graph)[1][:, :-3:-1]
    assert_same_columns(x @ correlation.gdmcca([x, y], 2, 0.1, 5, 0.1)[0], x @ x.T @ ridged[0] @ sources)


def test_kmsa_without_agreement_spans_kernel_pca(study):
    first = scaled(study[0])[0]
    expected = decomposition.KernelPCA(3, kernel="rbf", gamma=0.5).fit_transform(first)
    ours = manyview.KMSA(3, agreement=0).fit(study[0]).transform_views(study[0])["rna"]
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, expected)[0], expected, atol=1e-3)
