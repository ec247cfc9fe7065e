"""Extreme values, and new data on another scale."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from made import assert_same_distances, assert_same_embedding, make_views
from manyview import MFETCH, InputError, InputWarning, load
from manyview.data.tables.space.extremes import Screen
from manyview.evaluation.scores import few_label_accuracy

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")


def accuracy(model, views, labels):
    embedding, labels = model.transform(views), np.asarray(labels)
    return few_label_accuracy((embedding[::2], labels[::2]), (embedding[1::2], labels[1::2]))


def scattered(view, value, share=0.01, seed=0):
    chosen = np.random.default_rng(seed).random(view.shape) < share
    return view.mask(chosen, value) if isinstance(view, pd.DataFrame) else np.where(chosen, value, view)


def counts(samples=200, width=300, depth=1.0, seed=0):
    """Heavy-tailed counts of three types of cell."""
    rates = np.random.default_rng(0).lognormal(0, 1.5, (3, width))
    generator = np.random.default_rng(seed)
    return generator.poisson(depth * rates[np.arange(samples) % 3] * generator.lognormal(0, 0.3, (samples, 1))) * 1.0


@pytest.mark.parametrize("code", [99999, -999, 1e6, -1e30, 8888])
def test_a_code_gives_the_fit_of_an_empty_cell(code):
    views, _ = make_views(200, (30, 20))
    coded, empty = ({name: scattered(view, value) for name, view in views.items()} for value in (code, np.nan))
    with pytest.warns(InputWarning, match="for a missing value in"):
        model = MFETCH(4).fit(coded)
    assert_same_embedding(model.transform(coded), MFETCH(4).fit_transform(empty))


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("code", [-1, 9999])
def test_codes_among_counts_are_found_in_dense_and_sparse_views(make, code):
    coded = scattered(clean := counts(depth=0.1), code)
    found = Screen.fit(make(coded)).apply(make(coded)).values
    np.testing.assert_array_equal(sparse.csr_array(found).toarray(), np.where(coded == code, np.nan, clean))


@pytest.mark.parametrize(
    "spoil", [lambda row: 0 * row + 99999, lambda row: 1000 * row, lambda row: row + 1e4 * (row == row.max())]
)
def test_one_bad_row_is_named_and_leaves_the_others_as_they_were(spoil):
    views, labels = make_views(200, (30, 20), noise=4)
    spoilt = {name: view.copy() for name, view in views.items()}
    for view in spoilt.values():
        view.iloc[3] = spoil(view.iloc[3])
    with pytest.warns(InputWarning, match="'s003'"):
        model = MFETCH().fit(spoilt)
    assert accuracy(model, spoilt, labels) > accuracy(MFETCH().fit(views), views, labels) - 0.03


def test_wild_values_all_over_a_sparse_view_are_missing():
    generator, clean = np.random.default_rng(0), (counts(depth=0.02) > 0) * 1.0
    wild = scattered(clean, 10 ** generator.uniform(2, 4, clean.shape))
    np.testing.assert_array_equal(Screen.fit(wild).apply(wild).values, np.where(wild > 1, np.nan, clean))


@given(st.integers(0, 99), st.sampled_from(["counts", "lognormal", "calls", "flags", "student"]))
def test_ordinary_data_has_no_codes_and_keeps_nearly_every_value(seed, kind):
    generator = np.random.default_rng(seed)
    values = {
        "counts": lambda: counts(depth=30, seed=seed),
        "lognormal": lambda: generator.lognormal(3, 1, (200, 40)),
        "calls": lambda: generator.choice([-1.0, 0, 1], (200, 40), p=[0.02, 0.96, 0.02]),
        "flags": lambda: generator.random((200, 40)) < 0.01,
        "student": lambda: generator.standard_t(4, (200, 40)),
    }[kind]()
    found = Screen.fit(values).apply(values)
    assert not len(found.coded.rows)
    assert len(found.capped.rows) <= 2


def test_a_rare_type_stays_apart():
    views, _ = make_views(300, (30, 20))
    for view in views.values():
        view.iloc[:5, :4] += 200
    embedding = MFETCH().fit_transform(views)
    distances = np.linalg.norm(embedding[:, None] - embedding[:5], axis=2)
    assert set(np.argsort(distances, axis=0)[:5].ravel()) == set(range(5))


def test_new_samples_are_screened_alike_in_any_batch_after_loading_and_in_onnx(study, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    views, _ = study
    model = MFETCH(4).fit(views)
    new = {name: view[:12].astype(np.float32) for name, view in views.items()}
    new["rna"].iloc[0, 2], new["rna"].iloc[1, 3], new["drugs"].iloc[2] = -9999, 5e4, 50 * new["drugs"].iloc[2]
    embedding = model.transform(new)
    assert_same_embedding(embedding[0], model.transform({**new, "rna": new["rna"].replace(-9999, np.nan)})[0])
    assert np.abs(embedding).max() < 4 * np.abs(model.transform(views)).max()
    assert_same_embedding(model.transform({name: view[:4] for name, view in new.items()}), embedding[:4])
    model.save(tmp_path / "run")
    np.testing.assert_array_equal(load(tmp_path / "run").transform(new), embedding)
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_same_embedding(session.run(None, {name: view.to_numpy() for name, view in new.items()})[0], embedding)


def test_the_setting_keeps_every_value(study):
    views = {name: scattered(view, 99999) for name, view in study[0].items()}
    with warnings.catch_warnings(action="error", category=InputWarning):
        model = MFETCH(4, settings={"robust": False}).fit(views)
    assert model.predict_view("drugs", views).max(axis=None) > 100


SCALES = {
    "raw": lambda values: values,
    "log": np.log1p,
    "standardised": lambda values: (values - values.mean(0)) / (values.std(0) + 1e-9),
    "thousandths": lambda values: values / 1000,
}


@pytest.mark.parametrize(
    ("fitted", "given", "depth"),
    [
        *[("log", other, 20) for other in ("raw", "standardised")],
        *[("raw", other, 20) for other in ("log", "standardised", "thousandths")],
        ("standardised", "raw", 20),
        ("log", "raw", 0.12),
    ],
)
def test_another_scale_is_refused_and_another_cohort_is_not(fitted, given, depth):
    def views(scale, **options):
        return {"rna": SCALES[scale](counts(**options)), "other": counts(options.get("samples", 200), 20)}

    model = MFETCH(4).fit(views(fitted, depth=depth))
    with pytest.raises(InputError, match=r"view 'rna'.* from \S+ to \S+, and it was fitted on values from \S+ to"):
        model.transform(views(given, depth=depth, seed=1))
    for samples in (3, 60):
        assert len(model.transform(views(fitted, samples=samples, depth=2 * depth, seed=1))) == samples
    model.set_params(settings={"any_scale": True})
    assert np.isfinite(model.transform(views(given, depth=depth, seed=1))).all()


def test_every_single_training_sample_and_a_shifted_batch_pass(study):
    views, _ = study
    model = MFETCH(4).fit(views)
    rows = [model.transform({name: view[row : row + 1] for name, view in views.items()}) for row in range(90)]
    assert_same_distances(np.vstack(rows), model.transform(views))
    assert len(model.transform({name: view + 2 * view.std() for name, view in views.items()})) == 90


def test_the_command_line_refuses_another_scale_unless_told(cli, study, study_files):
    cli("fit", *study_files, "--out", "run")
    (1000 * study[0]["rna"]).to_csv("rna.csv")
    for verb in (
        ["embed", "--out", "z.npz"],
        ["evaluate"],
        ["report", "--out", "r.html"],
        ["search", "--query", "s001"],
    ):
        assert "--any-scale" in cli(verb[0], "run", *study_files, *verb[1:], code=2).err
    assert "90 samples" in cli("embed", "run", *study_files, "--out", "z.npz", "--any-scale").out


def test_wrong_values_of_every_size_are_found():
    views, labels = make_views(300, (30, 20), noise=3)
    sizes = 10 ** np.random.default_rng(1).uniform(1.7, 6, (300, 30))
    spoilt = {name: scattered(view, sizes[:, : view.shape[1]]) for name, view in views.items()}
    assert accuracy(MFETCH().fit(spoilt), views, labels) > accuracy(MFETCH().fit(views), views, labels) - 0.03


@pytest.mark.parametrize("code", [99, 88, -9, -999.25])
def test_a_surveys_code_is_found_however_common(code):
    answers = np.random.default_rng(0).integers(1, 6, (200, 12)) * 1.0
    coded = scattered(answers, code, share=0.2)
    np.testing.assert_array_equal(Screen.fit(coded).apply(coded).values, np.where(coded == code, np.nan, answers))


def test_a_few_columns_in_other_units_another_base_and_a_centred_view_are_refused():
    views = {name: view + 20 for name, view in make_views(200, (30, 20))[0].items()}
    views["logs"] = pd.DataFrame(np.log2(1 + counts(depth=20)), views["rna"].index)
    model, rna = MFETCH(4).fit(views), views["rna"]
    with pytest.raises(InputError, match=r"column\(s\) 'rna3', 'rna4' run from 0.0"):
        model.transform({"rna": rna.assign(rna3=rna.rna3 / 1000, rna4=rna.rna4 / 1000)})
    for changed in ({"logs": views["logs"] * np.log10(2)}, {"rna": rna - rna.mean()}, {"rna": 0 * rna}):
        with pytest.raises(InputError, match="another scale"):
            model.transform(changed)


def test_one_wrong_cell_in_one_new_sample_is_capped_and_not_refused(study):
    model, sample = MFETCH(4).fit(study[0]), study[0]["rna"][:1].assign(rna2=5e4)
    with pytest.warns(InputWarning, match="capped"):
        assert np.abs(model.transform({"rna": sample})).max() < 50


@pytest.mark.parametrize("distribution", ["uniform", "exponential", "lognormal"])
@pytest.mark.parametrize("density", [0.005, 0.04])
def test_sparse_continuous_values_are_not_taken_for_errors(distribution, density):
    generator = np.random.default_rng(0)
    values = getattr(generator, distribution)(size=(240, 500)) * (generator.random((240, 500)) < density)
    for matrix in (values, sparse.csr_array(values)):
        screened = Screen.fit(matrix).apply(matrix)
        assert (len(screened.coded.rows), len(screened.capped.rows)) == (0, 0)
