"""Molecules and other graphs: features, augmentation, the network, and the embedding."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.nn import GINEConv
from torch_geometric.utils import from_smiles

from made import assert_same_embedding, make_molecules
from manyview import CoCoNet, InputError, InputWarning, data, load
from manyview.core.contracts import Job
from manyview.core.graphs import MessagePassing
from manyview.data.graphs.augment import augment
from manyview.data.graphs.settings import Settings
from manyview.runs.building import Setup
from manyview.runs.recipe import Recipe
from manyview.views.molecules import chemistry

ODD = ["[Na+].[Cl-]", "C", "[H][H]", "[Pt]", "F/C=C/F", "C[C@H](N)C(=O)O", "[CH3]", "*C", "FS(F)(F)(F)(F)F", "N->[Cu]"]
MOLECULES = make_molecules()


def graph_batch(smiles):
    samples = data.read("graphs", smiles, Settings(views=("graph",)))
    return samples.packed.take(torch.arange(len(smiles)), *samples.codings, torch.device("cpu"))


@pytest.fixture(scope="module")
def model():
    return CoCoNet(settings={"steps": 20}, verbose=False).fit(MOLECULES.smiles.tolist() + ODD)


def test_features_equal_ogbs():
    from ogb.utils.features import atom_to_feature_vector, bond_to_feature_vector

    molecules = [Chem.MolFromSmiles(smiles) for smiles in ODD + MOLECULES.smiles.tolist()]
    _, atoms, _, bonds, _ = chemistry.graph_features(molecules)
    assert atoms.tolist() == [atom_to_feature_vector(atom) for one in molecules for atom in one.GetAtoms()]
    assert bonds.tolist() == [bond_to_feature_vector(bond) for one in molecules for bond in one.GetBonds()]


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="PyTorch Geometric 2.8 cannot build its layers there")
def test_message_passing_equals_pytorch_geometrics():
    graphs, network = graph_batch(ODD), MessagePassing(174, 13, 16, depth=2, expansion=2).eval()
    states = network.nodes(graphs.nodes)
    for number, (edges, update) in enumerate(zip(network.edges, network.updates, strict=True)):
        convolution = GINEConv(torch.nn.Identity())
        states = update(convolution(states.relu() if number else states, graphs.ends, edges(graphs.edges)))
    torch.testing.assert_close(network(graphs)[-1], states)


@pytest.mark.parametrize(
    "names", [("nodes",), ("edges",), ("attributes",), ("subgraph",), ("subgraph", "edges", "nodes")]
)
@given(seed=st.integers(0, 2**31), share=st.floats(0, 0.95))
def test_augmentation_never_links_or_empties_graphs(names, seed, share):
    graphs = graph_batch(ODD + MOLECULES.smiles[:5].tolist())
    settings = Settings(augmentations=names, share=share, node_share=share)
    changed = augment(graphs, settings, torch.Generator().manual_seed(seed))
    assert changed.owners.unique().tolist() == list(range(len(graphs)))
    assert changed.owners[changed.ends[0]].equal(changed.owners[changed.ends[1]])
    assert sorted(changed.ends.T.tolist()) == sorted(changed.ends.flip(0).T.tolist())


def test_each_augmentation_takes_its_share():
    graphs = graph_batch(["C" * 20] * 100)
    nodes, edges, masked, part = (
        augment(graphs, Settings(augmentations=(name,)), torch.Generator().manual_seed(0))
        for name in ("nodes", "edges", "attributes", "subgraph")
    )
    assert set(nodes.owners.bincount().tolist()) == {18}
    assert (edges.ends != graphs.ends).any(0).float().mean() == pytest.approx(0.2, abs=0.03)
    assert set(masked.sum((masked.nodes.sum(1, keepdim=True) == 0).float())[:, 0].tolist()) == {4}
    assert set(part.owners.bincount().tolist()) == {16}
    assert connected_components(coo_array((np.ones(part.ends.shape[1]), part.ends.tolist()), (1600, 1600)))[0] == 100


def test_the_adversary_climbs_the_loss_that_the_encoder_descends():
    small = {"encoder.width": 16, "edge_adversary.width": 16, "edge_adversary.depth": 1}
    recipe = Recipe.resolve("graphs", "ad-gcl", settings=small)
    trainer = Setup(data.read("graphs", MOLECULES.smiles, recipe.data), Job(0, torch.device("cpu"))).trainer(recipe)
    adversary, batch = trainer.terms["edge_adversary"], trainer.source.overview()
    bias = adversary.scorer[-1].bias
    graphs = adversary.augment(batch, torch.Generator().manual_seed(0)).inputs[-1]
    assert torch.autograd.grad(graphs.weights.sum(), bias, retain_graph=True)[0] < 0  # a larger bias keeps more
    value = adversary(replace(trainer.step(0)[1], batch=replace(batch, inputs=[graphs])))
    owners = graphs.owners[graphs.ends[0]]
    dropped = [1 - graphs.weights[owners == number].mean() for number in range(len(graphs))]
    torch.testing.assert_close(value, -torch.stack(dropped).mean())


def test_two_spellings_get_one_embedding(model):
    spellings = [
        ("C[C@H](N)C(=O)O", "OC(=O)[C@@H](N)C"),
        ("c1ccccc1O", "[H]OC1=CC=CC=C1"),
        ("[Na+].[Cl-]", "[Cl-].[Na+]"),
        ("F/C=C/F", "F\\C=C\\F"),
        ("[CH3:1][C@H:7](O)N", "N[C@H](C)O"),
        ("CCO", "CCO |$;;$|"),
    ]
    for first, second in spellings:
        unmapped = Chem.MolFromSmiles(first)
        for atom in unmapped.GetAtoms():
            atom.SetAtomMapNum(0)
        assert Chem.MolToSmiles(unmapped) == Chem.CanonSmiles(second)
    assert_same_embedding(*(model.transform(list(side)) for side in zip(*spellings, strict=True)), tolerance=1e-4)
    assert not np.allclose(*model.transform(["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"]))


def test_odd_molecules_embed_alike_alone_and_together(model):
    together = model.transform(ODD)
    assert np.isfinite(together).all()
    assert_same_embedding(np.vstack([model.transform(smiles) for smiles in ODD]), together, 1e-4)


def test_every_form_in_memory_embeds_alike_and_after_saving(model, tmp_path):
    model.save(tmp_path / "run")
    smiles = MOLECULES.smiles[:8]
    forms = [
        smiles,
        smiles.to_numpy(),
        MOLECULES[:8],
        list(map(Chem.MolFromSmiles, smiles)),
        list(map(from_smiles, smiles)),
    ]
    for form in forms:
        assert data.kind_of(form) == "graphs"
        np.testing.assert_array_equal(load(tmp_path / "run").transform(form), model.transform(smiles.tolist()))
    assert list(model.embed(MOLECULES[:2]).index) == ["m000", "m001"]
    assert list(model.transform_views(smiles)) == ["graph", "fingerprint", "descriptors"]


def test_a_bad_smiles_is_refused_by_transform_and_keeps_labels_in_place(model):
    smiles = ["what", *MOLECULES.smiles]
    with pytest.raises(InputError, match="'0': not valid"):
        model.transform(smiles)
    with pytest.warns(InputWarning, match="Skipped 1 of 61"):
        scores = model.evaluate(smiles, [0.0, *MOLECULES.solubility], split="random")
    assert scores["rmse"] < 0.4 * scores["rmse_of_mean"]


def test_from_a_file_to_scores(cli):
    frame = make_molecules(150).assign(small=lambda frame: (frame.solubility > -4).astype(float))
    frame.loc[3, "smiles"], frame.loc[::7, "small"] = "C(", np.nan
    frame.to_csv("assay.csv", index=False)
    frame[["id", "smiles"]].to_csv("bare.csv", index=False)
    Path("labels.csv").write_text(frame.solubility.to_csv(index=False))
    assert "'m003' (not valid SMILES)" in cli("fit", "assay.csv", "--out", "run", "--set", "steps=5").err
    cli("fit", "bare.csv", "--out", "bare", "--set", "steps=5")
    for run in ("run", "bare"):
        cli("embed", run, "assay.csv", "--out", f"{run}.csv.parquet")
    pd.testing.assert_frame_equal(*(pd.read_parquet(f"{run}.csv.parquet") for run in ("run", "bare")))
    assert "--label-column" in cli("evaluate", "run", "assay.csv", code=2).err
    result = cli("evaluate", "run", "assay.csv", "--label-column", "solubility", "--json")
    assert result.json["rmse"] < 0.4 * result.json["rmse_of_mean"]
    assert "Scaffold split: 119 train, 15 validation, 15 test" in result.err
    assert cli("evaluate", "run", "bare.csv", "--labels", "labels.csv", "--json").json == result.json
    tasks = ["--label-column", "halogen", "--label-column", "small"]
    assert cli("evaluate", "run", "assay.csv", *tasks, "--json").json["roc_auc"] > 0.75


def rings_and_stars(features):
    graphs = []
    for number in range(40):
        size, is_ring = 5 + number % 7, number % 2
        sources = torch.arange(size) if is_ring else torch.zeros(size - 1, dtype=torch.long)
        ends = torch.stack([sources, torch.arange(1, len(sources) + 1) % size])
        ends = torch.cat([ends, ends.flip(0)], dim=1)
        graphs.append(Data(edge_index=ends, num_nodes=size, y=torch.tensor([is_ring]), **features(size, ends.shape[1])))
    return graphs


@pytest.mark.parametrize(
    "features",
    [
        lambda nodes, edges: {},
        lambda nodes, edges: {"x": torch.ones(nodes, 3), "edge_attr": torch.full((edges,), 2.5)},
        lambda nodes, edges: {"x": torch.arange(nodes) % 2, "edge_attr": torch.ones(edges, 2, dtype=torch.long)},
    ],
)
def test_any_pytorch_geometric_dataset(features, tmp_path):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = InMemoryDataset.collate(rings_and_stars(features))
    CoCoNet(settings={"steps": 10}, verbose=False).fit(dataset).save(tmp_path / "run")
    model = load(tmp_path / "run")
    assert model.view_names_ == ["graph", "augmented", "augmented'"]
    assert model.evaluate(dataset)["linear_accuracy"] > 0.9
    assert_same_embedding(model.transform(dataset[3]), model.transform(dataset)[3:4])
    with pytest.raises(InputError, match="features of their own"):
        model.transform(["CCO"])
