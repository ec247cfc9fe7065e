"""Long tables, other libraries' frames, Windows text and incomplete cohorts give the values of the plain files."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from made import assert_same_embedding, make_molecules, make_views
from manyview import MFETCH, PCA, InputError, InputWarning, data
from manyview.data.graphs.settings import Settings as GraphSettings
from manyview.data.tables.settings import Settings
from manyview.io import opening
from manyview.io.tables import delimited, limits
from manyview.io.tables.label_files import labels_from_file
from manyview.io.tables.table import as_pandas, dense_frame

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")
VIEWS, LABELS = make_views(30, (20, 4))
RNA, DRUGS = VIEWS.values()
LONG = pd.concat(
    view.rename_axis("sample").reset_index().melt("sample", var_name="feature").assign(view=name)
    for name, view in VIEWS.items()
).reset_index(drop=True)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DRUGS.to_csv("drugs.csv")


def read(source, schema=None, **settings):
    return data.read("tables", source, Settings(**settings), schema)


def beside_drugs(text, name="rna.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read([name, "drugs.csv"])


def assert_holds(samples, **views):
    for name, expected in views.items():
        table = samples.tables[name]
        found = dense_frame(table.values).reindex(samples.rows[name]).set_axis(samples.ids)
        assert sorted(table.columns) == sorted(expected.columns)
        np.testing.assert_allclose(
            found.set_axis(table.columns, axis=1).loc[expected.index, expected.columns], expected
        )


@pytest.mark.parametrize("form", ["csv", "semicolons", "parquet", "xlsx", "frame", "polars", "files", "frames"])
def test_a_long_table_is_pivoted(form):
    long = LONG.sample(frac=1, random_state=0)
    parts = {name: part.drop(columns="view") for name, part in long.groupby("view")}
    for name, part in parts.items():
        part.set_axis(["Patient ID", "analyte", "mg/L"], axis=1).to_csv(f"{name}.csv", index=False)
    source = {
        "csv": lambda: long.to_csv("long.csv") or "long.csv",
        "semicolons": lambda: long.to_csv("long.csv", sep=";", decimal=",", index=False) or "long.csv",
        "parquet": lambda: long.astype({"feature": "category"}).to_parquet("long.parquet") or "long.parquet",
        "xlsx": lambda: long.to_excel("long.xlsx", index=False) or "long.xlsx",
        "frame": lambda: long,
        "polars": lambda: pytest.importorskip("polars").from_pandas(long),
        "files": lambda: ["rna.csv", "drugs.csv"],
        "frames": lambda: parts,
    }[form]()
    assert_holds(read(source), **VIEWS)


def test_a_long_table_with_labels_missing_values_and_new_samples():
    long = LONG.assign(group=LABELS[LONG["sample"]].to_numpy()).drop(0).rename(columns={"sample": "tube"})
    long.query("tube != 's001' or view == 'rna'").to_csv("long.csv", index=False)
    samples = read("long.csv", id_column="tube", label_column="group")
    rna, drugs = RNA.copy(), DRUGS.copy()
    rna.iloc[0, 0] = drugs.iloc[1] = np.nan
    assert_holds(samples, rna=rna, drugs=drugs)
    assert list(samples.labels) == list(LABELS[samples.ids])
    model = PCA(2).fit(LONG)
    assert_same_embedding(model.transform(LONG.query("sample == 's004'")), model.transform(VIEWS)[4:5])
    assert_same_embedding(model.transform(LONG.query("view == 'drugs'")), model.transform({"drugs": DRUGS}))


@pytest.mark.parametrize(
    ("long", "message"),
    [
        (pd.concat([LONG, LONG[:1]]), "sample 's000' has more than one row for the feature 'rna0'"),
        (LONG.replace({"feature": {"rna1": ""}}), "data row 31 names no feature"),
        (LONG.assign(view=["rna.", *LONG.view[1:]]), r"one row has the view 'rna\.', and others have 'rna'"),
        (LONG.assign(value=["low", *LONG.value[1:]]), "data row 1: 'low' is not a number"),
        (LONG.assign(value=LONG.value.round()).query("value > 0"), "could be zeros or missing values"),
    ],
)
def test_a_long_table_that_is_unclear(long, message):
    long.to_csv("long.csv", index=False)
    with pytest.raises(InputError, match=message):
        read("long.csv")


def test_a_wide_table_with_the_headings_of_a_long_one():
    rna = RNA.iloc[:, :2].set_axis(["protein", "count"], axis=1)
    assert_holds(beside_drugs(rna.to_csv()), rna=rna)
    with pytest.raises(InputError, match="duplicate ids"):
        beside_drugs(pd.concat([rna, rna]).to_csv())


@pytest.mark.parametrize("form", ["frame", "file", "turned file", "dense", "sparse"])
def test_a_few_absent_features_are_missing_values(form):
    model, fewer = MFETCH(3, epochs=0).fit(VIEWS), RNA.drop(columns=["rna0", "rna7"]).iloc[:, ::-1]
    given = fewer
    if "file" in form:
        (fewer.T if "turned" in form else fewer).to_csv(given := "new.csv")
    elif form != "frame":
        given = pytest.importorskip("anndata").AnnData(fewer)
        given.X = sparse.csr_matrix(given.X) if form == "sparse" else given.X
    with pytest.warns(InputWarning, match="lacks 2 of the columns.*'rna0', 'rna7'"):
        found = model.transform({"rna": given})
    assert_same_embedding(found, model.transform({"rna": fewer.reindex(columns=RNA.columns)}))
    with pytest.raises(InputError, match="lacks 3 of the columns"):
        model.transform({"rna": fewer.iloc[:, 1:]})


def test_features_that_r_has_renamed_are_not_missing():
    rna = RNA.rename(columns={"rna0": "HLA-A"})
    schema = read({"rna": rna, "drugs": DRUGS}).schema
    np.testing.assert_allclose(read({"rna": rna.rename(columns={"HLA-A": "HLA.A"})}, schema).tables["rna"].values, RNA)


def test_polars_frames_as_views_as_a_matrix_and_as_labels():
    pl = pytest.importorskip("polars")
    rna, drugs, labels = (pl.from_pandas(frame.reset_index()) for frame in (RNA, DRUGS[::-1], LABELS[::-1]))
    model = MFETCH(3, epochs=0).fit({"rna": rna, "drugs": drugs})
    expected = MFETCH(3, epochs=0).fit_transform(VIEWS)
    assert_same_embedding(model.transform([rna.select(rna.columns[::-1]), drugs]), expected)
    assert model.evaluate(VIEWS, labels) == model.evaluate(VIEWS, LABELS)
    matrix = pl.from_pandas(RNA.join(DRUGS).reset_index())
    model = MFETCH(3, epochs=0, views={"rna": list(RNA), "drugs": list(DRUGS)}).fit(matrix)
    assert_same_embedding(model.transform(matrix.select(matrix.columns[::-1])), expected)
    assert model.evaluate(matrix, labels["label"].reverse()) == model.evaluate(matrix, LABELS.to_numpy())
    assert all(as_pandas(other) is other for other in (RNA, VIEWS, LABELS, expected, rna.lazy(), None, "rna.csv"))


def test_a_polars_frame_of_molecules():
    frame = make_molecules(6)[["id", "smiles"]]
    given = pytest.importorskip("polars").from_pandas(frame)
    assert data.read(data.kind_of(given), given, GraphSettings()).ids == list(frame.id)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("packed", [False, True])
def test_encodings_of_tables_labels_and_molecules(monkeypatch, encoding, packed):
    def saved(frame, name):
        content = ("\ufeff" * encoding.endswith("be") + frame.to_csv(sep="\t")).encode(encoding)
        (path := Path(name + ".gz" * packed)).write_bytes(gzip.compress(content) if packed else content)
        return path

    monkeypatch.setattr(opening, "BLOCK_BYTES", 16)
    rna, labels = RNA.rename(columns={"rna19": "µg/°C"}), LABELS.replace({"c": "Müller\N{EN DASH}Weiß"})
    assert_holds(read([saved(rna, "rna.txt"), "drugs.csv"]), rna=rna)
    assert list(labels_from_file(saved(labels, "labels.txt"), RNA.index, None)) == list(labels)
    path = saved(pd.Series(["CCO", "c1ccccc1"], pd.Index(["éthanol", "benzène"], name="name"), name="smiles"), "m.txt")
    assert data.read(data.kind_of(path), path, GraphSettings()).ids == ["éthanol", "benzène"]


@pytest.mark.parametrize(
    "text", ["°", "Ã©,¿½", "\x01±±±§¶", "細胞", "Ωβ", "\U0001f9ec", "# coding: cp1252\né", "C(=O)[O-]#%"]
)
def test_valid_utf_8_is_never_taken_for_another_encoding(text):
    Path("a.csv").write_bytes(text.encode() * 2)
    with opening.open_text(Path("a.csv")) as (file, _):
        assert file.read() == text * 2


@pytest.mark.parametrize("number", ["2,052", "2,052.5", "1,234,567", "12,34,567", "1.234.567", "2 052", "2'052.5"])
@pytest.mark.parametrize("has_ids", [False, True])
def test_a_thousands_separator_is_named(number, has_ids):
    rna = RNA.assign(rna0=[number.replace("2", str(n % 9 + 1), 1).replace("5", str(n // 9), 1) for n in range(30)])
    with pytest.raises(InputError, match=r"rna\.csv: column 'rna0'.*thousands separator"):
        beside_drugs(rna.to_csv(index=has_ids))


@pytest.mark.parametrize("corner", ["", "Units", "[-]", None])
def test_a_row_of_units_is_left_out(corner):
    header, body = RNA.to_csv(index=corner is not None).split("\n", 1)
    units = ",".join([corner] * (corner is not None) + ["mg/dL", "", "%", "10^9/L"] * 5)
    with pytest.warns(InputWarning, match="taken as units"):
        samples = beside_drugs(f"{header}\n{units}\n{body}")
    assert_holds(samples, rna=RNA)


def test_a_first_sample_of_words_is_not_taken_for_units():
    rna = RNA.astype(object)
    rna.iloc[0] = "n.d."
    with pytest.raises(InputError, match=r"sample 's000': 'n\.d\.' is not a number"):
        beside_drugs(rna.to_csv())


def test_a_row_of_units_above_molecules():
    Path("m.csv").write_text("id,smiles,IC50\n,,nM\na,CCO,1.5\nb,CCN,20\n")
    samples = data.read("graphs", "m.csv", GraphSettings())
    assert (samples.ids, samples.skipped) == (["a", "b"], {})


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_is_named(cli, photos, form):
    assert "Unpack it" in cli("fit", shutil.make_archive("photos", form, photos), "--out", "run", code=2).err


@pytest.mark.parametrize("separator", ",;\t| ")
def test_a_line_past_the_limit_is_refused_before_it_is_parsed(monkeypatch, separator):
    for module in (limits, delimited):
        monkeypatch.setattr(module, "MOST_COLUMNS", 100)
    monkeypatch.setattr(delimited.layouts, "detect", None)
    with pytest.raises(InputError, match="more than 100 columns"):
        beside_drugs("A title\n\n" + (separator.join("1" * 101) + "\n") * 2)


def test_an_embedding_is_a_view(cli):
    RNA[::-1].to_csv("rna.csv")
    cli("fit", "rna.csv", "drugs.csv", "--epochs", 0, "--out", "run")
    cli("embed", "run", "rna.csv", "--out", "z.npz")
    with np.load("z.npz") as saved:
        assert_holds(read(["drugs.csv", "z.npz"]), z=pd.DataFrame(saved["embeddings"], saved["ids"]).add_prefix("z"))
    cli("fit", "drugs.csv", "z.npz", "--epochs", 0, "--out", "second")
    np.savez("other.npz", RNA)
    assert (
        "lacks the arrays 'ids' and 'embeddings'" in cli("embed", "second", "other.npz", "--out", "y.npz", code=2).err
    )
