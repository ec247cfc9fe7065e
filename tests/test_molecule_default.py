"""The default for molecules, which trains nothing, under each verb."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_smiles

import manyview
from made import assert_same_embedding, make_molecules
from manyview import InputError, InputWarning, load
from manyview.fusion import kernel

MOLECULES = make_molecules(60)
SMILES = MOLECULES.smiles.tolist()
SMALL = {"encoder.width": 8, "n_components": 16}


def method_of(model):
    return model.fitted_model().recipe.method


def test_the_default_trains_nothing_and_needs_no_more_time(cli, molecules):
    assert "0 steps" in cli("fit", molecules, "--out", "run").out
    model = manyview.fit(molecules, minutes=5, verbose=False)
    assert (method_of(model), model.n_iter_) == ("kernel", 0)
    np.testing.assert_array_equal(model.transform(SMILES), load("run").transform(SMILES))
    assert not np.allclose(*model.transform(["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"]), atol=1e-3)
    scores = cli("evaluate", "run", molecules, "--json").json
    assert scores["rmse"] < 0.4 * scores["rmse_of_mean"]
    assert list(model.analyse(molecules).scores.index) == ["this run", "PCA"]


@pytest.mark.parametrize(
    "form",
    [SMILES, MOLECULES, MOLECULES.smiles[5:], [from_smiles(text) for text in SMILES[:9]]],
    ids=["list", "frame", "series", "graphs"],
)
def test_every_form_of_molecules_gets_it(form):
    assert method_of(manyview.fit(form, epochs=0, settings=SMALL, verbose=False)) == "kernel"


@pytest.mark.parametrize("form", [list, Batch.from_data_list])
def test_other_graphs_keep_coconet(form):
    graphs = [Data(edge_index=torch.tensor([[0, n], [n, 0]]), num_nodes=n + 1) for n in range(1, 9)]
    assert method_of(manyview.fit(form(graphs), epochs=0, settings=SMALL, verbose=False)) == "coconet"


def test_a_length_asks_for_coconet():
    settings = SMALL | {"steps": 2, "batch_size": 8}
    with pytest.warns(InputWarning, match="--method coconet"):
        model = manyview.fit(SMILES, settings=settings, verbose=False)
    named = manyview.CoCoNet(settings=settings, verbose=False).fit(SMILES)
    np.testing.assert_array_equal(model.transform(SMILES), named.transform(SMILES))


@pytest.mark.parametrize(
    "options",
    [
        {"settings": {"batch_size": 8}},
        {"settings": {"cross_view.weight": 1}},
        {"settings": {"augmentations": ["edges"]}},
        {"method": "kernel", "epochs": 2},
    ],
)
def test_a_setting_of_training_names_coconet(options):
    with pytest.raises(InputError, match="--method coconet"):
        manyview.fit(SMILES, **options)


def test_compare_spends_its_length_on_the_methods_that_train(molecules):
    assert manyview.compare(molecules, settings=SMALL, minutes=5, verbose=False).method.tolist() == ["kernel", "PCA"]
    both = manyview.compare(molecules, methods=["kernel", "coconet"], settings=SMALL | {"steps": 2}, verbose=False)
    assert both.method.tolist() == ["kernel", "coconet", "untrained", "PCA"]
    assert both.steps[:2].tolist() == [0, 2]


def test_finetuning_trains_its_gin(cli):
    MOLECULES[["id", "smiles", "halogen"]].to_csv("assay.csv", index=False)
    start = manyview.fit("assay.csv", settings=SMALL, out="run", verbose=False)
    cli("finetune", "run", "assay.csv", "--out", "tuned", "--set", "steps=30")
    tuned = load("tuned")
    assert np.mean(tuned.predict(SMILES).label.astype(float).to_numpy() == MOLECULES.halogen) > 0.9
    assert not np.allclose(*(model.transform_views(SMILES)["graph"] for model in (start, tuned)))


@pytest.mark.parametrize("exact_samples", [0, 100])
def test_the_embedding_has_the_inner_products_of_its_kernel(monkeypatch, exact_samples):
    monkeypatch.setattr(kernel, "EXACT_SAMPLES", exact_samples)
    views = np.random.default_rng(0).normal(size=(2, 30, 5)).astype(np.float32)[:, [*range(30), 0]]  # with a repeat
    z = kernel.KernelFusion.fit([views[0]], [views[1]], [2.0], 64, 0)([views[0]], [views[1]])
    dense, linear = ((view - view.mean(0)) / view.var(0).sum() ** 0.5 for view in views)
    gaussian = np.exp(-np.square(dense[:, None] - dense).sum(2) / 2)
    centring = np.eye(31) - 1 / 31
    expected = centring @ (dense @ dense.T + 2 * linear @ linear.T + 4 * gaussian) @ centring
    assert z.shape == (31, 31)
    assert_same_embedding(z[:1], z[-1:], 1e-4)
    np.testing.assert_allclose(z @ z.T, expected, atol=0.25)  # the random frequencies' error
