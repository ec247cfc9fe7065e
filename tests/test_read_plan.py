"""Each rule of reading holds for every kind of table, and what `fit` decided holds for later files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import manyview
from made import assert_same_embedding, make_views
from manyview import MFETCH, InputError, InputWarning, data
from manyview.data.graphs.settings import Settings as GraphSettings
from manyview.data.tables.settings import Settings
from manyview.evaluation.targets import are_missing_codes
from manyview.io.tables.label_files import labels_from_file

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")
VIEWS, LABELS = make_views(30, (20, 4))
RNA, DRUGS = VIEWS.values()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RNA.to_csv("rna.csv")
    DRUGS.to_csv("drugs.csv")


def read(source, schema=None, **settings):
    return data.read("tables", source, Settings(**settings), schema)


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["NA", "EU", "APAC"], ["APAC", "EU", "NA"]),
        (["NA", "EU", "EU"], ["EU", "NA"]),
        (["NA", "EU", "Other"], ["EU", "NA", "Other"]),
        (["NA", "Europe", ""], ["Europe", "NA"]),
        (["NA", "male", "female"], ["female", "male"]),
    ],
)
def test_na_is_a_level_or_a_missing_value_and_stays_so(cells, levels, is_cut):
    frame = DRUGS.assign(kind=cells * 10)
    frame.to_csv("drugs.csv")
    source, columns = (
        (["drugs.csv"], {"drugs": ("kind",), "rest": ("drugs*",)}) if is_cut else (["drugs.csv", "rna.csv"], {})
    )
    with pytest.warns(InputWarning, match="NA is taken as a " + ("level" if "NA" in levels else "missing value")):
        samples = read(source, columns=columns)
    table = samples.tables["drugs"]
    assert [name.removeprefix("kind=") for name in table.columns if "=" in name] == levels
    np.testing.assert_array_equal(table.values[0, -len(levels) :].sum(), 1 if "NA" in levels else np.nan)
    frame[:1].to_csv("drugs.csv")
    np.testing.assert_array_equal(read("drugs.csv", samples.schema).tables["drugs"].values, table.values[:1])


@pytest.mark.parametrize("code", ["-99", "-999.9", "9999", "-9999999"])
def test_labels_have_the_missing_value_codes_of_features(code):
    assert are_missing_codes(np.array(["1.5", "2.5", "99", code], object)).tolist() == [False, False, False, True]


def test_a_frame_in_mixed_units_is_fitted_as_its_file_is():
    frame = RNA.join(DRUGS * [1, 10, 1e3, 1e5])
    frame.to_csv("both.csv")
    views = {"rna": list(RNA), "drugs": list(DRUGS)}
    expected = manyview.fit("both.csv", views=views, epochs=0, verbose=False).transform("both.csv")
    assert_same_embedding(MFETCH(views=views, epochs=0, verbose=False).fit_transform(frame), expected, 1e-3)


def test_a_square_file_lies_as_the_views_file_did():
    np.save("rna.npy", RNA.T)
    schema = read(["drugs.csv", "rna.npy"]).schema
    np.save("rna.npy", RNA[:20].T)
    np.testing.assert_allclose(read("rna.npy", schema).tables["rna"].values, RNA[:20])


def test_search_takes_either_spelling_of_a_joined_id():
    views = {"rna": RNA.rename("PT-{}".format), "drugs": DRUGS.rename("PT.{}".format)}
    model = MFETCH(3, epochs=0, verbose=False).fit(views)
    pd.testing.assert_frame_equal(model.search(views, "PT.s007"), model.search(views, "PT-s007"))
    with pytest.raises(InputError, match="is no id"):
        model.search(views, "PT.s777")


@pytest.mark.parametrize("column", ["rna3", "DRUGS1"])
def test_fine_tuning_on_a_feature_says_that_it_is_one(cli, column):
    cli("fit", "rna.csv", "drugs.csv", "--epochs", 0, "--out", "run")
    result = cli("finetune", "run", "rna.csv", "drugs.csv", "--label-column", column, "--out", "tuned", code=2)
    assert f"The label {column.lower()!r} is also a feature" in result.err
    assert "lacks" not in result.err


def with_units(frame):
    header, body = frame.to_csv(index=False).split("\n", 1)
    return f"{header}\n,,nM\n{body}"


FORMS = {
    "Excel's hint": lambda frame: "sep=;\n" + frame.to_csv(index=False, sep=";"),
    "R's write.table": lambda frame: frame.to_csv(sep=" ", quoting=2, index=False),
    "a row of units": with_units,
    "a separator ends the header alone": lambda frame: frame.to_csv(index=False).replace("\n", ",\n", 1),
    "row numbers": lambda frame: frame.to_csv(),
    "empty rows": lambda frame: frame.to_csv(index=False).replace("\nm2", "\n,,\nm2") + ",,\n",
}
ASSAY = pd.DataFrame({"id": ["m1", "m2", "m3"], "smiles": ["CCO", "c1ccccc1O", "CCCl"], "dose": [1.5, 2.5, 0.25]})


@pytest.mark.parametrize("form", FORMS)
def test_molecules_columns_and_labels_are_read_from_the_same_forms(form):
    (path := Path("assay.csv")).write_text(FORMS[form](ASSAY))
    molecules = data.read("graphs", path, GraphSettings(views=("graph",)))
    cut = read(path, columns={"structure": ("smiles",), "assay": ("dose",)})
    assert molecules.ids == list(cut.ids) == list(ASSAY.id)
    for doses in (molecules.labels, cut.tables["assay"].values[:, 0], labels_from_file(path, cut.ids, "dose")):
        assert list(map(float, doses)) == list(ASSAY.dose)


def test_a_quote_that_swallows_labels_is_named():
    Path("labels.tsv").write_text('id\tlabel\na\t"big\nb\tsmall\nc\t3"\nd\tsmall\n')
    with pytest.raises(InputError, match="a quote opens in line 2"):
        labels_from_file(Path("labels.tsv"), list("abcd"), None)


def test_of_several_columns_of_ids_the_most_distinct_names_the_samples():
    frame = DRUGS.reset_index(drop=True).assign(patient_id=[f"p{n // 2 + n // 3}" for n in range(30)], sample=RNA.index)
    frame.to_csv("drugs.csv")
    assert list(read("drugs.csv", columns={"a": ("drugs0",), "b": ("drugs1",)}).ids) == list(RNA.index)
    frame.assign(patient_id=[n // 2 + n // 3 for n in range(30)]).to_csv("drugs.csv")
    with pytest.raises(InputError, match="'patient_id' looks like ids"):
        read(["rna.csv", "drugs.csv"])


def test_new_molecules_are_read_from_the_columns_that_fit_found():
    frame = pd.DataFrame({"id": list("aabc"), "name": list("wxyz"), "structure": ["CCO", "CCCN", "CCCl", "CCBr"]})
    frame.assign(solvent=["O", "CO", "O", "CO"]).to_csv("all.csv", index=False)
    frame[2:3].assign(solvent="CCCO").to_csv("new.csv", index=False)
    manyview.fit("all.csv", epochs=0, verbose=False, out="run")
    samples = manyview.load("run").model_.read("new.csv")
    assert (samples.ids, samples.smiles) == (["y"], ["CCCl"])
