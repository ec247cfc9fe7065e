"""One more view must not hurt, and the views' weights can be read and set."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from made import assert_same_distances, assert_same_embedding, make_views
from manyview import MFETCH, InputError, InputWarning, load
from manyview.fusion.dependence import among_columns, between_views
from manyview.fusion.priors import Priors

SAMPLES = 240
GENERATOR = np.random.default_rng(0)
USELESS = {
    "narrow noise": GENERATOR.normal(size=(SAMPLES, 4)),
    "wide noise": GENERATOR.normal(size=(SAMPLES, 300)),
    "sparse noise": sparse.csr_array(GENERATOR.poisson(0.05, (SAMPLES, 500))),
    "categories": np.hstack([np.eye(levels)[GENERATOR.integers(levels, size=SAMPLES)] for levels in (2, 4, 8)]),
}


@pytest.fixture(scope="module")
def views():
    return {name: view.to_numpy() for name, view in make_views(SAMPLES, (30, 12), noise=4)[0].items()}


def weighted(weights, **options):
    return MFETCH(4, settings={"weights": weights}, **options)


@pytest.mark.parametrize("kind", [*USELESS, "shuffled rows"])
def test_a_useless_view_is_named_and_changes_nothing(views, kind):
    more = views | {"extra": USELESS.get(kind, np.random.default_rng(0).permutation(views["rna"]))}
    with pytest.warns(InputWarning, match="'extra' show no relation.*--weight"):
        model = MFETCH(4).fit(more)
    plain = MFETCH(4).fit(views)
    assert model.view_weights_["extra"] == 0
    assert_same_distances(model.transform(more), plain.transform(views))
    partial = {name: more[name] for name in ("rna", "extra")}
    assert_same_distances(model.transform(partial), plain.transform({"rna": views["rna"]}))


@pytest.mark.parametrize("kind", USELESS)
def test_of_two_unrelated_views_the_one_with_independent_columns_is_left_out(views, kind):
    with pytest.warns(InputWarning, match="'extra' show no relation"):
        model = MFETCH(4).fit({"extra": USELESS[kind], "rna": views["rna"]})
    assert model.view_weights_.to_dict() == {"extra": 0, "rna": 1}


def test_views_are_kept_where_nothing_tells_which_is_noise(views):
    unrelated = [views["rna"], np.random.default_rng(0).permutation(views["drugs"])]
    for given in (unrelated, [USELESS["narrow noise"], USELESS["wide noise"]]):
        assert MFETCH(4).fit(given).view_weights_.min() > 0.1


def test_a_relation_that_is_not_linear_keeps_a_view(views):
    angle = np.random.default_rng(0).uniform(-1, 1, (SAMPLES, 1))
    given = {"rna": views["rna"], "drugs": views["drugs"], "angle": angle, "wave": np.cos(4 * np.pi * angle)}
    assert MFETCH(4).fit(given).view_weights_.min() > 0


@pytest.mark.filterwarnings("ignore::manyview.InputWarning")
def test_a_view_is_kept_if_many_samples_have_no_other(views):
    ids = [f"s{number}" for number in range(SAMPLES)]
    given = {name: pd.DataFrame(view, ids)[:150] for name, view in views.items()}
    assert MFETCH(4).fit(given | {"extra": pd.DataFrame(USELESS["narrow noise"], ids)}).view_weights_["extra"] > 0


def test_a_copy_in_other_units_shares_its_originals_weight(views):
    more = views | {"copy": 7 * views["drugs"][:, ::-1] + 3}
    model = MFETCH(4).fit(more)
    assert model.view_weights_["copy"] == pytest.approx(model.view_weights_["drugs"], rel=0.01)
    assert_same_distances(model.transform(more), MFETCH(4).fit_transform(views), 0.01)


def test_the_two_views_of_one_text_share_one_vote():
    signal, noise = np.random.default_rng(0).normal(size=(2, 300, 8)).astype(np.float32)
    views, present = [signal, noise, noise + signal[::-1]], np.ones((3, 300), bool)
    priors = Priors.measure(views, present, ["photo", "note", "note"], np.full(3, np.nan), lambda view: 0)
    np.testing.assert_allclose(priors.weights, [1, 0.5, 0.5], atol=0.01)


@pytest.mark.parametrize("widths", [(1, 1), (4, 30)])
def test_the_evidence_between_independent_views_is_about_standard_normal(widths):
    generator, present = np.random.default_rng(0), np.ones((2, 100), bool)
    pairs = ([generator.normal(size=(100, width)) for width in widths] for _ in range(300))
    evidence = np.array([between_views(pair, present).evidence[0, 1] for pair in pairs])
    assert 0.02 < (evidence > 1.645).mean() < 0.09
    assert evidence.max() < 3.5


def test_missing_values_and_constant_columns_do_not_hide_correlated_columns(views):
    def spoilt(values):
        gappy = np.where(np.random.default_rng(0).random(values.shape) < 0.1, np.nan, values)
        return np.c_[gappy, np.ones(SAMPLES), np.full(SAMPLES, np.nan)]

    assert among_columns(spoilt(USELESS["narrow noise"])) < 3 < 6 < among_columns(spoilt(views["rna"]))


def test_a_given_weight_replaces_that_views_alone(views):
    found, given = MFETCH(4).fit(views), weighted({"drugs": 20}).fit(views)
    assert found.view_weights_.mean() == pytest.approx(1)
    assert given.view_weights_.to_dict() == pytest.approx({"rna": found.view_weights_["rna"], "drugs": 20})
    assert given.variance_explained_.loc["drugs"].sum() > found.variance_explained_.loc["drugs"].sum()
    again = weighted(found.view_weights_.to_dict()).fit(views)
    assert_same_embedding(again.transform(views), found.transform(views))


@pytest.mark.parametrize("epochs", [None, 3])
def test_a_view_of_weight_zero_has_no_effect(views, epochs):
    model = weighted({"drugs": 0}, epochs=epochs).fit(views)
    assert_same_embedding(model.transform(views | {"drugs": views["drugs"][::-1]}), model.transform(views), 1e-6)


def test_a_given_weight_keeps_an_unrelated_view(views):
    model = weighted({"extra": 1}).fit(views | {"extra": USELESS["narrow noise"]})
    assert model.view_weights_["extra"] == pytest.approx(1)
    assert model.variance_explained_.loc["extra"].sum() > 0.2


def test_a_weight_for_a_molecule_covers_both_its_views():
    frame = pd.DataFrame({"size": np.arange(60) % 3 + np.arange(60) / 99, "smiles": ["CCO", "c1ccccc1", "CCN"] * 20})
    settings = {"weights": {"drug": 3}, "types": {"smiles": "smiles"}}
    weights = MFETCH(views={"size": ["size"], "drug": ["smiles"]}, settings=settings).fit(frame).view_weights_
    assert weights[["drug", "drug descriptors"]].sum() == pytest.approx(3)


def test_the_command_shows_and_saves_the_weights(cli, study_files):
    table = cli("fit", *study_files, "--out", "run", "--weight", "drugs=0.25").err
    assert any(line.split()[0] == "drugs" and line.endswith("0.25") for line in table.splitlines())
    assert load("run").view_weights_["drugs"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (weighted({"drug": 2}), "Did you mean 'drugs'"),
        (weighted({"drugs": -1}), "Give 0, or a number"),
        (weighted({"drugs": float("nan")}), "Give 0, or a number"),
        (weighted({"drugs": 0, "rna": 0}), "Every view"),
        (weighted({"drugs": 2}, recipe="paper"), "would undo"),
    ],
)
def test_a_weight_that_cannot_be_used_is_refused(views, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(views)


def test_the_default_trains_only_when_a_setting_needs_it(views):
    def steps(**options):
        return MFETCH(4, **options).fit(views).n_iter_

    assert steps() == steps(settings={"rank": 16}) == steps(settings={"feature.weight": 1}, epochs=0) == 0
    assert steps(settings={"feature.weight": 1}) == 30
