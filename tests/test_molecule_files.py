"""Molecules in files as people save them."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem

from made import make_molecules
from manyview import InputError, InputWarning, data
from manyview.data.graphs.settings import Settings
from manyview.runs.labels import attach_labels, with_labels

SMILES = ["CCO", "c1ccccc1O", "[Na+].[Cl-]", "C", "C#N", "C[C@H](N)C(=O)O", "CCO"]
NAMES = ["ethanol", "phenol", "table salt", "methane", "prussic acid", "alanine", "1,2-x"]
VALUES = ["1.5", "-0.25", "2.75", "0.5", "3.5", "4.25", "1.25"]
FRAME = pd.DataFrame({"name": NAMES, "smiles": SMILES, "logS": VALUES})
CSV = FRAME.to_csv(index=False)


def read(path, **settings):
    assert data.kind_of(path, settings) == "graphs"
    return data.read("graphs", path, Settings(views=("graph",), **settings))


def written(tmp_path, text, name="m.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


FORMS = {
    "clean": CSV,
    "upper case": CSV.replace("smiles", "SMILES"),
    "a longer heading": CSV.replace("smiles", "Canonical_Smiles"),
    "found by content": CSV.replace("smiles", "structure"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "blank lines": CSV.replace("\n", "\n\n"),
    "empty rows": CSV.replace("methane", ",,\nmethane") + ",,\n,,\n",
    "a title": "Assay 7 SMILES\nExported on Monday\n\n" + CSV,
    "a padded title": "SMILES of assay 7,,\n,,\n" + CSV,
    "a title and no such heading": "Assay 7,,\n" + CSV.replace("smiles", "structure"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": FRAME.assign(logS=FRAME.logS.astype(float)).to_csv(
        index=False, sep=";", decimal=","
    ),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "spaces around": CSV.replace(",CCO,", ", CCO ,"),
    "trailing commas": CSV.replace("\n", ",\n"),
    "row numbers": FRAME.to_csv(),
    "smiles first": FRAME[["smiles", "logS", "name"]].to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(tmp_path, form):
    samples = read(written(tmp_path, FORMS[form]))
    assert (samples.ids, samples.smiles, list(samples.labels)) == (NAMES, SMILES, VALUES)


@pytest.mark.parametrize("ending", ["csv", "txt", "smi"])
@pytest.mark.parametrize("top", ["", "smiles\n", "Structure\n", "My library\n\nSMILES\n"])
def test_a_single_column_loses_and_gains_no_row(tmp_path, top, ending):
    samples = read(written(tmp_path, top + "\n".join(SMILES), f"m.{ending}"))
    assert (samples.ids, samples.smiles) == (list(range(7)), SMILES)


def test_a_table_without_a_header_keeps_its_first_row(tmp_path):
    samples = read(written(tmp_path, FRAME[["smiles", "logS"]].to_csv(index=False, header=False)))
    assert (samples.smiles, list(samples.labels)) == (SMILES, VALUES)


@pytest.mark.parametrize("gap", [" ", "\t", "   "])
@pytest.mark.parametrize("top", ["", "# my library\n", "SMILES{}Name\n"])
def test_smi_files(tmp_path, top, gap):
    text = top.format(gap) + "".join(f"{smiles}{gap}{name}\n" for smiles, name in zip(SMILES, NAMES, strict=True))
    samples = read(written(tmp_path, text, "m.SMI"))
    assert (samples.ids, samples.smiles) == (NAMES, SMILES)


def test_compressed_excel_and_parquet(tmp_path):
    FRAME.to_excel(tmp_path / "m.xlsx", index=False, startrow=2, startcol=1)
    FRAME.to_parquet(tmp_path / "m.parquet")
    for path in (
        tmp_path / "m.xlsx",
        tmp_path / "m.parquet",
        written(tmp_path, gzip.compress(CSV.encode()), "m.csv.gz"),
    ):
        samples = read(path)
        assert (samples.ids, samples.smiles, list(samples.labels)) == (NAMES, SMILES, VALUES)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_sdf_with_hydrogens_and_a_damaged_record(tmp_path, ending):
    blocks = [Chem.MolToMolBlock(Chem.AddHs(Chem.MolFromSmiles(smiles))) for smiles in SMILES]
    blocks[1] = blocks[1][:90] + "\n"
    text = "".join(
        f"{n}{block}> <logS>\n{value}\n\n$$$$\n" for n, block, value in zip(NAMES, blocks, VALUES, strict=True)
    )
    samples = read(written(tmp_path, text.replace("\n", ending), "m.sdf"))
    assert list(samples.skipped) == ["phenol"]
    assert (samples.ids, list(samples.labels)) == (NAMES[:1] + NAMES[2:], VALUES[:1] + VALUES[2:])
    assert samples.smiles == [Chem.CanonSmiles(smiles) for smiles in SMILES[:1] + SMILES[2:]]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("C(C", "not valid"),
        ("", "no structure"),
        ("n/a", "not valid"),
        ("CCOé", "not valid"),
        ("FF(F)F", "valence"),
        ("CC O", "space"),
    ],
)
def test_a_bad_row_is_named_and_shifts_no_id_or_label(tmp_path, text, cause, row, header):
    frame = FRAME[["smiles", "logS"]].copy()
    frame.loc[row, "smiles"] = text
    samples = read(written(tmp_path, frame.to_csv(index=False, header=header)))
    assert cause in samples.skipped[str(row)]
    assert dict(zip(samples.ids, samples.labels, strict=True)) == {n: v for n, v in enumerate(VALUES) if n != row}


def test_two_columns_of_molecules_are_refused_until_one_is_named(tmp_path):
    path = written(tmp_path, pd.DataFrame({"reactant": SMILES, "product": SMILES[::-1]}).to_csv(index=False))
    with pytest.raises(InputError, match=r"'reactant', 'product'.*--smiles-column"):
        read(path)
    assert read(path, smiles_column="PRODUCT").smiles == SMILES[::-1]


def test_codes_that_spell_molecules_are_not_taken_for_them(tmp_path):
    frame = pd.DataFrame({"activity": ["CI"] * 4 + ["N"] * 3, "well": [f"C{n}" for n in range(7)], "mol": SMILES})
    assert read(written(tmp_path, frame.to_csv(index=False))).smiles == SMILES


def test_a_row_with_an_unquoted_comma_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 8 has 4"):
        read(written(tmp_path, CSV.replace('"', "")))


def test_repeated_names_give_way_to_row_numbers(tmp_path):
    path = written(tmp_path, CSV.replace("phenol", "ethanol"))
    with pytest.warns(InputWarning, match="repeats"):
        assert read(path).ids == list(range(7))
    with pytest.raises(InputError, match="repeats"):
        read(path, id_column="name")


def test_labels_are_guessed_only_where_there_is_no_doubt(tmp_path):
    flags = FRAME.drop(columns="logS").assign(a=[0, 1, "", 1, 0, 0, 1], b=[1, 1, 0, 0, "NA", 1, 0])
    samples = read(written(tmp_path, flags.to_csv(index=False)))
    assert (samples.label_names, samples.labels[2].tolist()) == (["a", "b"], [None, "0"])
    samples = read(written(tmp_path, flags.assign(logS=VALUES).to_csv(index=False)))
    assert samples.labels is None
    assert "'a', 'b', 'logS'" in samples.label_doubt


def test_a_molecule_past_the_limit_is_skipped_at_once():
    samples = data.read("graphs", ["CCO", "C" * 2001, "C" * 10**6], Settings())
    assert samples.skipped == dict.fromkeys("12", "more than 2,000 atoms")


def test_a_table_of_numbers_is_still_a_table(study_files):
    assert data.kind_of(study_files[0]) == "tables"


def test_many_molecules_keep_their_order_across_processes():
    smiles = make_molecules(300).smiles.tolist()
    with warnings.catch_warnings(action="ignore"):
        samples = data.read("graphs", smiles, Settings(views=("graph",)))
    np.testing.assert_array_equal(samples.packed.node_counts, [Chem.MolFromSmiles(s).GetNumAtoms() for s in smiles])


@pytest.mark.parametrize("key", ["name", "smiles", "No"])
def test_a_label_file_is_joined_by_any_column_that_it_shares(tmp_path, key):
    frame = FRAME[:6].assign(No=list(map(str, range(1, 7))))
    repeated = frame.iloc[[0, 1, 2, 3, 4, 5, 5]]
    with warnings.catch_warnings(action="ignore"):
        samples = read(written(tmp_path, repeated.drop(columns="logS").to_csv(index=False)))
    attach_labels(samples, None, written(tmp_path, frame[[key, "logS"]][::-1].to_csv(index=False), "labels.csv"), [])
    assert list(samples.labels) == list(repeated.logS)


def test_labels_in_memory_follow_their_index_unless_it_only_counts_rows():
    frame, settings = FRAME.assign(num=range(1, 8)), Settings(views=("graph",))
    assert list(with_labels(data.read("graphs", frame, settings), frame.logS).labels) == VALUES
    assert list(with_labels(data.read("graphs", frame.smiles, settings), frame.logS[::-1]).labels) == VALUES


def test_spellings_of_one_class_are_one_class(tmp_path):
    for cells, classes in ((["0", "1", "1.0"], ["0", "1"]), (["Active", "active", "No"], ["Active", "No"])):
        frame = pd.DataFrame({"smiles": SMILES[:3], "y": cells})
        assert read(written(tmp_path, frame.to_csv(index=False))).class_names() == classes


def test_files_that_would_lose_rows_are_refused(tmp_path):
    with pytest.raises(InputError, match="quote opens in line 3"):
        read(written(tmp_path, 'id,smiles\na,CCO\n"b,CCN\nc,CCC\nd 5",CCCl\n'))
    with pytest.raises(InputError, match=r"no line of \$"):
        read(written(tmp_path, Chem.MolToMolBlock(Chem.MolFromSmiles("CCO")) * 2, "m.sdf"))


@pytest.mark.parametrize("first", ["m0,", "m0,n/a"])
def test_without_a_header_codes_are_ids_and_a_bad_first_row_is_named(tmp_path, first):
    samples = read(written(tmp_path, "\n".join([first, *(f"m{n},{s}" for n, s in enumerate(SMILES, 1))])))
    assert (list(samples.skipped), samples.ids[0]) == (["m0"], "m1")


def test_tables_from_r_and_smi_files_with_mixed_gaps(tmp_path):
    lines = ['"name" "smiles"', *(f'"{n + 1}" "{name}" "{SMILES[n]}"' for n, name in enumerate(NAMES))]
    mixed = [smiles + " \t"[n % 2] + NAMES[n] for n, smiles in enumerate(SMILES)]
    for path in (written(tmp_path, "\n".join(lines), "r.txt"), written(tmp_path, "\n".join(mixed), "m.smi")):
        samples = read(path)
        assert (samples.ids, samples.smiles) == (NAMES, SMILES)
