"""Single-cell files go in with the right values, and come out ready for scanpy."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import manyview
from manyview import data as kinds
from manyview.core.errors import InputError, InputWarning
from manyview.data.tables.settings import Settings

h5py, anndata, mudata = map(pytest.importorskip, ("h5py", "anndata", "mudata"))

GUIDE = (Path(__file__).parents[1] / "docs" / "cells.md").read_text()
TYPES = np.array(["T cell", "B cell", "monocyte"])
KINDS = np.arange(120) % 3
BARCODES = [f"CELL{number:03}-1" for number in range(120)]
SYMBOLS = ["TBCE", "TBCE", "CD14", *(f"G{number}" for number in range(27))]
GENES, PROTEINS = ["TBCE", "TBCE-1", *SYMBOLS[2:]], ["CD3", "CD19", "CD14", "IgG1", "IgG2", "CD45"]
FEATURES = pd.DataFrame(
    {
        "id": [f"ID{number}" for number in range(36)],
        "name": SYMBOLS + PROTEINS,
        "feature_type": ["Gene Expression"] * 30 + ["Antibody Capture"] * 6,
    }
)
_random = np.random.default_rng(0)
RNA = _random.poisson(2 + 9 * (KINDS[:, None] == np.arange(30) % 3))
PROT = _random.poisson(10 + 60 * (KINDS[:, None] == np.arange(6)))
COUNTS = np.hstack([RNA, PROT])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_mtx(folder, prefix="", packed=True, features=FEATURES, name="features.tsv", counts=COUNTS):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    opener, ending = (gzip.open, ".gz") if packed else (open, "")
    with opener(folder / f"{prefix}matrix.mtx{ending}", "wb") as file:
        mmwrite(file, sparse.coo_array(counts.T))
    features.to_csv(folder / f"{prefix}{name}{ending}", sep="\t", header=False, index=False)
    pd.Series(BARCODES).to_csv(folder / f"{prefix}barcodes.tsv{ending}", header=False, index=False)
    return folder


def write_h5(path, genomes=None):
    with h5py.File(path, "w") as file:
        for name, own in (genomes or {"matrix": slice(None)}).items():
            matrix, group = sparse.csc_array(COUNTS.T[own]), file.create_group(name)
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape)
            group["barcodes"] = np.array(BARCODES, "S")
            keys = {"id": "genes", "name": "gene_names"} if genomes else {key: f"features/{key}" for key in FEATURES}
            group.update({key: np.array(FEATURES[column].tolist()[own], "S") for column, key in keys.items()})
    return path


def annotated(values, columns, **entries):
    obs, var = pd.DataFrame(index=BARCODES), pd.DataFrame(index=columns)
    return anndata.AnnData(sparse.csr_array(values.astype(np.float32)), obs, var, **entries)


def make_study():
    """The proteins are in another order, and ten cells lack them."""
    rna = annotated(np.log1p(RNA), GENES, layers={"counts": RNA}, obsm={"X_pca": RNA[:, :4] / 2})
    study = mudata.MuData({"rna": rna, "prot": annotated(PROT, PROTEINS, layers={"counts": PROT})[:9:-1].copy()})
    study.obs["kind"] = pd.Categorical(TYPES[KINDS])
    return study


def write_old(path, study):
    """As muon did in 2020: without the attributes that say what a group is, and with categories by reference."""
    study.write(path)
    with h5py.File(path, "r+") as file:
        for group in (file, *file["mod"].values()):
            group.attrs.clear()
        del file["obs/kind"], file["obsmap"], file["varmap"]
        file["obs/__categories/kind"], file["obs/kind"] = TYPES.astype("S"), KINDS
        file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref


def read(data, **settings):
    return kinds.read(kinds.kind_of(data), data, Settings(**settings))


def values(samples, view):
    matrix = samples.held(view)[0].values
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def fit(data, views=None):
    return manyview.MFETCH(4, views=views, epochs=0).fit(data)


@pytest.fixture(scope="module")
def model():
    return fit(mudata.MuData({"rna": annotated(RNA, GENES), "prot": annotated(PROT, PROTEINS)}))


def whole():
    data = annotated(COUNTS, SYMBOLS + PROTEINS)
    data.var["feature_types"] = FEATURES.feature_type.to_numpy()
    return data


def outs_with_pictures():
    write_mtx("sample/outs/filtered_feature_bc_matrix")
    write_mtx("sample/outs/raw_feature_bc_matrix", counts=COUNTS + 1)
    Path("sample/outs/tissue.png").touch()
    return "sample"


def one_of_several():
    write_mtx("geo", "GSM2_", counts=COUNTS + 1)
    return write_mtx("geo", "GSM1_") / "GSM1_matrix.mtx.gz"


def saved_from_windows():
    for file in write_mtx("cells", packed=False).glob("*.tsv"):
        file.write_text(
            file.read_text().replace("Gene Exp", "gene\N{NO-BREAK SPACE}exp", 1) + "\n", "utf-8-sig", newline="\r\n"
        )
    return "cells"


def h5ad(backed=None):
    whole().write("cells.h5ad")
    return anndata.read_h5ad("cells.h5ad", backed) if backed else "cells.h5ad"


def two_folders():
    genes = write_mtx("a", features=FEATURES.iloc[:30, :2], name="genes.tsv", counts=RNA)
    return [genes, write_mtx("prot", features=FEATURES.iloc[30:, 1], counts=PROT)]


SOURCES = {
    "h5": lambda: write_h5("cells.h5"),
    "mtx": lambda: write_mtx("cells"),
    "transposed": lambda: write_mtx("cells", counts=COUNTS.T),
    "backed": lambda: h5ad("r"),
    **{
        make.__name__: make
        for make in (outs_with_pictures, one_of_several, saved_from_windows, h5ad, two_folders, whole)
    },
}


@pytest.mark.parametrize("form", SOURCES)
def test_each_feature_type_is_a_view(form, model):
    samples = read(source := SOURCES[form]())
    assert list(samples.ids) == BARCODES
    assert {name: table.counts_of for name, table in samples.tables.items()} == {"rna": "rna", "prot": "protein"}
    assert list(samples.tables["rna"].columns) in (GENES, SYMBOLS)
    assert list(samples.tables["prot"].columns) == PROTEINS
    np.testing.assert_array_equal(values(samples, "rna"), RNA)
    np.testing.assert_array_equal(values(samples, "prot"), PROT)
    np.testing.assert_allclose(model.transform(source), model.transform({"rna": RNA, "prot": PROT}), atol=1e-4)


def test_genomes_of_version_2_and_peaks():
    peaks = pd.DataFrame({"chromosome": "chr1", "start": range(6), "end": range(10, 16)})
    genes = write_h5("old.h5", {"hg19": slice(0, 20), "mm10": slice(20, 30)})
    samples = read([genes, write_mtx("peaks", features=peaks, name="peaks.bed", counts=PROT)])
    np.testing.assert_array_equal(values(samples, "rna"), RNA)
    assert (samples.tables["atac"].columns[1], samples.tables["atac"].counts_of) == ("chr1:1-11", "chromatin")


def test_an_h5ad_whose_frames_are_records():
    with h5py.File("rna.h5ad", "w") as file:
        file["X"], file["uns/kind_categories"] = RNA, TYPES.astype("S")
        file["obs"] = np.rec.fromarrays([np.array(BARCODES, "S"), KINDS], names="index,kind")
        file["var"] = np.rec.fromarrays([np.array(GENES, "S")], names="index")
    annotated(PROT, PROTEINS).write("adt.h5ad")
    samples = read(["rna.h5ad", "adt.h5ad"], label_column="kind")
    assert list(samples.labels) == list(TYPES[KINDS])
    np.testing.assert_array_equal(values(samples, "rna"), RNA)
    np.testing.assert_array_equal(values(samples, "adt"), PROT)


def test_faulty_sources_are_named():
    Path(write_mtx("lacking"), "barcodes.tsv.gz").unlink()
    h5py.File("other.h5", "w").close()
    one_of_several()
    faults = {
        "has no barcodes.tsv": "lacking",
        "features.tsv.gz has 35 lines": write_mtx("short", features=FEATURES[1:]),
        "holds no feature types": write_mtx("reversed", features=FEATURES.iloc[:, ::-1]),
        "neither AnnData, MuData nor": "other.h5",
        "holds several matrices": "geo",
        "cellranger aggr": [write_mtx("a"), write_mtx("b")],
        "one view, of 120 samples and 30 features": write_mtx("rna", features=FEATURES[:30], counts=RNA),
    }
    for message, source in faults.items():
        with pytest.raises(InputError, match=message):
            read(source)
    with pytest.warns(InputWarning, match="empty droplets"):
        read(write_mtx("raw_feature_bc_matrix"))


@pytest.mark.parametrize("form", ["memory", "file", "backed"])
def test_layers_and_obsm_entries_are_views(form):
    (study := make_study()).write("study.h5mu")
    source = {"memory": study, "file": "study.h5mu", "backed": mudata.read_h5mu("study.h5mu", backed=True)}[form]
    samples = read(source, views=("rna:counts", "rna:X_pca", "rna"), label_column="kind")
    assert [table.counts_of for table in samples.tables.values()] == ["rna", "", ""]
    assert list(samples.labels) == list(TYPES[KINDS])
    np.testing.assert_array_equal(values(samples, "rna:counts"), RNA)
    np.testing.assert_array_equal(values(samples, "rna:X_pca"), RNA[:, :4] / 2)
    with pytest.raises(InputError, match="Did you mean 'rna:counts'"):
        read(source, views=("rna:count", "prot"))


def test_a_run_reads_its_layer_again_and_never_x_in_its_place():
    study = make_study()
    fit(study, ["rna:counts", "prot"]).save("run")
    model = manyview.load("run")
    expected = model.transform({"rna:counts": RNA})
    study["rna"].write("later.h5ad")
    for source in ("later.h5ad", study["rna"], {"rna": study["rna"]}):
        np.testing.assert_allclose(model.transform(source), expected, atol=1e-4)
    model.annotate(study, "own")
    np.testing.assert_allclose(study["rna"].varm["own_loadings_counts"], model.standardised_loadings_["rna:counts"])
    del study["rna"].layers["counts"]
    for source in (study, study["rna"]):
        with pytest.raises(InputError, match=r"has no layers\['counts'\]"):
            model.transform(source)


def test_an_obsm_entry_is_not_taken_from_another_modality():
    model = fit(study := make_study(), ["rna:X_pca", "prot"])
    expected = model.transform(study["prot"])
    study["prot"].obsm["X_pca"] = study["rna"].obsm.pop("X_pca")[10:]
    np.testing.assert_array_equal(model.transform(study["prot"]), expected)
    with pytest.raises(InputError, match=r"has no obsm\['X_pca'\]"):
        model.transform(study)


def test_an_anndata_with_its_proteins_in_obsm():
    data = annotated(RNA, GENES, obsm={"protein_expression": pd.DataFrame(PROT, BARCODES, PROTEINS)})
    with pytest.raises(InputError, match="among 'X', 'protein_expression'"):
        fit(data)
    data.write("cells.h5ad")
    model = fit("cells.h5ad", ["X", "protein_expression"])
    expected = model.transform({"X": RNA, "protein_expression": PROT})
    np.testing.assert_allclose(model.annotate(data).obsm["X_manyview"], expected, atol=1e-4)
    np.testing.assert_allclose(data.varm["manyview_loadings"], model.standardised_loadings_["X"])


def check_results(data, model, expected):
    """The embedding and the loadings lie beside the right cells and features, in the whole and in each modality."""
    loadings = model.standardised_loadings_
    for holder in (data, *getattr(data, "mod", {}).values()):
        np.testing.assert_allclose(holder.obsm["X_manyview"], expected.loc[holder.obs_names], atol=1e-4)
        np.testing.assert_allclose(holder.uns["manyview"]["variance_explained"], model.variance_explained_)
    for name, view in getattr(data, "mod", {}).items():
        np.testing.assert_allclose(view.varm["manyview_loadings"], loadings[name])
    np.testing.assert_allclose(data.varm["manyview_loadings"], pd.concat(loadings.values()))


@pytest.mark.parametrize("ending", [".h5mu", ".h5ad"])
@pytest.mark.parametrize("form", ["h5", "h5ad", "h5mu", "old", "tables"])
def test_embed_writes_the_data_with_the_results(cli, form, ending):
    study, sources = make_study(), ["study.h5mu"]
    if form in SOURCES:
        sources = [SOURCES[form]()]
    elif form == "tables":
        sources = [f"{name}.csv" for name, view in study.mod.items() if not view.to_df().to_csv(f"{name}.csv")]
    else:
        write_old(sources[0], study) if form == "old" else study.write(sources[0])
    before = [Path(source).read_bytes() for source in sources]
    (model := fit(sources)).save("run")
    cli("embed", "run", *sources, "--out", f"new{ending}")
    written, expected = mudata.read(f"new{ending}"), model.embed(sources)
    check_results(written, model, expected)
    assert before == [Path(source).read_bytes() for source in sources]
    again = model.embed(f"new{ending}")  # which shows that the values, and who lacks a view, were kept
    np.testing.assert_allclose(again.loc[expected.index], expected, atol=1e-4)
    if form in ("h5mu", "old"):
        assert list(written.obs["kind"]) == list(TYPES[KINDS])
        assert ending == ".h5ad" or (written["rna"].layers["counts"] == RNA).all()


def test_an_input_is_never_replaced(cli, model):
    model.save("run")
    cli("embed", "run", h5ad(), "--out", "new.h5ad")
    cli("embed", "run", h5ad(), "--out", "new.h5ad")
    cli("embed", "run", "new.h5ad", "--out", "again.h5ad")
    assert "also an input" in cli("embed", "run", "new.h5ad", "--out", "new.h5ad", "--overwrite", code=2).err
    shutil.copyfile("cells.h5ad", "mine.h5ad")
    assert "--overwrite" in cli("embed", "run", "cells.h5ad", "--out", "mine.h5ad", code=2).err


def test_annotate_follows_the_names_of_cells_and_features(model):
    rna = annotated(np.hstack([RNA, RNA[:, :1]]), [*GENES, "NEW"])[5:, ::-1].copy()
    study = mudata.MuData(
        {"prot": annotated(PROT, PROTEINS)[:1:-1].copy(), "rna": rna, "other": annotated(PROT, list("abcdef"))}
    )
    with pytest.warns(InputWarning, match=r"2 sample\(s\) have none of the model's views"):
        model.annotate(study)
    found = pd.DataFrame(study.obsm["X_manyview"], study.obs_names).loc[BARCODES]
    assert found[:2].isna().all(axis=None)
    np.testing.assert_allclose(found[2:5], model.transform({"prot": PROT[2:5]}), atol=1e-4)
    np.testing.assert_allclose(found[5:], model.transform({"rna": RNA[5:], "prot": PROT[5:]}), atol=1e-4)
    expected = model.standardised_loadings_["rna"].reindex(rna.var_names, fill_value=0)
    np.testing.assert_allclose(rna.varm["manyview_loadings"], expected)
    with pytest.raises(InputError, match="AnnData or a MuData"):
        model.annotate({"rna": RNA})


def test_a_slice_whose_cells_all_lack_a_modality():
    model = fit(study := make_study())
    part = model.annotate(study[BARCODES[:10]])
    np.testing.assert_allclose(part.obsm["X_manyview"], model.embed(study).loc[BARCODES[:10]], atol=1e-4)
    assert "X_manyview" not in study.obsm


@pytest.mark.parametrize("with_scanpy", [False, True])
def test_the_guide(cli, with_scanpy):
    if with_scanpy:
        pytest.importorskip("scanpy")
    write_mtx("pbmc/outs/filtered_feature_bc_matrix")
    for line in re.findall(r"^manyview (?:fit|embed) .*", GUIDE, re.MULTILINE):
        cli(*shlex.split(line)[1:])
    names = {}
    for code in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        if with_scanpy or "import scanpy" not in code:
            exec(code, names)
    embedding = names["kept"].obsm["X_manyview"]
    distances = np.linalg.norm(embedding[:, None] - embedding, axis=2)
    assert (KINDS[distances.argsort(1)[:, 1]] == KINDS).mean() > 0.95
    if with_scanpy:
        assert (names["cells"].obs["cell_type"] == TYPES[KINDS]).mean() > 0.95
        assert Path("umap.png").stat().st_size
