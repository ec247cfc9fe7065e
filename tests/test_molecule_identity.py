"""Which molecules are the same: stereochemistry, salts, and the version of RDKit that describes them."""

import json
import zlib

import numpy as np
import pandas as pd
import pytest
import rdkit
import torch
from rdkit import Chem
from torch_geometric.data import Data

from keep_runs import KEPT
from made import assert_same_embedding, make_molecules
from manyview import CoCoNet, InputError, InputWarning, data, load
from manyview.data.graphs.settings import Settings
from manyview.views.molecules import chemistry, descriptors

STEREOISOMERS = [
    "C[C@H](N)C(=O)O |&1:1|",
    "C[C@H](N)C(=O)O",
    "C[C@@H](N)C(=O)O",
    "C[C@H](O)[C@H](N)CC |&1:1,3|",
    "C[C@H](O)[C@@H](N)CC |&1:1,3|",
    "C[C@H](O)[C@H](N)CC",
    "C[C@@H](O)[C@@H](N)CC",
    "CC(O)C(N)CC",
    "Oc1ccc2ccccc2c1-c1c(O)ccc2ccccc12 |wU:10.11|",
    "Oc1ccc2ccccc2c1-c1c(O)ccc2ccccc12 |wU:10.10|",
]
NAMED = pd.DataFrame({"smiles": STEREOISOMERS, "name": [f"isomer {n}" for n in range(10)]})
PAMOATE = "[O-]C(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O"


def read(source):
    return data.read("graphs", source, Settings(views=("graph",)))


def identities(samples):
    return [samples.identity(row) for row in range(len(samples.ids))]


@pytest.fixture(scope="module")
def model():
    return CoCoNet(settings={"steps": 3}, verbose=False).fit(make_molecules().smiles.tolist() + STEREOISOMERS)


@pytest.fixture
def run(model, tmp_path):
    model.save(tmp_path / "run")
    return tmp_path / "run"


def test_racemates_enantiomers_and_diastereomers_all_differ(model):
    embedding = model.transform(STEREOISOMERS)
    assert np.abs(embedding[:, None] - embedding).max(-1)[np.triu_indices(10, 1)].min() > 1e-3
    assert len(set(identities(read(STEREOISOMERS)))) == 10


def test_a_racemate_is_the_same_whichever_enantiomer_is_drawn(model):
    mirrored = ["C[C@@H](N)C(=O)O |&1:1|", "C[C@@H](O)[C@@H](N)CC |&2:1,3|", "C[C@@H](O)[C@H](N)CC |r|"]
    assert_same_embedding(model.transform(mirrored), model.transform([STEREOISOMERS[n] for n in (0, 3, 4)]), 1e-4)


def lines(separator, count=10):
    return "".join(f"{smiles}{separator}{name}\n" for smiles, name in NAMED.to_numpy()[:count])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.smi", lines(" ")),
        ("m.smi", lines("\t")),
        ("m.smi", lines("\t").replace(" |", "\t|")),
        ("m.smi", "SMILES Name\n" + lines(" ")),
        ("m.csv", NAMED.to_csv(index=False)),
        ("m.csv", NAMED.iloc[:, ::-1].to_csv(index=False, sep=";")),
        ("m.csv", "smiles,name\n" + lines(",")),
        ("m.csv", "smiles,name\n" + lines(",", count=1)),
        ("m.tsv", NAMED.to_csv(index=False, sep="\t")),
        (
            "m.sdf",
            "".join(f"{name}{Chem.MolToV3KMolBlock(Chem.MolFromSmiles(text))}$$$$\n" for text, name in NAMED.values),
        ),
    ],
    ids=lambda value: value[:5],
)
def test_stereochemistry_survives_every_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    samples, count = read(tmp_path / name), text.count("isomer")
    assert samples.ids == NAMED.name.tolist()[:count]
    assert identities(samples) == identities(read(STEREOISOMERS))[:count]


def test_stereochemistry_survives_a_bare_list_and_rdkits_molecules(tmp_path):
    (tmp_path / "m.txt").write_text("\n".join(STEREOISOMERS))
    for source in (tmp_path / "m.txt", list(map(Chem.MolFromSmiles, STEREOISOMERS))):
        assert identities(read(source)) == identities(read(STEREOISOMERS))


@pytest.mark.parametrize(
    "forms",
    [
        ["CN1CCCN=C1C=Cc1cccs1", f"C[NH+]1CCCN=C1C=Cc1cccs1.{PAMOATE}", "Cl.s1cccc1C=CC1=NCCCN1C.O"],
        ["NC1CC1", "C1CC1N", "[NH3+]C1CC1", "Cc1ccc(S(=O)(=O)O)cc1.NC1CC1", "NC1CC1.NC1CC1.OS(=O)(=O)c1ccccc1"],
        ["O=C(O)c1ccco1", "[O-]C(=O)c1ccco1.[Na+]", "OC(=O)c1ccco1.C1CCCCC1NC1CCCCC1", "OC(=O)c1ccco1.Cc1ccccc1"],
        ["C[N+](C)(C)CC(=O)O", "C[N+](C)(C)CC(=O)[O-]", "C[N+](C)(C)CC(=O)O.[Cl-]"],
        ["O=C(O)c1ccccc1", "[Na+].[O-]C(=O)c1ccccc1"],
        ["[Cl-].[Na+]", "[Na+].[Cl-]", "[Na+].[Cl-].O"],
        ["c1cc[cH-]c1", "[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1"],
    ],
)
def test_salts_solvates_and_charge_forms_are_their_parent(forms):
    samples = read(forms)
    assert set(identities(samples)) == {forms[0].encode()}
    assert len(set(samples.scaffolds())) == 1
    assert identities(samples.take(np.array([1]))) == [forms[0].encode()]


def test_a_format_1_run_knows_its_molecules_as_they_were_written():
    with pytest.warns(InputWarning, match="does not record its version of RDKit"):
        earlier = load(KEPT / "format-1/runs/graphs").model_
    assert earlier.read(["OCC", "NCC.Cl"]).marks([0, 1]) == [zlib.crc32(b"OCC"), zlib.crc32(b"NCC.Cl")]


def test_graphs_without_smiles_are_known_by_their_content():
    def graph(value, end):
        return Data(x=torch.tensor([[0.5], [1.5], [value]]), edge_index=torch.tensor([[0], [end]]))

    found = identities(read([graph(2, 1), graph(3, 1), graph(2, 2), graph(2, 1)]))
    assert (len(set(found)), found[0]) == (3, found[3])
    assert identities(read([graph(2, 2)])) == [found[2]]


def test_a_run_is_refused_by_an_rdkit_with_another_descriptor(run, monkeypatch):
    acceptors, pyrrole = descriptors.FUNCTIONS["NumHAcceptors"], Chem.MolFromSmarts("[nH0X3]")
    monkeypatch.setitem(descriptors.FUNCTIONS, "NumHAcceptors", lambda m: acceptors(m) + m.HasSubstructMatch(pyrrole))
    with pytest.raises(InputError, match=f"'NumHAcceptors' differently.*pip install rdkit=={rdkit.__version__}"):
        load(run)


def test_a_run_is_refused_by_an_rdkit_with_other_fingerprints_or_atoms(run, monkeypatch):
    generator = chemistry.rdFingerprintGenerator.GetMorganGenerator
    monkeypatch.setattr(
        chemistry.rdFingerprintGenerator,
        "GetMorganGenerator",
        lambda *sizes, **given: generator(*sizes, **given | {"includeChirality": True}),
    )
    monkeypatch.setattr(chemistry, "ATOM_FEATURES", (*chemistry.ATOM_FEATURES[:-1], (lambda atom: 0, (0, 1))))
    with pytest.raises(InputError, match="'fingerprint', 'atom features' differently"):
        load(run)


def test_another_rdkit_that_agrees_is_accepted_and_named(model, run, monkeypatch):
    assert json.loads((run / "run.json").read_text())["views"]["probes"]["rdkit"] == rdkit.__version__
    monkeypatch.setattr(rdkit, "__version__", "2099.03.1")
    with pytest.warns(InputWarning, match=r"2099\.03\.1 agrees"):
        np.testing.assert_array_equal(load(run).transform(["CCO"]), model.transform(["CCO"]))


def test_a_fine_tuned_run_needs_none_of_the_columns_that_it_was_tuned_with(cli, run):
    frame = make_molecules()
    frame.rename(columns={"id": "key", "smiles": "structure"}).to_csv("assay.csv", index=False)
    frame[["smiles", "solubility"]].to_csv("new.csv", index=False)
    columns = ["--label-column", "halogen", "--id-column", "key", "--smiles-column", "structure"]
    cli("finetune", run, "assay.csv", "--out", "tuned", "--set", "steps=2", *columns)
    cli("predict", "tuned", "new.csv", "--out", "classes.csv")
    cli("embed", "tuned", "new.csv", "--out", "z.csv")
    assert len(pd.read_csv("classes.csv")) == len(pd.read_csv("z.csv")) == len(frame)
    assert "Unknown label column 'halogen'" in cli("evaluate", "tuned", "new.csv", code=2).err
