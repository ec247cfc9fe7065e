"""Files as people save them give the right values, or an error that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from made import make_views
from manyview import MFETCH, InputError, data, load
from manyview.data.tables.settings import Settings
from manyview.io.tables import delimited
from manyview.io.tables.delimited import WIDEST_IN_PARTS, read_text
from manyview.io.tables.label_files import labels_from_file
from manyview.io.tables.table import dense_frame, names
from manyview.io.tables.wide import read_wide

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")
VIEWS, LABELS = make_views(15, (4, 3))
RNA, DRUGS = VIEWS["rna"].copy(), VIEWS["drugs"]
RNA.iloc[2, 1] = np.nan
CLEAN = RNA.to_csv()


def read(paths, **settings):
    samples = data.read("tables", paths, Settings(**settings))
    frames = []
    for name, table in samples.tables.items():
        frame = dense_frame(table.values).reindex(samples.rows[name]).set_axis(samples.ids)
        frames.append(frame if table.columns is None else frame.set_axis(table.columns, axis=1))
    return frames, samples.labels


@pytest.fixture
def read_texts(tmp_path):
    def read_both(rna, drugs=None, **settings):
        paths = [tmp_path / "rna.csv", tmp_path / "drugs.csv"]
        for path, text in zip(paths, (rna, drugs or DRUGS.to_csv()), strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(paths, **settings)

    return read_both


def assert_holds(frame, expected, names=True):
    np.testing.assert_allclose(frame.to_numpy(float), expected.to_numpy(float), rtol=1e-6)
    if names:
        assert (list(frame.index), list(frame.columns)) == (list(expected.index), list(expected.columns))


FORMS = {
    "clean": CLEAN,
    "tabs": RNA.to_csv(sep="\t"),
    "bars": RNA.to_csv(sep="|"),
    "spaces, as R's write.table": RNA.to_csv(sep=" ", na_rep="NA", index_label=False, quoting=2).replace('"NA"', "NA"),
    "semicolons and decimal commas": RNA.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": RNA.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": RNA.to_csv(decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "Excel's hint": "sep=;\n" + RNA.to_csv(sep=";"),
    "title": "Expression, spring 2024\n\n" + CLEAN,
    "padded title": "Expression,,,,\nExported:,2024-01-02,,,\n,,,,\n" + CLEAN,
    "title with semicolons": "Study; arm 2\n" + CLEAN,
    "comments": "# made by a pipeline\n# version 2\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\ns004", "\n\n,,,,\ns004") + ",,,,\n\n",
    "R's NA and empty corner": RNA.to_csv(na_rep="NA", index_label=""),
    "R's short header": RNA.to_csv(index_label=False),
    "spaces around cells": CLEAN.replace(",", " , "),
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "empty first column": re.sub("(?m)^(?=.)", ",", CLEAN),
    "row numbers beside the ids": RNA.reset_index().to_csv(),
    "ids last": RNA.assign(Sample_ID=RNA.index).to_csv(index=False),
    "features in rows": RNA.T.to_csv(index_label="gene"),
    "features in rows, decimal commas": RNA.T.to_csv(sep=";", decimal=","),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(read_texts, form):
    (rna, drugs), _ = read_texts(FORMS[form])
    assert_holds(rna, RNA)
    assert_holds(drugs, DRUGS)


@pytest.mark.parametrize("header", [False, True, [0, 1, 2, 3], [401, 405, 420, 450], [400.5, 402.5, 404.5, 406.5]])
@pytest.mark.parametrize("index", [False, True])
def test_no_row_is_lost_or_gained_without_names(read_texts, header, index):
    text = RNA.to_csv(header=header, index=index)
    (rna, _), _ = read_texts(text, DRUGS.to_csv(index=False))
    assert_holds(rna, RNA, names=False)


def test_an_empty_row_opposite_a_filled_one_is_a_missing_view(read_texts):
    rna, drugs = RNA.copy(), DRUGS.copy()
    rna.iloc[3], drugs.iloc[8] = np.nan, np.nan
    frames, _ = read_texts(rna.to_csv(index=False), drugs.to_csv(index=False))
    assert_holds(frames[0], rna, names=False)
    assert_holds(frames[1], drugs, names=False)


@pytest.mark.parametrize("heading", ["id", "", "animal"])
def test_ids_such_as_007_stay_text_and_join(read_texts, heading):
    rna, drugs = (frame.rename(index=lambda id_: id_[1:]) for frame in (RNA, DRUGS))
    frames, _ = read_texts(rna.to_csv(index_label=heading), drugs[::-1].to_csv(index_label=heading))
    assert_holds(frames[0], rna)
    assert_holds(frames[1], drugs)


TUBES = {"padded": [f"{7 * n:04}" for n in range(15)], "whole": [str(7 * n) for n in range(15)], "words": RNA.index}


def with_tubes(tubes):
    """The views in different orders, with their ids in a column whose name does not say so."""
    rna, drugs = (frame.assign(tube=tubes, reads=np.arange(15) + len(frame.columns) * 100) for frame in (RNA, DRUGS))
    return {"rna": rna.reset_index(drop=True), "drugs": drugs[::-1].reset_index(drop=True)}


@pytest.mark.parametrize("form", ["frames", "files", "files with row numbers"])
@pytest.mark.parametrize("tubes", TUBES)
def test_a_column_that_recurs_joins_the_views_and_the_model_remembers_it(tmp_path, form, tubes):
    def given(views):
        for name, frame in views.items():
            frame.reset_index(drop=True).to_csv(tmp_path / f"{name}.csv", index="numbers" in form)
        return views if form == "frames" else {name: tmp_path / f"{name}.csv" for name in views}

    views, ids = with_tubes(TUBES[tubes]), list(TUBES[tubes])
    assert_holds(read(given(views))[0][1].drop(columns="reads"), DRUGS.set_axis(ids))
    MFETCH(2, epochs=0).fit(given(views)).save(tmp_path / "run")
    model = load(tmp_path / "run")
    assert list(model.embed(given({"drugs": views["drugs"]})).index) == ids[::-1]
    expected = model.embed(given(views))[:3]
    few = model.embed(given({"rna": views["rna"][:3], "drugs": views["drugs"][-3:]}))
    pd.testing.assert_frame_equal(few, expected, atol=1e-4)


def test_two_columns_that_could_be_the_ids_are_named(read_texts):
    rna, drugs = with_tubes(TUBES["whole"]).values()
    with pytest.raises(InputError, match="whether the first column or 'tube' holds the ids"):
        read_texts(rna[::-1].to_csv(), drugs[::-1].to_csv())
    with pytest.raises(InputError, match="whether 'tube' or 'line' holds the ids"):
        read([rna.assign(line=range(15)), drugs.assign(line=range(15))])


def test_shared_whole_numbers_that_are_no_ids():
    ranks = RNA.fillna(0).rank().astype(int).reset_index(drop=True)
    assert_holds(read([ranks, 16 - ranks])[0][1], 16 - ranks)
    frame = with_tubes(range(15))["rna"]
    model = MFETCH(2, views={"a": ["rna0", "tube"], "b": ["rna2", "tube"]}, epochs=0).fit(frame)
    assert list(model.loadings_["b"].index) == ["rna2", "tube"]


def test_the_table_options(read_texts):
    codes = np.arange(15) * 7 + 100
    rna = RNA.assign(tube=codes, note="fine", Kind=LABELS).to_csv(index=False)
    drugs = DRUGS.assign(tube=codes)[::-1].to_csv(index=False)
    frames, labels = read_texts(rna, drugs, id_column="tube", label_column="kind", drop=("note", "drugs2"))
    assert_holds(frames[0], RNA.set_axis(codes.astype(str)))
    assert_holds(frames[1], DRUGS.set_axis(codes.astype(str)).iloc[:, :2])
    assert labels.tolist() == LABELS.tolist()


def test_where_both_ways_fit_rows_win_unless_told(read_texts):
    assert_holds(read_texts(CLEAN, (2 * RNA).to_csv())[0][0], RNA)
    assert_holds(read_texts(CLEAN, (2 * RNA).to_csv(), samples_in="columns")[0][0], RNA.T)


def test_a_label_row_of_a_turned_file(read_texts):
    frames, labels = read_texts(RNA.assign(kind=LABELS).T.to_csv(sep=";", decimal="."), label_column="kind")
    assert_holds(frames[0], RNA)
    assert labels.tolist() == LABELS.tolist()


MISTAKES = {
    r"rna.csv: column 'site', sample 's000': 'north' is not a number": RNA.assign(site="north").to_csv(),
    r"rna.csv: column 'rna2', sample 's005': '<0.1'": CLEAN.replace(str(RNA.iloc[5, 2]), "<0.1"),
    r"rna.csv: column 'class' looks like labels": RNA.assign(**{"class": np.arange(15) % 2}).to_csv(),
    r"rna.csv: column 'batch_id' looks like ids": RNA.assign(batch_id=np.arange(15) % 2).to_csv(),
    r"rna.csv: duplicate ids: 's001'": CLEAN.replace("s002", "s001"),
    r"rna.csv: sample 3 has no id": CLEAN.replace("s002", ""),
    r"has the id 'S002' and .* has 's002'": CLEAN.replace("s002", "S002"),
    r"share no ids: .*'p000'.*'s000'.*--samples-in": CLEAN.replace("s0", "p0"),
    r"rna.csv: line 6 has 4 cell": CLEAN.replace(f"{RNA.iloc[4, 1]},", ""),
    r"rna.csv: line 7 has 4 cell": CLEAN.replace(f"s005,{RNA.iloc[5, 0]},", '"Doe, J",'),
    r"rna.csv: line 6 has 6 cell": CLEAN.replace("s004,", "s004,1,"),
    r"rna.csv: ends with 'Total'": CLEAN + "Total,1,2,3,4\n",
    r"rna.csv: cannot tell whether 1,234": "id\ta\tb\n" + "".join(f"{id_}\t1,234\t17\n" for id_ in RNA.index),
    r"rna.csv: cannot tell whether 1,5 is one": "x\n1,5\n2,25\n3,5\n",
    r"rna.csv: cannot be read as text: it is not UTF-8": CLEAN.encode() + b"\x81",
    r"rna.csv: is empty": "\n",
    r"rna.csv: has a header and no rows": "id,a,b\n",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_with_its_place(read_texts, message):
    with pytest.raises(InputError, match=message):
        read_texts(MISTAKES[message])


def test_row_numbers_do_not_hide_different_lengths(read_texts):
    with pytest.raises(InputError, match="different numbers of rows"):
        read_texts(RNA.reset_index(drop=True).to_csv(), DRUGS[:12].reset_index(drop=True).to_csv())


@given(
    rows=st.integers(3, 30),
    width=st.integers(2, 9),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    title=st.booleans(),
    ids=st.booleans(),
)
def test_any_table_survives_any_dialect(tmp_path_factory, rows, width, marks, title, ids):
    folder, views = tmp_path_factory.mktemp("dialect"), make_views(rows, (width, 3), seed=rows)[0]
    for name, frame in views.items():
        text = frame.to_csv(sep=marks[0], decimal=marks[1], index=ids)
        (folder / f"{name}.txt").write_text("My results\n" * title + text)
    for frame, expected in zip(read([folder / "rna.txt", folder / "drugs.txt"])[0], views.values(), strict=True):
        assert_holds(frame, expected, names=ids)


@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,", "\t."])
def test_a_wide_file_keeps_its_ids_labels_and_gaps(read_texts, monkeypatch, separator, decimal):
    found = []
    monkeypatch.setattr(delimited, "read_wide", lambda *arguments: found.append(read_wide(*arguments)) or found[-1])
    wide = make_views(15, (WIDEST_IN_PARTS + 1, 3))[0]["rna"]
    wide = wide.mask(wide.abs() < 0.05)
    text = wide.assign(kind=LABELS).to_csv(sep=separator, decimal=decimal, na_rep="NA", quoting=2)
    frames, labels = read_texts(text.replace('\n"s004', f'\n\n{separator * 4}\n"s004'), label_column="kind")
    assert_holds(frames[0], wide)
    assert found[0] is not None
    assert labels.tolist() == LABELS.tolist()


GAPS_AND_NUMBERS = ["", " ", "NA", "#N/A", '""', "7", "007", "-1e3", " 2.5 ", '"3.25"', "inf"]
WORDS = ["TRUE", "north", '"a,b;c"', '5"', '"open', "\N{MINUS SIGN}2", "9" * 20]


@settings(max_examples=200)
@given(
    changes=st.dictionaries(st.integers(0, 12 * 10 - 1), st.sampled_from(3 * GAPS_AND_NUMBERS + WORDS), max_size=8),
    blanks=st.dictionaries(st.integers(3, 12), st.integers(0, 13), max_size=3),
    separator=st.sampled_from(",;\t"),
    at_once=st.sampled_from([1, 35, 1000]),
    ending=st.sampled_from(["", "\n", "\r\n \n"]),
)
def test_wide_files_are_read_as_others_are(tmp_path_factory, changes, blanks, separator, at_once, ending):
    cells = [changes.get(n, f"{n}.5" if n % 10 else f"s{n}") for n in range(12 * 10)]
    lines = [separator.join(row) for row in [["id", *"abcdefghi"], *np.reshape(cells, (12, 10))]]
    for place, length in blanks.items():
        lines.insert(place, separator * length)
    (path := tmp_path_factory.mktemp("wide") / "rna.csv").write_bytes(("\n".join(lines) + ending).encode())

    def outcome():
        try:
            values = read_text(path, None)[0].values
        except InputError as error:
            return str(error)
        return [names(values[column]).tolist() for column in values]

    expected = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("manyview.io.tables.delimited.WIDEST_IN_PARTS", 9)
        patch.setattr("manyview.io.tables.wide.CELLS_AT_ONCE", at_once)
        assert outcome() == expected


def test_excel_parquet_and_npy(tmp_path):
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        RNA.to_excel(book, sheet_name="rna", startrow=3, startcol=1)
        book.sheets["rna"]["B1"] = "A title"
        DRUGS.to_excel(book, sheet_name="drugs")
        book.book.create_sheet("Read me")["A1"] = "Exported in spring"
    RNA.to_excel(tmp_path / "rna.xlsx")
    RNA.to_parquet(tmp_path / "rna.parquet")
    DRUGS[::-1].reset_index().to_parquet(tmp_path / "drugs.parquet")
    np.save(tmp_path / "drugs.npy", DRUGS.to_numpy().T)
    for files in (["both.xlsx"], ["rna.parquet", "drugs.parquet"], ["rna.xlsx", "drugs.npy"]):
        (rna, drugs), _ = read([tmp_path / name for name in files])
        assert_holds(rna, RNA)
        assert_holds(drugs, DRUGS, names="drugs.npy" not in files)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_in_memory_and_on_disk(tmp_path, mudata):
    anndata = pytest.importorskip("anndata")
    drugs = anndata.AnnData(DRUGS[::-1])
    drugs.X = sparse.csr_matrix(drugs.X)
    both = mudata.MuData({"rna": anndata.AnnData(RNA), "drugs": drugs})
    both.obs["kind"] = LABELS
    both.write(tmp_path / "both.h5mu")
    for source in (both, tmp_path / "both.h5mu"):
        (rna, drugs), labels = read(source, label_column="kind")
        assert labels.tolist() == LABELS.tolist()
        assert_holds(rna, RNA)
        assert_holds(drugs, DRUGS)


def cell(*items):
    array = np.empty((len(items), 1), object)
    for number, item in enumerate(items):
        array[number, 0] = item
    return array


A, B, Y = RNA.to_numpy(), DRUGS.to_numpy(), np.arange(15)[:, None] % 3 + 1
MATLAB_LAYOUTS = {
    "cell": {"X": cell(A, B), "y": Y},
    "cell of sparse, with copies beside it": {"X": cell(A, sparse.csc_matrix(B)).T, "Y": Y.T, "rna": A, "drugs": B},
    "features in rows, labels for each view": {"data": cell(A.T, B.T), "truelabel": cell(Y, Y), "index": cell(Y, Y)},
    "variables": {"V1": A, "V2": B, "label": Y, "count": 2},
    "one-hot labels by another name": {"a": A, "b": B, "Y_onehot": np.eye(4)[Y[:, 0]]},
    "struct and one-hot labels": {"study": {"a": A, "b": B, "gt": np.eye(4)[Y[:, 0]]}},
}


@pytest.mark.parametrize("layout", MATLAB_LAYOUTS)
def test_matlab_layouts(tmp_path, layout):
    scipy.io.savemat(tmp_path / "study.mat", MATLAB_LAYOUTS[layout])
    (rna, drugs), labels = read(tmp_path / "study.mat")
    assert_holds(rna, RNA, names=False)
    assert_holds(drugs, DRUGS, names=False)
    assert labels.tolist() == ["1", "2", "3"] * 5


def test_matlab_zeros_that_a_marker_calls_missing_are_missing(tmp_path):
    marker = np.ones((15, 2))
    marker[[1, 4], 1] = 0
    scipy.io.savemat(tmp_path / "study.mat", {"V1": A, "V2": B * marker[:, 1:], "ind": marker})
    (_, drugs), _ = read(tmp_path / "study.mat")
    assert_holds(drugs, DRUGS.mask((marker[:, 1:] == 0).repeat(3, axis=1)), names=False)


def test_matlab_version_7_3(tmp_path):
    h5py = pytest.importorskip("h5py")
    path, compressed = tmp_path / "study.mat", sparse.csc_array(B)
    with h5py.File(path, "w", userblock_size=512) as file:
        first, second = file.create_dataset("#refs#/a", data=A.T), file.create_group("#refs#/b")
        second.update(data=compressed.data, ir=compressed.indices, jc=compressed.indptr)
        second.attrs["MATLAB_sparse"] = 15
        file.create_dataset("X", data=[[first.ref, second.ref]], dtype=h5py.ref_dtype)
        file["Y"] = Y.T.astype(float)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    (rna, drugs), labels = read(path)
    assert_holds(rna, RNA, names=False)
    assert_holds(drugs, DRUGS, names=False)
    assert labels.tolist() == ["1", "2", "3"] * 5


@pytest.mark.parametrize("name", ["x.mat", "x.xlsx", "x.npy", "x.parquet", "x.h5mu", "x.docx"])
def test_a_damaged_or_unknown_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("not what its name says")
    with pytest.raises(InputError, match=name):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        LABELS[::-1].to_csv(),
        LABELS.to_csv(header=False),
        LABELS.reset_index()[["label", "id"]].to_csv(index=False, header=False),
        LABELS.to_csv(index=False),
        LABELS.to_csv(index=False, header=False),
        "Groups\n\n" + LABELS.to_csv(sep=";"),
        LABELS.reset_index().assign(age=range(15))[["age", "label", "id"]].to_csv(),
    ],
)
def test_label_files(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert labels_from_file(tmp_path / "labels.csv", RNA.index, None).tolist() == LABELS.tolist()


@pytest.mark.parametrize("start", [0, 1])
def test_labels_for_numbered_rows_do_not_slip_by_one(tmp_path, start):
    LABELS.set_axis(range(start, 15 + start)).to_csv(tmp_path / "labels.csv")
    assert labels_from_file(tmp_path / "labels.csv", pd.RangeIndex(15), None).tolist() == LABELS.tolist()


def test_numeric_ids_are_found_wherever_they_recur(read_texts):
    codes = 61634 + 17 * np.arange(15)
    for rna in (RNA.assign(eid=codes), RNA.assign(id=codes * 1.0).iloc[:, [4, 0, 1, 2, 3]]):
        drugs = DRUGS.assign(**{rna.columns.difference(RNA.columns)[0]: codes})[::-1]
        frames, _ = read_texts(rna.to_csv(index=False), drugs.to_csv(index=False))
        assert_holds(frames[0], RNA.set_axis(codes.astype(str)))
        assert_holds(frames[1], DRUGS.set_axis(codes.astype(str)))


def test_numeric_ids_win_over_the_row_numbers_that_pandas_writes(read_texts):
    codes = 1001 + 7 * np.arange(15)
    views = RNA.assign(record=codes), DRUGS.assign(record=codes)[::-1]
    frames, _ = read_texts(*(view.reset_index(drop=True).to_csv() for view in views))
    assert_holds(frames[0], RNA.set_axis(codes.astype(str)))
    assert_holds(frames[1], DRUGS.set_axis(codes.astype(str)))


def test_ranks_are_features_and_not_ids(read_texts):
    ranks = [frame.fillna(0).rank().astype(int).set_axis(range(15)).add_prefix("r") for frame in (RNA, DRUGS)]
    for frames, _ in (read_texts(*(frame.to_csv(index=False) for frame in ranks)), read(ranks)):
        assert_holds(frames[0], ranks[0])
        assert_holds(frames[1], ranks[1])


def test_frames_that_lost_their_first_and_last_rows_are_joined_by_index():
    rna, drugs = RNA.reset_index(drop=True).drop(0), DRUGS.reset_index(drop=True).drop(14)
    frames, _ = read([rna, drugs])
    assert_holds(frames[1].loc[drugs.index], drugs)
    assert len(frames[0]) == 15


def test_views_of_unlike_samples_are_not_turned_because_their_columns_match(read_texts, tmp_path):
    values = np.random.default_rng(0).normal(size=(100, 12))
    first = pd.DataFrame(values, pd.Index([f"s{n}" for n in range(100)], name="id")).add_prefix("V")
    with pytest.raises(InputError, match="share no ids"):
        read_texts(first.to_csv(), first.rename(index="p{}".format).to_csv())
    assert len(read_texts(first[:70].to_csv(), first[45:].to_csv())[0][0]) == 100
    np.save(tmp_path / "a.npy", values)
    np.save(tmp_path / "b.npy", values[:99])
    with pytest.raises(InputError, match=r"different numbers of rows.*--samples-in"):
        read([tmp_path / "a.npy", tmp_path / "b.npy"])


def test_a_decimal_comma_far_down_a_compressed_file(tmp_path):
    rna = pd.DataFrame({"a": [2] * 90 + [1.5], "b": 3}).rename(index="s{}".format)
    rna.to_csv(tmp_path / "rna.csv.gz", sep=";", decimal=",", float_format="%g")
    rna.to_csv(tmp_path / "drugs.csv")
    assert_holds(read([tmp_path / "rna.csv.gz", tmp_path / "drugs.csv"], views=("rna", "drugs"))[0][0], rna)


def test_a_feature_with_a_labels_name_can_be_kept_and_none_is_a_label(read_texts):
    rna = RNA.assign(group=np.arange(15) % 2)
    frames, labels = read_texts(rna.assign(dose="None").to_csv(), keep=("group",), label_column="dose")
    assert_holds(frames[0], rna)
    assert set(labels) == {"None"}


def test_rs_header_keeps_its_place_above_a_last_column_that_starts_empty(tmp_path):
    rows = [f"s{row},{row}.5,{2 * row}.5,{'' if row < 70 else 7.5}" for row in range(80)]
    (tmp_path / "a.csv").write_text("\n".join(["first,second,third", *rows]))
    [table] = read_text(tmp_path / "a.csv", None)
    assert list(table.columns) == ["", "first", "second", "third"]
