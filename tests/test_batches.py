"""Batch correction, on simulated cells whose types are known."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import manyview
from manyview import MFETCH, InputError, InputWarning

# How many cells of each type a batch has. Only "a" has type 4, only "b" type 5, and only "new" type 6.
SIZES = {"a": [130, 70, 40, 40, 50, 0, 0], "b": [40, 50, 90, 70, 0, 50, 0], "new": [50, 80, 40, 50, 0, 0, 40]}


@pytest.fixture(scope="module")
def cells():
    """Two views and each cell's batch and type. A batch shifts each type a little differently, and scales the noise."""
    generator = np.random.default_rng(0)
    rows = [(batch, kind) for batch, sizes in SIZES.items() for kind in np.repeat(range(7), sizes)]
    obs = pd.DataFrame(rows, columns=["donor", "type"]).sample(frac=1, random_state=0).rename(index="cell{}".format)
    kinds, donors = obs.type.to_numpy(), pd.Index(SIZES).get_indexer(obs.donor)
    states = generator.normal(size=(7, 12))[kinds] + 0.3 * generator.normal(size=(len(obs), 12))
    views = {}
    for name, width in {"rna": 40, "protein": 14}.items():
        values = states @ generator.normal(size=(12, width)) / 12**0.5
        values += np.array([0.4, 0.6, 0.5])[donors, None] * generator.normal(size=values.shape)
        values += generator.normal(size=(3, width))[donors] + 0.15 * generator.normal(size=(3, 7, width))[donors, kinds]
        views[name] = pd.DataFrame(values, obs.index).add_prefix(name)
    return views, obs


def part(cells, rows, batch=True):
    views, obs = cells
    chosen = {name: view.loc[rows] for name, view in views.items()}
    return chosen | ({"rna": chosen["rna"].assign(donor=obs.donor)} if batch else {})


def of(cells, *donors, batch=True):
    return part(cells, cells[1].donor.isin(donors), batch)


@pytest.fixture(scope="module")
def model(cells):
    return MFETCH(12, batch="donor").fit(of(cells, "a", "b"))


def neighbourhoods(embedding, obs):
    """Return the mixing of the batches, and for each type the share of its cells' neighbours that have that type."""
    obs = obs.loc[embedding.index]
    found = NearestNeighbors(n_neighbors=15).fit(embedding).kneighbors()[1]
    donors, kinds = obs.donor.to_numpy(), obs.type.to_numpy()
    allowed = [np.mean(donors[kinds == kind] != donor) for donor, kind in zip(donors, kinds, strict=True)]
    purity = pd.Series((kinds[found] == kinds[:, None]).mean(1)).groupby(kinds).mean()
    return (donors[found] != donors[:, None]).mean() / np.mean(allowed), purity


def test_batches_mix_and_types_of_one_batch_stay_apart(cells, model):
    plain = of(cells, "a", "b", batch=False)
    assert neighbourhoods(MFETCH(12).fit(plain).embed(plain), cells[1])[0] < 0.1
    mixing, purity = neighbourhoods(model.embed(of(cells, "a", "b")), cells[1])
    assert mixing > 0.85
    assert purity.min() > 0.95


def test_a_new_batch_maps_onto_a_saved_run_and_keeps_its_own_type(cells, model, tmp_path):
    model.save(tmp_path / "run")
    embedding = manyview.load(tmp_path / "run").embed(everything := of(cells, *SIZES))
    np.testing.assert_array_equal(embedding, model.embed(everything))
    mixing, purity = neighbourhoods(embedding, cells[1])
    assert mixing > 0.85
    assert purity.min() > 0.95


def test_a_cell_does_not_depend_on_other_batches_nor_a_known_one_on_any_cell(cells, model):
    whole = model.embed(of(cells, *SIZES))
    one = cells[1].index[cells[1].donor == "b"][:1]
    for data in (of(cells, "new"), part(cells, one)):
        alone = model.embed(data)
        np.testing.assert_allclose(alone, whole.loc[alone.index], atol=1e-4)


def test_data_without_the_column_is_one_new_batch(cells, model):
    with pytest.warns(InputWarning, match="taken for one new batch"):
        embedding = model.transform(of(cells, "new", batch=False))
    np.testing.assert_array_equal(embedding, model.transform(of(cells, "new")))


def test_too_few_cells_of_a_new_batch_are_named(cells, model):
    with pytest.warns(InputWarning, match="'new' are left uncorrected"):
        assert np.isfinite(model.transform(part(cells, cells[1].index[cells[1].donor == "new"][:5]))).all()


@pytest.mark.parametrize("lacking", [{"rna": "b", "protein": "new"}, {"rna": "a"}])
def test_batches_that_lack_a_view_land_among_their_types(cells, lacking):
    views, obs = cells
    obs = obs[obs.type < 4]
    data = {
        name: view.assign(donor=obs.donor).loc[obs.index[obs.donor != lacking.get(name)]]
        for name, view in views.items()
    }
    embedding = manyview.fit(data, batch="donor", verbose=False).embed(data).loc[obs.index]
    is_whole = ~obs.donor.isin(lacking.values())
    probe = KNeighborsClassifier().fit(embedding[is_whole], obs.type[is_whole])
    assert probe.score(embedding[~is_whole], obs.type[~is_whole]) > 0.97
    assert neighbourhoods(embedding, obs)[0] > 0.5


def test_one_frame_with_numbered_batches_and_a_recipe_without_a_common_space(cells):
    views, obs = cells
    frame = pd.concat(views.values(), axis=1).assign(plate=pd.factorize(obs.donor)[0])
    columns = {name: list(view.columns) for name, view in views.items()}
    model = MFETCH(12, views=columns, batch="plate", recipe="cmc", epochs=0).fit(frame)
    for embedding in (model.transform(frame), model.transform_views(frame)["rna"]):
        assert neighbourhoods(pd.DataFrame(embedding, obs.index), obs)[0] > 0.75


def test_the_command_line_does_not_depend_on_how_it_cuts_the_cells(cli, cells, model, monkeypatch):
    for prefix, data in {"": of(cells, "a", "b"), "all_": of(cells, *SIZES)}.items():
        for name, view in data.items():
            view.to_csv(f"{prefix}{name}.csv", index_label="id")
    fitted = cli("fit", "rna.csv", "protein.csv", "--batch", "donor", "--set", "n_components=12", "--out", "run")
    assert "1 batch(es) in 'donor' are mapped onto 'a'" in fitted.err
    cli("embed", "run", "all_rna.csv", "all_protein.csv", "--out", "whole.npz")
    monkeypatch.setattr("manyview.runs.model.EMBEDDED_AT_ONCE", 37)
    cli("embed", "run", "all_rna.csv", "all_protein.csv", "--out", "parts.npz")
    whole, parts = (np.load(f"{name}.npz")["embeddings"] for name in ("whole", "parts"))
    np.testing.assert_allclose(parts, whole, atol=1e-4)
    assert neighbourhoods(pd.DataFrame(whole, cells[1].index), cells[1])[0] > 0.85
    cells[1].type.to_csv("types.csv", index_label="id")
    scored = cli("evaluate", "run", "all_rna.csv", "all_protein.csv", "--labels", "types.csv", "--json")
    assert json.loads(scored.out)["knn_accuracy"] > 0.95


def test_batches_from_a_file_of_metadata_are_joined_by_id(cli, cells, model):
    for name, view in of(cells, "a", "b", batch=False).items():
        view.to_csv(f"{name}.csv", index_label="id")
    cells[1].sort_index().to_csv("about.csv", index_label="id")
    data = ("rna.csv", "protein.csv", "--metadata", "about.csv")
    assert "--batch" in cli("fit", *data, "--out", "run", code=2).err
    cli("fit", *data, "--batch", "Donor", "--set", "n_components=12", "--out", "run")
    cli("embed", "run", *data, "--out", "z.npz")
    np.testing.assert_allclose(np.load("z.npz")["embeddings"], model.transform(of(cells, "a", "b")), atol=1e-3)
    assert "one new batch" not in cli("evaluate", "run", *data, "--label-column", "type").err


def test_a_mudata_has_its_batches_in_obs(cells, model):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    data = mudata.MuData({name: anndata.AnnData(view) for name, view in of(cells, "a", "b", batch=False).items()})
    data.obs["donor"] = cells[1].donor.astype("category")
    embedding = MFETCH(12, batch="donor").fit_transform(data)
    np.testing.assert_allclose(embedding, model.transform(of(cells, "a", "b")), atol=1e-3)


def test_export_names_the_batch_for_which_it_holds(cells, model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert "only for the batch 'a'" in model.export(tmp_path / "run.onnx")
    inputs = {name: view.to_numpy(np.float32) for name, view in of(cells, "a", batch=False).items()}
    output = onnxruntime.InferenceSession(tmp_path / "run.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(output, model.transform(of(cells, "a")), atol=1e-3)


@pytest.mark.parametrize(
    ("column", "batches", "message"),
    [
        ("doner", lambda obs: None, "no column 'doner'"),
        ("donor", lambda obs: obs.donor.mask(obs.index == "cell3"), "have no batch in the column 'donor': 'cell3'"),
        ("donor", lambda obs: obs.index.str[4:].astype(int) % 100, "has 100 values, and none has the 20 samples"),
    ],
)
def test_a_column_that_cannot_hold_batches_is_refused(cells, column, batches, message):
    views, obs = cells
    if (values := batches(obs)) is not None:
        views = views | {"rna": views["rna"].assign(donor=values)}
    with pytest.raises(InputError, match=message):
        MFETCH(batch=column).fit(views)


def test_identical_cells_and_a_view_that_is_constant_in_a_batch_give_finite_numbers(cells):
    views, obs = cells
    data = {name: view.copy() for name, view in views.items()}
    data["rna"].loc[obs.donor == "new"] = 1.0
    data["protein"].loc[obs.donor != "a"] = 0.0
    data["rna"]["donor"] = obs.donor
    assert np.isfinite(MFETCH(4, batch="donor").fit_transform(data)).all()
