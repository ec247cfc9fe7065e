"""Tables and labels that could be paired, matched or dropped wrongly are read right, or refused."""

import re
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from made import assert_same_embedding, make_views
from manyview import MFETCH, PCA, InputError, InputWarning, data, fit
from manyview.data.tables.settings import Settings
from manyview.io.tables.table import as_labels
from manyview.runs.labels import with_labels

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning", "ignore::FutureWarning")
VIEWS, LABELS = make_views(60, (6, 6))
RNA, DRUGS = VIEWS.values()
CODES = 10110 + 7 * np.arange(60)
SHUFFLE = np.random.default_rng(0).permutation(60)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, schema=None, **settings):
    return data.read("tables", source, Settings(**settings), schema)


def values(samples, view):
    matrix = samples.tables[view].values
    return (matrix.toarray() if sparse.issparse(matrix) else matrix)[samples.rows[view]]


@pytest.fixture(params=["frames", "files", "files with row numbers"])
def given(request):
    def as_given(rna, drugs):
        views = {"rna": rna.reset_index(drop=True), "drugs": drugs.iloc[SHUFFLE].reset_index(drop=True)}
        for name, frame in views.items():
            frame.to_csv(f"{name}.csv", index="numbers" in request.param)
        return views if request.param == "frames" else ["rna.csv", "drugs.csv"]

    return as_given


def inserted(frame, position, heading, cells):
    frame = frame.copy()
    frame.insert(position, heading, cells)
    return frame


@pytest.mark.parametrize("position", [0, 3])
def test_whole_numbers_under_different_headings_join_the_views(given, position):
    source = given(inserted(RNA, position, "tube", CODES), inserted(DRUGS, position, "ProductId", CODES))
    samples = read(source)
    assert list(samples.ids) == list(map(str, CODES))
    np.testing.assert_allclose(values(samples, "drugs"), DRUGS)
    np.testing.assert_allclose(values(read(source, samples.schema), "drugs"), DRUGS)


def test_ids_that_cannot_be_joined_are_never_paired_by_position(given):
    with pytest.raises(InputError, match=r"share no ids.*10110_v2\.jpg"):
        read(given(RNA.assign(id=[f"{code}_v2.jpg" for code in CODES]), DRUGS.assign(ProductId=CODES)))
    with pytest.raises(InputError, match="cannot tell whether column 'tube' holds ids"):
        read(given(RNA.assign(tube=range(60)), DRUGS.assign(vial=range(60))))
    with pytest.raises(InputError, match="duplicate ids"):
        read(given(RNA.assign(tube=CODES), DRUGS.assign(vial=[*CODES[:-1], CODES[0]])))


def test_an_index_of_numbers_joins_a_column_of_them():
    samples = read([RNA.set_axis(CODES), DRUGS.assign(vial=CODES).iloc[SHUFFLE].reset_index(drop=True)])
    np.testing.assert_allclose(values(samples, "view2"), DRUGS)


@pytest.mark.parametrize("rows", [10, 15, 30, 60])
@pytest.mark.parametrize("mean", [30, 100, 10_000])
def test_counts_are_not_taken_for_ids(rows, mean):
    counts = np.random.default_rng(0).poisson(mean, (2, rows, 150))
    samples = read([pd.DataFrame(counts[0]).add_prefix("a"), pd.DataFrame(counts[1]).add_prefix("b")])
    np.testing.assert_array_equal(values(samples, "view2"), counts[1])


def test_a_feature_of_a_fitted_model_never_becomes_its_ids(given):
    source = given(RNA.assign(tube=CODES), DRUGS.assign(vial=CODES))
    assert read(source, read(source, keep=("tube", "vial")).schema).tables["drugs"].shape == (60, 7)


def test_groups_of_one_matrix_keep_their_rows():
    frame = RNA.join(DRUGS).assign(index=SHUFFLE).reset_index(drop=True)
    groups = {"rna": ["index", *RNA], "drugs": list(DRUGS)}
    with pytest.raises(InputError, match="'index' looks like ids"):
        MFETCH(2, views=groups, epochs=0).fit(frame)
    found = MFETCH(2, views=groups, epochs=0, settings={"keep": ["index"]}).fit_transform(frame)
    expected = fit(frame, views=groups, epochs=0, settings={"n_components": 2}).transform(frame)
    assert_same_embedding(found, expected)


def test_ids_and_labels_amid_a_wide_table(given):
    wide = make_views(60, (300, 2))[0]["rna"]
    for heading in ("sample_id", "tube"):
        samples = read(given(inserted(wide, 150, heading, CODES), DRUGS.assign(**{heading: CODES})))
        np.testing.assert_allclose(values(samples, "rna"), wide)
        np.testing.assert_allclose(values(samples, "drugs"), DRUGS)
    with pytest.raises(InputError, match="'label' looks like labels"):
        read(given(inserted(wide, 150, "label", SHUFFLE % 3), DRUGS))
    words = [a + b for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmno"]
    counts = inserted((wide > 0).astype(int).set_axis(words, axis=1), 150, "class", SHUFFLE % 3)
    assert read(given(counts, DRUGS)).tables["rna"].shape == (60, 301)


def labelled(samples, labels):
    return with_labels(samples, labels).labels.tolist()


def test_labels_with_ids_are_joined_or_refused():
    samples = read({name: view.set_axis(CODES) for name, view in VIEWS.items()})
    shuffled = LABELS.set_axis(pd.Index(CODES, name="tube")).iloc[SHUFFLE]
    for labels in (shuffled, shuffled.rename(float), shuffled.rename(str), shuffled.reset_index()):
        assert labelled(samples, labels) == list(LABELS)
    with pytest.raises(InputError, match="no column holds the samples' ids"):
        labelled(samples, shuffled.rename("{}_v2.jpg".format))
    with pytest.raises(InputError, match="duplicate ids"):
        labelled(samples, shuffled.rename({CODES[1]: CODES[0]}))
    with pytest.warns(InputWarning, match="in the order of the rows"):
        assert labelled(read([RNA.to_numpy(), DRUGS.to_numpy()]), LABELS) == list(LABELS)


def test_row_numbers_are_not_matched_with_numeric_ids():
    LABELS.set_axis(pd.Index(range(1, 61), name="tube")).iloc[SHUFFLE].reset_index().set_axis(range(1, 61)).to_csv(
        "y.csv"
    )
    samples = read({name: view.set_axis(pd.Index(range(1, 61), name="id")) for name, view in VIEWS.items()})
    assert labelled(samples, "y.csv") == list(LABELS)
    LABELS.set_axis(pd.Index(7 * np.arange(60), name="id")).to_csv("y.csv")
    with pytest.raises(InputError, match="no column holds the samples' ids"):
        labelled(read([RNA.to_numpy(), DRUGS.to_numpy()]), "y.csv")


@pytest.mark.parametrize("name", ["label", None])
@pytest.mark.parametrize("has_ids", [False, True])
def test_a_label_file_with_pandas_default_header(name, has_ids):
    labels = LABELS.iloc[SHUFFLE].rename_axis(None) if has_ids else LABELS.reset_index(drop=True)
    labels.rename(name).to_csv("y.csv")
    assert labelled(read(VIEWS), "y.csv") == list(LABELS)
    with pytest.raises(InputError, match="no column holds the samples' ids"):
        labelled(read({view: RNA.set_axis([f"{n}.jpg" for n in SHUFFLE]) for view in VIEWS}), "y.csv")


@pytest.mark.parametrize(
    "names",
    [
        ["AaBb", "AABB", "aabb"],
        ["AABB", "aabb"],
        ["AA", "Aa", "aa"],
        ["A/A", "A/a"],
        ["AA mutant", "aa mutant"],
        ["XAY", "XaY"],
        ["ABC", "abc"],
        ["01", "1", "1.5", "-1"],
    ],
)
def test_different_names_are_different_classes(names):
    assert list(as_labels(names)) == names


@pytest.mark.parametrize(
    "spellings",
    [
        ["Tumor", "tumor", "TUMOR"],
        ["No", "no"],
        ["M\u00fcller", "Mu\u0308ller"],
        ["T cell", " T  cell", "T\u00a0cell", "t cell"],
        ["1", 1, 1.0, "1.0", "+1"],
    ],
)
def test_spellings_of_one_name_are_one_class_in_any_order(spellings):
    assert set(as_labels(spellings)) == set(as_labels(spellings[::-1])) == {spellings[0]}


def test_the_test_samples_may_spell_a_class_differently():
    model, labels = MFETCH(2, epochs=0).fit(VIEWS), LABELS.map({"a": "Tumor", "b": "Normal", "c": "Stroma"})
    train, test = ({name: view.iloc[rows] for name, view in VIEWS.items()} for rows in (slice(40), slice(40, 60)))
    expected = model.evaluate(train, labels, test=test, test_y=labels)
    assert model.evaluate(train, labels, test=test, test_y=labels.str.upper()) == expected


def saved(**arrays):
    for name, array in arrays.items():
        np.save(name, array)
    return [f"{name}.npy" for name in arrays]


def test_position_only_decides_within_a_full_set():
    rna, drugs = RNA.to_numpy(), DRUGS.to_numpy()
    model = PCA(2).fit(saved(rna_train=rna, drugs_train=drugs))
    expected = model.transform({"rna_train": rna, "drugs_train": drugs})
    assert_same_embedding(model.transform([rna, drugs]), expected)
    assert_same_embedding(model.transform(saved(rna_test=rna, drugs_test=drugs)), expected)
    assert_same_embedding(model.transform(saved(other=drugs, rna_train=rna)), expected)
    for source in (saved(new=drugs), [drugs], saved(drugs_test=drugs, rna_test=rna), saved(x=drugs, y=rna)):
        with pytest.raises(InputError, match="could be any of the model's views"):
            model.transform(source)
    with pytest.raises(InputError, match="could be any of the model's views"):
        PCA(2).fit([rna, drugs]).transform([drugs])


def test_columns_tell_the_view_by_their_names_or_number():
    model = PCA(2).fit([RNA, DRUGS])
    assert_same_embedding(model.transform([DRUGS, RNA]), model.transform([RNA, DRUGS]))
    DRUGS.T.to_csv("new.csv")
    assert_same_embedding(model.transform("new.csv"), model.transform({"view2": DRUGS}))
    RNA.join(DRUGS).to_csv("both.csv")
    with pytest.raises(InputError, match="could be any"):
        model.transform("both.csv")
    DRUGS.to_csv("view1.csv")
    with pytest.raises(InputError, match="but has the columns of 'view2'"):
        model.transform("view1.csv")
    narrow = DRUGS.to_numpy()[:, :4]
    model = PCA(2).fit([RNA.to_numpy(), narrow])
    assert_same_embedding(model.transform(saved(new=narrow)), model.transform({"view2": narrow}))


def test_samples_in_is_obeyed_for_new_files():
    schema = read(VIEWS).schema
    RNA.T.to_csv("rna.csv")
    for source in ("rna.csv", saved(rna=RNA.T)):
        np.testing.assert_allclose(values(read(source, schema), "rna"), RNA)
        with pytest.raises(InputError, match="--samples-in columns"):
            read(source, schema, samples_in="rows")


def workbook(change=lambda book: None, **sheets):
    with pd.ExcelWriter("study.xlsx", engine="openpyxl") as writer:
        for title, frame in (VIEWS | sheets).items():
            frame.to_excel(writer, sheet_name=title, na_rep="NA" if title == "gaps" else "")
        change(writer.book)
    return "study.xlsx"


def test_every_visible_sheet_of_values_is_a_view():
    few = RNA.where(np.eye(60, 6, dtype=bool))
    sheets = {"flags": RNA > 0, "gaps": few, "blanks": few, "hidden": RNA, "notes": LABELS}
    with pytest.warns(InputWarning) as notes:
        samples = read(workbook(lambda book: setattr(book["hidden"], "sheet_state", "hidden"), **sheets))
    assert list(samples.tables) == ["rna", "drugs", "flags", "gaps", "blanks"]
    np.testing.assert_array_equal(values(samples, "flags"), RNA > 0)
    np.testing.assert_array_equal(values(samples, "blanks")[:6], few[:6])
    assert all(title in " ".join(str(note.message) for note in notes) for title in ("'hidden'", "'notes'"))
    assert list(read("study.xlsx", read(VIEWS).schema).tables) == ["rna", "drugs"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda book: book["rna"].cell(5, 3, "#DIV/0!"), "cell C5: holds the error #DIV/0!"),
        (lambda book: book["rna"].cell(5, 3, "=B5*2"), "cell C5: holds a formula that was never calculated"),
        (lambda book: book["rna"].merge_cells("C5:D5"), "cell C5:D5: is one value merged"),
    ],
)
def test_a_cell_without_a_value_is_named(change, message):
    with pytest.raises(InputError, match=f"study.xlsx, sheet 'rna', {message}"):
        read(workbook(change))


@pytest.mark.parametrize(("stored", "expected"), [("><f>B5</f><v>2.5</v>", 2.5), (' t="str"><f>B5</f><v/>', np.nan)])
def test_a_formula_gives_its_stored_result_but_not_a_placeholder(stored, expected):
    def with_result(result):
        with zipfile.ZipFile(workbook(lambda book: book["rna"].cell(5, 3, "=B5"))) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile("study.xlsx", "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, re.sub("><f>B5</f>.*?</c>", f"{result}</c>", text))
        return "study.xlsx"

    np.testing.assert_equal(values(read(with_result(stored)), "rna")[3, 1], expected)
    with pytest.raises(InputError, match="never calculated"):
        read(with_result("><f>B5</f><v>0</v>"))


def test_cells_merged_down_a_column_share_their_value():
    book = openpyxl.load_workbook(workbook(rna=RNA.assign(kind=LABELS)))
    sheet = book["rna"]
    sheet.insert_rows(1)
    sheet["A1"], sheet["B3"] = "A title", "#N/A"
    for cells in ("A1:H1", "H3:H5"):
        sheet.merge_cells(cells)
    book.save("study.xlsx")
    samples = read("study.xlsx", label_column="kind")
    assert list(samples.labels[:5]) == ["a", "a", "a", "a", "b"]
    assert np.isnan(values(samples, "rna")).sum() == 1


@pytest.mark.parametrize(("name", "width"), [("missense", 2), ("emission", 2), ("MISSENSE", 2), ("mask_pixels", 6)])
def test_a_matlab_view_of_flags_is_no_marker(name, width):
    flags = (RNA > 0).to_numpy(float)[:, :width]
    scipy.io.savemat("study.mat", {"rna": RNA.to_numpy(), "drugs": DRUGS.to_numpy(), name: flags})
    np.testing.assert_array_equal(values(read("study.mat"), name), flags)


def test_no_matlab_variable_is_lost_unsaid():
    views = {name: view.to_numpy() for name, view in VIEWS.items()}
    scipy.io.savemat("study.mat", {"train": views, "test": views})
    with pytest.raises(InputError, match=r"train\.rna and test\.rna"):
        read("study.mat")
    scipy.io.savemat("study.mat", views | {"age": CODES, "stack": np.ones((60, 2, 2)), "count": 3})
    with pytest.warns(InputWarning, match=r"left out 'age', 'stack'\."):
        read("study.mat")


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_a_matlab_object_is_named_and_the_views_are_read(tmp_path, version):
    h5py = pytest.importorskip("h5py")
    reference = np.array([0xDD000000, 2, 1, 1, 1, 1], "<u4")  # all that the variable holds of a string or categorical
    if version == "7":
        scipy.io.savemat("study.mat", {name: view.to_numpy() for name, view in VIEWS.items()})
        parts = [(6, struct.pack("<II", 13, 0)), (5, struct.pack("<ii", 6, 1)), (1, b""), (6, reference.tobytes())]
        matrix = b"".join(element(*part) for part in parts)
        parts = [(6, struct.pack("<II", 17, 0)), (1, b"labels"), (1, b"MCOS"), (1, b"categorical"), (14, matrix)]
        with (tmp_path / "study.mat").open("ab") as file:
            file.write(element(14, b"".join(element(*part) for part in parts)))
    else:
        with h5py.File("study.mat", "w", userblock_size=512) as file:
            file.update({name: view.to_numpy().T for name, view in VIEWS.items()}, labels=reference[None])
            file["labels"].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
        with (tmp_path / "study.mat").open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    with pytest.warns(InputWarning, match="left out 'labels'.*cellstr"):
        samples = read("study.mat")
    np.testing.assert_array_equal(values(samples, "rna"), RNA)


def test_mudata_that_is_backed_or_lacks_a_matrix(mudata):
    anndata = pytest.importorskip("anndata")
    rna, drugs = anndata.AnnData(RNA), anndata.AnnData(DRUGS)
    rna.X = sparse.csr_matrix(rna.X)
    mudata.MuData({"rna": rna, "drugs": drugs}).write("both.h5mu")
    samples = read(mudata.read_h5mu("both.h5mu", backed=True))
    for name, view in VIEWS.items():
        np.testing.assert_allclose(values(samples, name), view, rtol=1e-6)
    layered = anndata.AnnData(obs=drugs.obs, var=drugs.var, layers={"counts": DRUGS.to_numpy()})
    mudata.MuData({"rna": rna, "drugs": layered, "airr": anndata.AnnData(obs=rna.obs)}).write("more.h5mu")
    with pytest.warns(InputWarning, match="'airr': has no matrix X"):
        samples = read("more.h5mu")
    np.testing.assert_allclose(values(samples, "drugs"), DRUGS)


def test_a_mudata_file_from_r_whose_assays_name_the_samples_in_their_own_ways():
    anndata = pytest.importorskip("anndata")
    h5py = pytest.importorskip("h5py")
    with h5py.File("study.h5mu", "w") as file:
        kinds = pd.Categorical(LABELS.mask(SHUFFLE == 0))
        obs = pd.DataFrame({"kind": kinds, "age": pd.array([None, *range(59)])}, RNA.index)
        anndata.io.write_elem(file, "obs", obs)
        mask = file["obs/age"].pop("mask")[()]
        file["obs/age/mask"] = mask.astype(np.int8)
        for name, view in VIEWS.items():
            assay = anndata.AnnData(view.iloc[SHUFFLE].rename(f"{{}}-{name}".format))
            assay.X = sparse.csc_matrix(assay.X) if name == "rna" else assay.X
            anndata.io.write_elem(file.require_group("mod"), name, assay)
            file[f"obsmap/{name}"] = np.argsort(SHUFFLE) + 1
    samples = read("study.h5mu", label_column="kind")
    assert list(samples.ids) == list(RNA.index[SHUFFLE])
    assert list(samples.labels) == [None if SHUFFLE[row] == 0 else LABELS.iloc[row] for row in SHUFFLE]
    for name, view in VIEWS.items():
        np.testing.assert_allclose(values(samples, name), view.iloc[SHUFFLE], rtol=1e-6)


def test_an_id_that_spells_a_gap_stays_an_id(tmp_path):
    ids = ["NA", "NULL", *RNA.index[2:]]
    for name, view in (("rna", RNA), ("drugs", DRUGS)):
        view.set_axis(pd.Index(ids, name="id")).to_csv(tmp_path / f"{name}.csv")
    assert MFETCH(2).fit(files := [tmp_path / "rna.csv", tmp_path / "drugs.csv"]).embed(files).index.tolist() == ids
