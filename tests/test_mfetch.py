"""What users of other tools report going wrong, and what the components mean."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from made import assert_same_embedding, make_views
from manyview import MFETCH, PCA, InputError, InputWarning, load
from manyview.data.tables import inputs as table_views
from manyview.evaluation.scores import few_label_accuracy


def accuracy(embedding, labels, known=None):
    embedding, labels = np.asarray(embedding), np.asarray(labels)
    half = len(labels) // 2
    return few_label_accuracy(
        ((embedding if known is None else known)[:half], labels[:half]), (embedding[half:], labels[half:])
    )


def counts(samples=120, width=400, seed=0):
    generator = np.random.default_rng(seed)
    rates = generator.gamma(0.1, 1, size=(3, width))
    return generator.poisson(rates[np.arange(samples) % 3]).astype(float)


def test_it_beats_pca_where_noise_is_spread_over_many_columns():
    views, labels = make_views(300, (60, 40), noise=7)
    model, pca = MFETCH(settings={"steps": 30}).fit(views), accuracy(PCA().fit_transform(views), labels)
    assert min(accuracy(model.transform(views), labels), accuracy(MFETCH().fit_transform(views), labels)) > pca
    assert set(model.history_) >= {"sample", "feature", "recovery"}


@pytest.mark.parametrize(("samples", "widths"), [(150, (5, 4)), (24, (120, 20)), (200, (3, 1))])
def test_training_does_no_harm_where_the_data_has_fewer_dimensions_than_components(samples, widths):
    views, labels = make_views(samples, widths, noise=2)
    trained, untrained = (accuracy(MFETCH(epochs=epochs).fit_transform(views), labels) for epochs in (30, 0))
    assert trained > untrained - 0.03


def test_the_paper_recipe_refuses_at_once_what_it_cannot_hold():
    with pytest.raises(InputError, match=r"data\.rank"):
        MFETCH(recipe="paper").fit([sparse.eye_array(1000, 200_000)] * 2)
    with pytest.raises(InputError, match=r"training\.batch_size"):
        MFETCH(recipe="paper").fit(make_views(9000)[0])


def test_the_paper_recipe_stops_when_the_loss_settles_and_warns_if_it_does_not(study):
    model = MFETCH(4, recipe="paper").fit(study[0])
    assert 10 < model.n_iter_ < 5000
    parts = model.transform_views(study[0])
    assert_same_embedding(sum(parts.values()), model.transform(study[0]))
    assert_same_embedding(model.transform_views({"rna": 2 * study[0]["rna"]})["rna"], 2 * parts["rna"])
    with pytest.warns(ConvergenceWarning):
        earlier = MFETCH(4, recipe="paper", settings={"steps": model.n_iter_ - 1}).fit(study[0])
    assert abs(model.history_.loss.iloc[-1] - earlier.history_.loss.iloc[-1]) <= 1e-3
    assert model.history_.loss.iloc[-1] < 0.8 * model.history_.loss.iloc[0]


def test_views_in_different_orders_are_joined_by_name(study):
    views, _ = study
    shuffled = {"rna": views["rna"], "drugs": views["drugs"].sample(frac=1, random_state=0)}
    frame = MFETCH(4).fit(shuffled).embed(shuffled)
    assert frame.index.equals(views["rna"].index)
    assert_same_embedding(frame, MFETCH(4).fit_transform(views))
    numbered = {name: view.reset_index(drop=True) for name, view in views.items()}
    assert_same_embedding(frame, MFETCH(4).fit_transform({**numbered, "drugs": numbered["drugs"][::-1]}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda view: view.rename(index={"s001": "s000"}), "duplicate ids: 's000'"),
        (lambda view: view.rename(index=lambda id_: "x" + id_), "share no ids.*'xs000'"),
        (lambda view: view.to_numpy()[:-1], "has 90, View 'drugs' has 89"),
        (lambda view: view.replace(view.iloc[4, 2], np.inf), "column 'drugs2', sample 's004': inf"),
        (lambda view: view.assign(sex="f"), "column 'sex'"),
        (lambda view: view * 0 + 3.3, "no column varies"),
        (lambda view: view * np.nan, "has no values"),
        (lambda view: view.to_numpy()[:, 0], "shape"),
    ],
)
def test_an_unusable_view_is_named(study, change, message):
    with pytest.raises(InputError, match=message):
        MFETCH().fit({**study[0], "drugs": change(study[0]["drugs"])})


def test_missing_views_and_empty_cells():
    views, labels = make_views(150)
    gaps = np.random.default_rng(0).random(views["rna"].shape) < 0.15
    partial = {"rna": views["rna"].mask(gaps)[:120], "drugs": views["drugs"][30:]}
    with pytest.warns(InputWarning, match="lacks 30"):
        model = MFETCH(4).fit(partial)
        frame, per_view = model.embed(partial), model.transform_views(partial)
    assert frame.index.equals(labels.index)
    assert accuracy(frame, labels) > 0.95
    assert np.isnan(per_view["rna"]).any(1).tolist() == [False] * 120 + [True] * 30


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_gap_counts_as_its_columns_mean(study, recipe):
    views = {name: view + 5 for name, view in study[0].items()}
    model, rna = MFETCH(4, recipe=recipe, epochs=2).fit(views), views["rna"]
    filled = model.transform({"rna": rna.assign(rna2=rna.rna2.mean())})
    assert_same_embedding(model.transform({"rna": rna.assign(rna2=np.nan)}), filled, 1e-4)


def test_a_view_left_out_equals_a_view_of_gaps():
    views, _ = make_views(90, (12, 7, 60))
    model = MFETCH(4).fit(views)
    left_out = model.transform({"lipids": views["lipids"], "rna": views["rna"]})
    assert_same_embedding(model.transform({**views, "drugs": views["drugs"] * np.nan}), left_out, 1e-4)


def test_rows_follow_the_first_view_given_and_labels_follow_their_index(study):
    views = {name: view.reset_index(drop=True) for name, view in study[0].items()}
    model, labels = MFETCH(4).fit(views), study[1].reset_index(drop=True)
    turned = model.transform({"drugs": views["drugs"][::-1], "rna": views["rna"]})
    assert_same_embedding(turned[::-1], model.transform(views))
    assert model.evaluate(views, labels.sample(frac=1, random_state=0))["knn_accuracy"] > 0.95


def test_a_panel_of_mutations_keeps_its_burden():
    generator, labels = np.random.default_rng(0), np.arange(200) % 2
    views = [generator.random((200, 80)) < np.where(labels, 0.3, 0.05)[:, None] for _ in range(2)]
    assert accuracy(MFETCH().fit_transform(views), labels) > 0.97


def test_a_sample_with_no_values_is_skipped_by_embed_and_refused_by_transform(study):
    model = MFETCH(4).fit(study[0])
    new = {"rna": study[0]["rna"][:3].mul([1, np.nan, 1], axis=0)}
    with pytest.warns(InputWarning, match="s001"):
        assert model.embed(new).index.tolist() == ["s000", "s002"]
    with pytest.raises(InputError, match="s001"):
        model.transform(new)


def test_new_samples_with_any_subset_of_views_and_columns_matched_by_name(study):
    views, labels = study
    model = MFETCH(4).fit({name: view[:45] for name, view in views.items()})
    fused = model.transform(views)
    for name, view in views.items():
        alone = model.transform({name: view})
        assert accuracy(alone, labels, known=fused) > 0.9
        assert_same_embedding(model.transform_views(views)[name], alone)
        assert_same_embedding(model.transform({name: view.iloc[:, ::-1].assign(extra="text")}), alone)
        assert_same_embedding(model.transform({name: view[7:8]}), alone[7:8])
    with pytest.raises(InputError, match=r"lacks 2 of the columns.*'rna3'"):
        model.transform({"rna": views["rna"].drop(columns=["rna3", "rna5"])})
    with pytest.raises(InputError, match="none of the model's views"):
        model.transform({"dna": views["rna"]})
    with pytest.raises(InputError, match="infinite"):
        model.transform({"rna": views["rna"].assign(rna1=-np.inf)})


def test_later_files_match_by_stem_then_columns_then_position(study, tmp_path):
    views, _ = study
    model = MFETCH(4).fit(views)
    views["rna"].T.to_csv(tmp_path / "RNA.csv")
    views["drugs"].to_csv(tmp_path / "batch2.csv")
    np.save(tmp_path / "first.npy", views["rna"])
    np.save(tmp_path / "second.npy", views["drugs"])
    for files in (["batch2.csv", "RNA.csv"], ["first.npy", "second.npy"]):
        paths = [tmp_path / name for name in files]
        if files[0] == "batch2.csv":
            assert_same_embedding(model.transform(paths[0]), model.transform({"drugs": views["drugs"]}))
        assert_same_embedding(model.transform(paths), model.transform(views))


@pytest.mark.parametrize("make", [counts, lambda seed: counts(seed=seed) * np.resize([1, -1], 400)])
def test_sparse_and_dense_agree(make):
    dense = [make(seed=0), make(seed=1)]
    compressed = [sparse.csr_matrix(dense[0]), sparse.coo_array(dense[1])]
    model = MFETCH(2, epochs=0).fit(compressed)
    assert_same_embedding(model.transform(dense), model.transform(compressed))
    # The two components are about equally strong, so rounding may turn them: compare distances.
    assert_same_embedding(pdist(MFETCH(2, epochs=0).fit_transform(dense)), pdist(model.transform(compressed)))


def test_wide_sparse_views_never_become_dense():
    views = [sparse.random_array((1500, 60_000), density=5e-4, rng=seed, format="csr") for seed in (0, 1)]
    tracemalloc.start()
    embedding = MFETCH(8).fit_transform(views)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(embedding).all()
    assert peak < 0.6 * 1500 * 60_000 * 4


def test_more_rows_than_the_reference_sample(monkeypatch):
    monkeypatch.setattr(table_views, "REFERENCE_SAMPLES", 100)
    views, labels = make_views(600)
    assert accuracy(MFETCH(4).fit_transform(views), labels) > 0.95


@given(st.sampled_from([1e-12, 1e-3, 7.0, 1e15]), st.sampled_from([0, -1e6]), st.integers(0, 5))
def test_a_views_units_change_nothing(unit, shift, seed):
    views, _ = make_views(60, seed=seed)
    changed = {**views, "rna": (views["rna"] + shift) * unit}
    assert_same_embedding(MFETCH(3).fit_transform(changed), MFETCH(3).fit_transform(views), 0.02)


def test_neither_a_wide_view_nor_an_outsize_column_drowns_the_rest(study):
    views, labels = study
    generator = np.random.default_rng(0)
    noise = 1e4 * generator.normal(size=(90, 3000))
    assert accuracy(MFETCH(8).fit_transform([views["drugs"].to_numpy(), noise]), labels) > 0.9
    mixed = {name: view.assign(platelets=1e5 * generator.normal(size=90)) for name, view in views.items()}
    assert accuracy(MFETCH(8).fit_transform(mixed), labels) > 0.9


@given(st.integers(2, 9), st.integers(1, 4), st.integers(0, 99))
def test_few_rows_constant_columns_and_zero_rows_give_no_nan(samples, width, seed):
    generator = np.random.default_rng(seed)
    views = [np.c_[generator.normal(size=(samples, width)), np.ones(samples)] for _ in range(3)]
    views[0][0] = 0
    model = MFETCH().fit(views)
    assert model.transform(views).shape == (samples, 32)
    assert np.isfinite(model.transform(views)).all()
    assert np.isfinite(model.variance_explained_).all(axis=None)


def test_components_are_ordered_uncorrelated_and_alike_across_seeds(study):
    first, second = (MFETCH(4, random_state=seed).fit_transform(study[0]) for seed in (0, 1))
    assert (np.diff(first.var(0)) < 0).all()
    np.testing.assert_allclose(np.corrcoef(first.T), np.eye(4), atol=1e-3)
    assert min(abs(np.corrcoef(first[:, k], second[:, k])[0, 1]) for k in range(2)) > 0.9


def test_loadings_and_variance_explained_are_those_of_a_regression(study):
    views, _ = study
    model = MFETCH(4).fit(views)
    embedding = model.transform(views).astype(float)
    for name, view in views.items():
        regression = LinearRegression().fit(embedding, view)
        assert model.loadings_[name].index.equals(view.columns)
        np.testing.assert_allclose(model.loadings_[name], regression.coef_, rtol=1e-3, atol=1e-3)
        explained = r2_score(view, regression.predict(embedding), multioutput="variance_weighted")
        assert model.variance_explained_.loc[name].sum() == pytest.approx(explained, abs=1e-3)


def test_sharing_tells_shared_from_view_specific_components():
    generator = np.random.default_rng(0)
    shared, own = generator.normal(size=(2, 400, 1))
    first = np.c_[shared * np.ones(8), 0.6 * own * np.ones(8)] + 0.1 * generator.normal(size=(400, 16))
    views = [first, shared + 0.1 * generator.normal(size=(400, 8))]
    model = MFETCH(2).fit(views)
    is_own = np.abs(np.corrcoef(model.transform(views).T, own.T)[-1, :2]).argmax()
    assert model.sharing_.iloc[is_own] < 0.25 < 0.5 < model.sharing_.iloc[1 - is_own]


def test_one_view_is_predicted_from_the_others_alone():
    views, _ = make_views(200)
    model = MFETCH(6).fit({name: view[:150] for name, view in views.items()})
    new = {name: view[150:] for name, view in views.items()}
    predicted = model.predict_view("drugs", {"rna": new["rna"]})
    assert r2_score(new["drugs"], predicted, multioutput="variance_weighted") > 0.7
    assert predicted.columns.equals(new["drugs"].columns)
    pd.testing.assert_frame_equal(model.predict_view("drugs", new), predicted)


def test_more_components_than_the_usual_rank_are_all_used():
    views = list(np.random.default_rng(0).normal(size=(2, 400, 200)))
    assert np.linalg.matrix_rank(MFETCH(150).fit_transform(views)) == 150


def test_saving_and_loading_change_nothing(study, tmp_path):
    views = {**study[0], "words": pd.DataFrame(counts(90), study[1].index)}
    model = MFETCH(4).fit(views)
    model.save(tmp_path / "run")
    loaded = load(tmp_path / "run")
    for subset in (views, {"words": views["words"]}):
        assert np.array_equal(loaded.transform(subset), model.transform(subset))
    assert loaded.variance_explained_.equals(model.variance_explained_)
    assert loaded.evaluate(views, study[1][::-1])["knn_accuracy"] > 0.95
    assert np.array_equal(loaded.fit_transform(views), model.transform(views))
    with pytest.raises(InputError, match="already holds a run"):
        model.save(tmp_path / "run")
