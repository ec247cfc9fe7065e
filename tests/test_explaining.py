"""`explain`: its statistics against SciPy and literal formulas, and what it finds in a study with known causes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

import manyview
from made import write_cohort
from manyview import InputError, InputWarning, plots
from manyview.analysis.explaining.stability import agreement
from manyview.evaluation import associations

ASSAYS = ["expression.csv", "methylation.csv"]
SURVIVAL = ("months", "died")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("cohort"))
    return folder, manyview.MFETCH(6, epochs=0).fit([folder / name for name in ASSAYS], out=folder / "run")


@pytest.fixture
def model(fitted, cli):
    shutil.copytree(fitted[0], ".", dirs_exist_ok=True)
    return fitted[1]


@pytest.fixture
def clinical(model):
    return pd.read_csv("clinical.csv", index_col=0)


@pytest.fixture
def tied():
    return np.random.default_rng(0).normal(size=(60, 4)).round(1)


def test_rank_tests_are_scipys(tied):
    numbers, classes = tied[:, 0] + np.arange(60) // 20, np.arange(60) % 3
    expected = [stats.spearmanr(column, numbers) for column in tied.T]
    np.testing.assert_allclose(np.transpose(associations.spearman(tied, numbers)), expected)
    expected = np.array([stats.kruskal(*(column[classes == n] for n in range(3))) for column in tied.T])
    np.testing.assert_allclose(np.transpose(associations.kruskal_wallis(tied, classes)), expected / [59, 1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rank_sums_are_scipys_with_ties_zeros_and_missing_values(tied, form, monkeypatch):
    monkeypatch.setattr(associations, "RANKED_AT_ONCE", 100)
    tied[np.abs(tied) < 0.6], tied[::7, 1], classes = 0, np.nan, np.arange(60) % 3
    areas, p_values = associations.rank_sums(form(np.column_stack([tied, np.zeros(60), np.ones(60)])), classes)
    assert np.isnan(p_values[:, 4:]).all()
    for own, column in np.ndindex(3, 4):
        inside, outside = (pd.Series(tied[rows, column]).dropna() for rows in (classes == own, classes != own))
        u, p = stats.mannwhitneyu(inside, outside, use_continuity=False, method="asymptotic")
        assert (areas[own, column], p_values[own, column]) == pytest.approx((u / len(inside) / len(outside), p))


def test_cox_maximises_efrons_partial_likelihood(tied):
    rng = np.random.default_rng(1)
    times, events = np.ceil(4 * rng.exponential(np.exp(-tied[:, 0]))), rng.random(60) < 0.7

    def loss(beta, x):
        total = 0
        for time in set(times[events]):
            dead, risk = events & (times == time), np.exp(beta * x)
            for rank in range(dead.sum()):
                total += np.log(risk[times >= time].sum() - rank / dead.sum() * risk[dead].sum())
            total -= beta * x[dead].sum()
        return total

    for x, ratio, p in zip(stats.zscore(tied, ddof=1).T, *associations.cox(tied, times, events), strict=True):
        best = optimize.minimize_scalar(loss, args=(x,))
        assert (ratio, p) == pytest.approx((np.exp(best.x), stats.chi2.sf(2 * (loss(0, x) - best.fun), 1)), rel=1e-5)


def test_cox_stays_finite_if_a_column_orders_the_events_perfectly():
    times = np.r_[np.arange(1.0, 30), 1e4]
    ratios, p_values = associations.cox(np.column_stack([-times, np.log(times)]), times, np.ones(30, bool))
    assert np.isfinite(ratios).all()
    assert ratios[0] > 1 > ratios[1]
    assert (p_values < 0.01).all()


def test_agreement_ignores_order_and_sign_and_sees_a_turned_plane():
    own = np.linalg.qr(stats.zscore(np.random.default_rng(0).normal(size=(200, 3))))[0]
    np.testing.assert_allclose(agreement(own, -own[:, ::-1]), [[1, 1, 1], [0, 0, 1]], atol=1e-9)
    turned = own @ [[1, 1, 0], [1, -1, 0], [0, 0, 1]]
    np.testing.assert_allclose(agreement(own, turned), [[0.5**0.5, 0.5**0.5, 1], [0.5**0.5, 1, 1]])


def test_the_command_finds_the_causes_and_trusts_only_them(cli, model, clinical):
    options = ["--metadata", "clinical.csv", "--survival", "months,died", "--label-column", "subtype"]
    printed = cli("explain", "run", *ASSAYS, *options, "--out", "out").out
    assert "2 of 6 factors (z0, z1)" in printed
    assert pd.read_csv("out/stability.csv").stable.tolist() == [True] * 2 + [False] * 4
    tests = pd.read_csv("out/covariates.csv", index_col=[0, 1])
    assert set(tests.index[tests.p_adjusted < 0.001]) == {("z0", "subtype"), ("z1", "months,died")}
    assert 0 < tests.p_value.min() < 1e-12
    np.testing.assert_allclose(tests.p_adjusted, stats.false_discovery_control(tests.p_value))
    factors = model.embed(ASSAYS)
    expected = stats.spearmanr(factors.z2, clinical.age[factors.index])
    np.testing.assert_allclose(tests.loc[("z2", "age"), ["effect", "p_value"]].astype(float), expected, atol=1e-6)
    markers = pd.read_csv("out/markers.csv")
    assert set(markers.covariate) == {"subtype"}
    assert markers[markers["class"] == "basal"].groupby("view").feature.first().tolist() == ["gene0", "site0"]
    np.testing.assert_allclose(pd.read_csv("out/variance.csv", index_col=0), model.variance_explained_, atol=1e-6)
    loadings = pd.read_csv("out/loadings.csv", index_col=[0, 1]).loc["expression"]
    np.testing.assert_allclose(loadings, model.standardised_loadings_["expression"], atol=1e-6)
    assert list(loadings) == list(factors) == list(model.loadings_["expression"]) == list(model.sharing_.index)
    model.explain(ASSAYS, "subtype", metadata=clinical, survival=SURVIVAL).save("python")
    for path in Path("out").iterdir():
        assert path.read_text() == Path("python", path.name).read_text()


def test_noise_has_no_stable_factor():
    views = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 80, 100)), strict=True))
    explanation = manyview.MFETCH(8, epochs=0).fit(views).explain(views, resamples=4)
    assert len(explanation.stability) == 8
    assert explanation.summary[0].startswith("Stable under resampling: 0 of 8")
    assert explanation.covariates.empty
    assert explanation.markers.empty


@pytest.mark.parametrize("source", ["mudata", "file", "frame"])
def test_covariates_come_with_the_data(model, clinical, source, request):
    views = {Path(name).stem: pd.read_csv(name, index_col=0) for name in ASSAYS}
    views["methylation"] = views["methylation"].iloc[:4:-1]
    data, groups = pd.concat([*views.values(), clinical], axis=1), {name: list(view) for name, view in views.items()}
    if source == "mudata":
        mudata, anndata = request.getfixturevalue("mudata"), pytest.importorskip("anndata")
        data, groups = mudata.MuData({name: anndata.AnnData(view) for name, view in reversed(views.items())}), None
        data.obs[list(clinical)] = clinical
    else:
        data.iloc[3, :120] = np.nan  # so that a sample is skipped
    if source == "file":
        data.to_csv(data := "all.csv")
    own = manyview.MFETCH(3, views=groups, epochs=0).fit(data)
    tests = own.explain(data, survival=SURVIVAL, resamples=0).covariates.set_index(["factor", "covariate"])
    assert set(tests.loc["z0"].index) == {"age", "sex", "subtype", "months,died"}
    factor = own.embed(data).z0
    assert tests.effect["z0", "age"] == pytest.approx(stats.spearmanr(factor, clinical.age[factor.index])[0])


def test_a_clinical_table_is_read_as_it_is_meant(model, clinical):
    number = np.arange(100)
    table = pd.DataFrame(index=clinical.index).assign(
        os_months=clinical.months,
        os_event=clinical.died.map({1: "1:DECEASED", 0: "0:LIVING"}),
        weight=np.where(number < 3, "[Not Available]", 50 + number / 7),
        height=np.where(number < 2, -999, 150 + number / 3),
        dose=[f"{n},5" for n in number],
        stage=number % 4 + 1,
        age=np.where(number < 2, ">90", number),
        surname=[f"name {n}" for n in number],
        centre="one",
    )
    table.iloc[:90].to_csv("table.csv", sep=";")
    with pytest.warns(InputWarning, match="no row for 10 of the 100"):
        explanation = model.explain(ASSAYS, metadata="table.csv", resamples=0)
    found = {row.covariate: (row.test, row.samples) for row in explanation.covariates.itertuples()}
    assert found == {
        "os_months,os_event": ("Cox", 90),
        "weight": ("Spearman", 87),
        "height": ("Spearman", 88),
        "dose": ("Spearman", 90),
        "stage": ("Kruskal-Wallis", 90),
    }
    for word in ("os_event", "[Not Available]", "-999", ">90", "surname", "centre"):
        assert word in " ".join(explanation.notes)


@pytest.mark.parametrize(
    ("survival", "message"),
    [
        ("months", "needs two columns"),
        ("months,dead", "Did you mean 'died'"),
        ("died,months", "name the time's column first"),
        ("months,status", "include '2'"),
        ("sex,died", "in place of numbers"),
        ("before,died", "negative times"),
        ("months,never", "3 events"),
    ],
)
def test_doubtful_survival_is_refused(cli, clinical, survival, message):
    clinical.assign(status=clinical.died + 1, before=-clinical.months, never=0).to_csv("table.csv")
    result = cli("explain", "run", *ASSAYS, "--metadata", "table.csv", "--survival", survival, "--out", "out", code=2)
    assert message in result.err
    assert not Path("out").exists()


def test_metadata_of_other_samples_is_refused(model, clinical):
    with pytest.raises(InputError, match="The metadata: no column holds the samples' ids"):
        model.explain(ASSAYS, metadata=clinical.set_axis([f"other {n * 1000 + 500}" for n in range(100)]))


def test_only_its_own_files_are_replaced(cli, model):
    command = ["explain", "run", *ASSAYS, "--resamples", 0, "--out", "out"]
    assert "was not measured" in cli(*command).out
    cli(*command)
    shutil.copy("clinical.csv", "out/covariates.csv")
    assert "--overwrite" in cli(*command, code=2).err
    assert "also an input" in cli(*command, "--metadata", "out/covariates.csv", "--overwrite", code=2).err
    assert Path("out/covariates.csv").read_text() == Path("clinical.csv").read_text()
    cli(*command, "--overwrite")
    assert Path("out/covariates.csv").read_text().startswith('"factor"')
    assert "is a file" in cli(*command[:-1], "clinical.csv", code=2).err


def test_users_text_stays_text_in_the_files_and_the_report(model, clinical):
    pytest.importorskip("bokeh")
    table = pd.DataFrame({"=1+1": clinical.subtype.replace("basal", "@<b>basal</b>")})
    analysis = model.analyse(ASSAYS, metadata=table)
    analysis.explanation.save("out")
    assert pd.read_csv("out/markers.csv").iloc[0, :2].tolist() == ["'=1+1", "'@<b>basal</b>"]
    analysis.save("report.html")
    page = Path("report.html").read_text("utf-8")
    assert "@&lt;b&gt;basal" in page
    assert "@<b>basal" not in page
    assert "Stable under resampling: 2 of 6" in page
    names = [label.get_text() for label in plots.covariates(analysis).axes[0].get_xticklabels()]
    assert names == ["z0", "z1", "z2*", "z3*", "z4*", "z5*"]
