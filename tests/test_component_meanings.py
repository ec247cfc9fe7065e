"""Signs, loadings, variance explained, sharing and predicted views."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keep_runs import KEPT
from made import make_views
from manyview import MFETCH, InputWarning, load, plots
from manyview.core.algebra import stable_signs

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")


@given(st.integers(0, 99))
def test_rounding_does_not_choose_the_sign_where_the_largest_loadings_tie(seed):
    generator = np.random.default_rng(seed)
    loadings = np.vstack([np.ones(8), -np.ones(8), 0.2 * generator.normal(size=(6, 8))])
    rounded = loadings + 1e-5 * generator.normal(size=loadings.shape)
    np.testing.assert_array_equal(stable_signs(rounded), stable_signs(loadings))
    np.testing.assert_array_equal(stable_signs(-loadings), -stable_signs(loadings))


def test_a_view_that_half_the_samples_lack_is_explained_at_most_once():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(300, 4))
    factors[:150, 1:] = factors[:150, :1]  # so the components are correlated among the samples that have the view
    full, partial = (pd.DataFrame(factors @ generator.normal(size=(4, width))).add_prefix("c") for width in (20, 6))
    shares = (
        MFETCH(4)
        .fit({"full": full.rename(index="s{}".format), "partial": partial[:150].rename(index="s{}".format)})
        .variance_explained_
    )
    assert shares.sum(axis=1).between(0.95, 1 + 1e-4).all()


def test_one_columns_units_do_not_make_the_variance_explained():
    views, _ = make_views(300, (400, 20), noise=0.5)
    views["rna"]["platelets"] = 1e6 * np.random.default_rng(1).normal(size=300)
    shares = MFETCH(2).fit(views).variance_explained_.loc["rna"]
    assert shares.min() > 0.2


def test_top_loadings_are_the_correlated_columns_at_both_ends_whatever_their_units():
    generator = np.random.default_rng(0)
    factor, noise = generator.normal(size=(200, 1)), generator.normal(size=(3, 200, 10))
    columns = np.hstack([factor * np.repeat([1, -1], 5) + 0.2 * noise[0], 2 * factor + 6 * noise[1][:, :4]])
    names = [f"{kind}{number}" for kind, count in (("up", 5), ("down", 5), ("big", 4)) for number in range(count)]
    views = {"rna": pd.DataFrame(columns, columns=names), "other": pd.DataFrame(factor + 0.3 * noise[2])}
    model = MFETCH(1).fit(views)
    expected = views["rna"].corrwith(pd.Series(model.transform(views)[:, 0]))
    np.testing.assert_allclose(model.standardised_loadings_["rna"].iloc[:, 0], expected, atol=1e-3)
    shown = [label.get_text() for label in plots.loadings(model.analyse(views)).axes[0].get_yticklabels()]
    assert sorted(name.rstrip("01234") for name in shown) == ["down"] * 3 + ["up"] * 3


@pytest.mark.parametrize(("samples", "widths"), [(60, (100, 100)), (300, (12, 7))])
def test_permuted_views_share_nothing(samples, widths):
    views = [view.to_numpy() for view in make_views(samples, widths)[0].values()]
    assert MFETCH(8).fit(views).sharing_.iloc[0] > 0.6
    assert MFETCH(8).fit([views[0], np.random.default_rng(0).permutation(views[1])]).sharing_.max() < 0.15


def test_predicted_counts_stay_within_the_views_range():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(200, 3))
    counts = generator.poisson(np.exp(factors @ generator.normal(size=(3, 30))))
    views = {"counts": counts, "other": factors @ generator.normal(size=(3, 10))}
    predicted = MFETCH(4).fit(views).predict_view("counts", {"other": views["other"]}).to_numpy()
    assert ((counts.min(0) <= predicted) & (predicted <= counts.max(0))).all()
    assert np.corrcoef(predicted.ravel(), counts.ravel())[0, 1] > 0.3


def test_a_run_of_format_1_still_explains_itself(monkeypatch):
    monkeypatch.chdir(KEPT / "format-1")
    model, files = load("runs/tables"), ["rna.csv", "drugs.csv"]
    assert model.loadings_["rna"].shape == (5, 3)
    with pytest.warns(InputWarning, match="not tested against chance"):
        assert model.sharing_.between(0, 1).all()
    assert model.predict_view("drugs", "rna.csv").shape == (12, 4)
    assert len(plots.loadings(model.analyse(files)).axes) == 6
