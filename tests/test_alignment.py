"""The aligned space, the heads that are trained for it, search across views, and the prediction of a view."""

import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import manyview
from keep_runs import DATA, KEPT
from made import assert_same_embedding, make_molecules, make_views
from manyview import MFETCH, InputError, InputWarning
from manyview.core.neighbours import nearest
from manyview.fusion import alignment
from manyview.runs.model import Model


def top1(queries, references):
    return (nearest(references, queries, 1)[1][:, 0] == np.arange(len(queries))).mean()


def parts(views, count):
    return [{name: view[rows] for name, view in views.items()} for rows in (slice(count), slice(count, None))]


def hidden_link(count, names=("a", "b")):
    """Views whose large directions are their own, and whose small ones are shared."""
    generator = np.random.default_rng(0)
    shared = generator.normal(size=(count, 6))
    return {
        name: np.c_[5 * generator.normal(size=(count, 10)), shared + 0.1 * generator.normal(size=shared.shape)]
        @ np.linalg.qr(generator.normal(size=(16, 16)))[0]
        for name in names
    }


@pytest.mark.parametrize("widths", [(5, 7), (7, 5), (4, 6, 5)])
def test_the_closed_form_solves_the_generalised_eigenproblem_of_ridge_cca(widths):
    views = [view.to_numpy(np.float32) for view in make_views(60, widths)[0].values()]
    centred = [view - view.mean(0) for view in views]
    own = [view.T @ view for view in centred]
    ridged = [gram + 2 * len(gram) / 60 * np.trace(gram) / 60 * np.eye(len(gram)) for gram in own]
    joined = np.hstack(centred).astype(float)
    values, vectors = scipy.linalg.eigh(
        joined.T @ joined - scipy.linalg.block_diag(*own), scipy.linalg.block_diag(*ridged)
    )
    axes = np.split(vectors[:, -3:] * values[-3:] ** alignment.CORRELATION_POWER, np.cumsum(widths)[:-1])
    expected = np.vstack(list(map(np.matmul, centred, axes)))
    whitened = [alignment.Whitened.fit(view, np.ones(60, bool)) for view in views]
    heads = map(alignment.Head, alignment.canonical_axes([view.rows for view in whitened], 3))
    found = np.vstack([own.folded(head)(view) for own, head, view in zip(whitened, heads, views, strict=True)])
    assert_same_embedding(*(rows @ rows.T / np.square(rows).sum() for rows in (found, expected)))


def test_views_find_each_other_though_training_samples_lack_some(tmp_path):
    train, new = parts(hidden_link(500, "abc"), 400)
    train["b"][:100] = train["c"][100:250] = new["c"][0] = np.nan
    model = MFETCH(8).fit(train)
    aligned = model.transform_views(new, aligned=True)
    assert top1(aligned["a"], aligned["b"]) > 0.9
    assert top1(aligned["c"][1:], aligned["b"][1:]) > 0.9
    assert np.isnan(aligned["c"][0]).all()
    model.save(tmp_path / "run")
    alone = manyview.load(tmp_path / "run").transform_views({"b": new["b"]}, aligned=True)
    assert list(alone) == ["b"]
    np.testing.assert_array_equal(alone["b"], aligned["b"])
    assert model.evaluate(new)["retrieval_top1"] > 0.9


def noisy_pair(count):
    """Two views of 100 columns, in which twelve shared factors have as much variance as the noise."""
    generator = np.random.default_rng(1)
    factors = generator.normal(size=(count, 12))
    return {
        name: factors @ generator.normal(size=(12, 100)) / 12**0.5 + generator.normal(size=(count, 100))
        for name in "ab"
    }


@pytest.mark.parametrize(("extra", "weights"), [("noise", {"c": 0}), ("copy", {"c": 0}), ("copy", {})])
def test_a_view_of_weight_0_or_a_copy_leaves_the_others_aligned_as_they_were(extra, weights):
    views = noisy_pair(400)
    added = 2 * views["a"] if extra == "copy" else np.random.default_rng(2).normal(size=(400, 100))
    train, new = parts(views | {"c": added}, 300)
    aligned = MFETCH(16, epochs=0, settings={"weights": weights}).fit(train).transform_views(new, aligned=True)
    plain = MFETCH(16, epochs=0).fit(parts(views, 300)[0]).transform_views(parts(views, 300)[1], aligned=True)
    assert_same_embedding(aligned["a"] @ aligned["b"].T, plain["a"] @ plain["b"].T)
    if extra == "copy":
        assert top1(aligned["c"], aligned["b"]) > top1(plain["a"], plain["b"]) - 0.1


def test_components_beyond_the_shared_factors_do_not_spoil_search():
    train, new = parts(noisy_pair(600), 300)
    exact, wide = (MFETCH(width, epochs=0).fit(train).transform_views(new, aligned=True) for width in (12, 32))
    assert top1(*wide.values()) > top1(*exact.values()) - 0.03 > 0.65


def test_a_view_of_weight_0_is_refused_alone_and_embedded_beside_others(tmp_path):
    views = hidden_link(120, "abc")
    model, alone = MFETCH(8, epochs=0, settings={"weights": {"c": 0}}).fit(views), {"c": views["c"]}
    for use in (
        lambda: model.transform(alone),
        lambda: model.transform_views(alone),
        lambda: model.search(views, alone),
        lambda: model.search(views, 7, views=["c", "c"]),
    ):
        with pytest.raises(InputError, match="--weight c=1"):
            use()
    assert list(model.transform_views(views)) == ["a", "b", "c"]
    assert model.search(views, 7, views=["c", "a"]).id[0] == "7"
    assert model.evaluate(views)["retrieval_top1"] > 0
    model.report(views, out=tmp_path / "report.html")


def test_a_link_beyond_the_principal_axes_is_found():
    generator = np.random.default_rng(0)
    shared = generator.normal(size=(1100, 4))
    wide = np.c_[2 * generator.normal(size=(1100, 20)), shared + 0.02 * generator.normal(size=shared.shape)]
    train, new = parts({"wide": wide, "narrow": shared}, 1000)
    aligned = MFETCH(4, settings={"rank": 12}).fit(train).transform_views(new, aligned=True)
    assert top1(*aligned.values()) > 0.6


def test_search_across_views_uses_the_aligned_space(cli, monkeypatch):
    views = {name: pd.DataFrame(view).add_prefix(name).rename("s{}".format) for name, view in hidden_link(200).items()}
    for name, frame in views.items():
        frame.to_csv(f"{name}.csv")
    views["a"][:50].to_csv("new.csv")
    cli("fit", "a.csv", "b.csv", "--out", "run")
    model = manyview.load("run")
    aligned = model.transform_views(views, aligned=True)
    expected = nearest(aligned["b"], aligned["a"][:50], 1)[0][:, 0]
    for _ in ("embedded", "from the cache"):
        found = pd.DataFrame(cli("search", "run", "b.csv", "--query", "new.csv", "-k", 1, "--json").json)
        np.testing.assert_allclose(found.distance, expected, atol=1e-4)
        assert (found.id == found["query"]).mean() > 0.9
    searcher = model.searcher(views)
    assert searcher.search("s3", 1, views=["a", "b"]).distance[0] == pytest.approx(expected[3], abs=1e-4)
    monkeypatch.setattr(Model, "embed_views", None)  # a second query embeds nothing
    assert searcher.search("s4", 1, views=["a", "b"]).distance[0] == pytest.approx(expected[4], abs=1e-4)


def test_words_find_a_sample_that_has_no_text_and_fragments_stand_for_new_words():
    kinds = np.arange(90) % 3
    titles = np.array([["chloride", "chlorate"], ["sulfide", "sulfone"], ["nitrile", "nitro"]])[
        kinds, np.arange(90) % 2
    ]
    frame = (
        make_views(noise=0.2)[0]["rna"].reset_index(drop=True).assign(title=[f"a {title} of mine" for title in titles])
    )
    frame.loc[[0, 1, 2], "title"] = ""
    settings = {"text_model": "none", "types": {"title": "text"}}
    model = MFETCH(4, views={"title": ["title"], "rna": ["rna*"]}, settings=settings).fit(frame)
    assert set(model.search(frame, {"title": "a perchloric of mine"}, 30).id.astype(int)) == set(range(0, 90, 3))
    assert set(kinds[model.search(frame, "a sulfide of mine", views=["title", "rna"]).id.astype(int)]) == {1}


def test_whole_numbers_as_ids_are_matched_as_they_are_written():
    views = hidden_link(40)
    model = MFETCH(4).fit(views)
    for data in (views, model.embed(views)):
        pd.testing.assert_frame_equal(model.search(data, "7"), model.search(views, 7))
        assert "7" not in set(model.search(data, 7).id)
        with pytest.raises(InputError, match="is no id"):
            model.search(data, "007")


def test_trained_heads_follow_a_curved_link_and_leave_the_embedding_alone(cli):
    generator = np.random.default_rng(0)
    angles = generator.uniform(-3, 3, (350, 3))
    train, new = parts({"angles": angles, "waves": np.c_[np.cos(angles), np.sin(2 * angles)]}, 250)
    for name, view in train.items():
        np.save(name, view)
    cli("fit", "angles.npy", "waves.npy", "--align", "--set", "n_components=8", "--out", "run")
    closed, trained = MFETCH(8).fit(train), manyview.load("run")
    before, after = (top1(*model.transform_views(new, aligned=True).values()) for model in (closed, trained))
    assert after > before + 0.1
    assert_same_embedding(trained.transform(new), closed.transform(new))


def test_a_view_of_weight_0_follows_the_trained_heads():
    angles = np.random.default_rng(0).uniform(-3, 3, (350, 3))
    waves = np.c_[np.cos(angles), np.sin(2 * angles)]
    train, new = parts({"both": np.c_[angles, waves], "angles": angles, "waves": waves}, 250)
    model = MFETCH(8, epochs=0, align=True, settings={"weights": {"both": 0}}).fit(train)
    assert [bool(head.hidden.size) for head in model.model_.readout.alignment.heads] == [False, True, True]
    aligned = model.transform_views(new, aligned=True)
    assert top1(aligned["both"], aligned["waves"]) > 0.1  # ten times chance


def test_heads_that_do_not_win_or_have_too_few_pairs_are_not_kept():
    view = np.random.default_rng(0).normal(size=(200, 12))
    for count, words in ((200, "no better than the closed form"), (50, "needs 200 samples")):
        views = {"a": view[:count], "b": view[:count, ::-1]}
        with pytest.warns(InputWarning, match=words):
            asked = MFETCH(8, align=True).fit(views)
        expected = MFETCH(8).fit(views).transform_views(views, aligned=True)
        np.testing.assert_array_equal(asked.transform_views(views, aligned=True)["a"], expected["a"])


def test_one_view_has_nothing_to_align():
    frame = pd.DataFrame({"smiles": make_molecules(30).smiles})
    with pytest.warns(InputWarning, match="two or more views"):
        model = MFETCH(4, views={"structure": ["smiles"]}, align=True).fit(frame)
    with pytest.raises(InputError, match="no aligned space"):
        model.transform_views(frame, aligned=True)


def test_a_run_of_format_1_is_searched_in_its_own_space(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(KEPT / "format-1", tmp_path / "kept"))
    model, data = manyview.load("runs/tables"), DATA["tables"]
    with pytest.raises(InputError, match="no aligned space"):
        model.transform_views(data, aligned=True)
    (first, queries), (second, references) = list(model.transform_views(data).items())[:2]
    found = model.search(data, model.embed(data).index[0], 3, views=[first, second])
    np.testing.assert_allclose(found.distance, nearest(references, queries[:1], 3)[0][0], atol=1e-5)


def test_a_curved_view_is_predicted_better_than_by_ridge_regression_from_any_of_the_others(tmp_path):
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(700, 2))
    rna, atac = (factors @ generator.normal(size=(2, 30)) + generator.normal(size=(700, 30)) / 2 for _ in range(2))
    protein = np.c_[np.abs(factors + 0.5), np.tanh(3 * factors), np.ones(700)]
    train, new = parts({"rna": rna, "atac": sparse.csr_array(atac), "protein": protein.copy()}, 500)
    train["protein"][:100] = np.nan
    MFETCH(4).fit(train).save(tmp_path / "run")
    model = manyview.load(tmp_path / "run")
    ridge = r2_score(protein[500:, :4], RidgeCV().fit(rna[100:500], protein[100:500, :4]).predict(new["rna"]))
    for given in (["rna"], ["atac"], ["rna", "atac"]):
        predicted = model.predict_view("protein", {name: new[name] for name in given}).to_numpy()
        assert r2_score(protein[500:, :4], predicted[:, :4]) > ridge + 0.2
        assert (predicted[:, 4] == 1).all()


def test_small_amounts_are_predicted_as_well_as_large_ones_and_rare_flags_without_bias():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(600, 2))
    panel = np.c_[np.exp(3 + factors[:, 0] + generator.normal(size=600) / 5), generator.random(600) < 0.15]
    train, new = parts({"factors": factors, "panel": panel}, 400)
    predicted = MFETCH(2, settings={"robust": False}).fit(train).predict_view("panel", new).to_numpy()
    assert r2_score(np.log(new["panel"][:, 0]), np.log(predicted[:, 0])) > 0.9
    assert predicted[:, 1].mean() == pytest.approx(train["panel"][:, 1].mean(), abs=0.03)


def test_skewed_amounts_are_predicted_without_bias_from_any_of_the_other_views():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(3000, 4))
    amounts = np.exp(factors[:, :2] + factors[:, 2:] / 2 + generator.normal(size=(3000, 2)) / 2)
    views = {"strong": factors[:, :2], "weak": factors[:, 2:], "amounts": amounts}
    model = MFETCH(4, epochs=0, settings={"robust": False}).fit(views)
    assert model.model_.readout.predictor.targets[2].is_rooted.any()
    for given, tolerance in ((["strong", "weak"], 0.02), (["weak"], 0.1)):
        predicted = model.predict_view("amounts", {name: views[name] for name in given})
        np.testing.assert_allclose(predicted.mean(), amounts.mean(0), rtol=tolerance)


def test_an_exactly_linear_relation_between_skewed_views_is_predicted_exactly(tmp_path):
    generator = np.random.default_rng(0)
    amounts = generator.lognormal(size=(500, 6))
    views = {"amounts": amounts, "sums": amounts @ generator.random((6, 4))}
    MFETCH(4, epochs=0, settings={"robust": False}).fit(views).save(tmp_path / "run")
    assert r2_score(views["sums"], manyview.load(tmp_path / "run").predict_view("sums", views)) > 0.9999


def test_a_run_of_many_incomplete_views_stays_small_and_predicts(tmp_path):
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(200, 3))
    views = {f"v{n}": factors @ generator.normal(size=(3, 60)) + generator.normal(size=(200, 60)) for n in range(12)}
    train, new = parts(views, 160)
    for view in list(train.values())[1:]:
        view[generator.random(160) < 0.2] = np.nan
    MFETCH(4, epochs=0).fit(train).save(tmp_path / "run")
    assert sum(file.stat().st_size for file in (tmp_path / "run").iterdir()) < 30e6
    assert r2_score(new["v1"], manyview.load(tmp_path / "run").predict_view("v1", new)) > 0.5
