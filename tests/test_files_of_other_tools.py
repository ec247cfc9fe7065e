"""Files as other tools write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from made import make_molecules, make_pictures, picture_array
from manyview import MFETCH, CoCoNet, InputError, InputWarning, data, load


@pytest.mark.parametrize("tool", ["featureCounts", "Salmon", "GEO series", "NCBI counts", "dropped"])
def test_genes_in_rows_with_whatever_describes_them(cli, study, study_files, tool):
    genes, options = study[0]["rna"].T.rename_axis("Geneid"), []
    described = {
        "featureCounts": {"Chr": "X", "Start": 5, "Length": 90},
        "Salmon": {"gene_name": "p53"},
        "dropped": {"gc": 0.4},
    }
    for name, value in described.get(tool, {}).items():
        genes.insert(0, name, value)
    options += ["--drop", "gc"] * (tool == "dropped")
    genes.index = pd.Index(7000 + 13 * np.arange(len(genes)), name="GeneID") if tool == "NCBI counts" else genes.index
    text = genes.to_csv(sep="\t")
    if tool == "GEO series":
        text = '!Series_title\t"x"\n\n' + '!Sample_title\t"m0"\t"m1"\n' * 70 + "!series_matrix_table_begin\n" + text
        text = text.replace("Geneid", "ID_REF") + "!series_matrix_table_end\n"
    Path("genes.txt").write_text(text)
    cli("fit", "genes.txt", study_files[1], *options, "--out", "run")
    found = load("run").embed(["genes.txt", study_files[1]])
    pd.testing.assert_frame_equal(found, MFETCH().fit(study_files).embed(study_files), atol=1e-3)


def test_where_both_ways_fit_the_other_is_named(cli, study):
    for name in ("rna", "protein"):
        study[0]["rna"].T.rename_axis("gene").to_csv(f"{name}.csv")
    assert "--samples-in columns" in cli("fit", "rna.csv", "protein.csv", "--out", "run").err


def test_several_closing_rows_of_a_spreadsheet_are_refused(study, study_files):
    rna = study[0]["rna"]
    pd.concat([rna, rna.agg(["mean", "std"]).set_axis(["Average", "SD"])]).to_csv(study_files[0])
    with pytest.raises(InputError, match="Average"):
        MFETCH().fit(study_files)


def test_lipids_are_no_molecules(study, tmp_path):
    with pd.ExcelWriter(file := tmp_path / "study.xlsx") as book:
        study[0]["rna"].to_excel(book, sheet_name="genes")
        study[0]["drugs"].set_axis([f"C{n}.1n.9" for n in range(12, 19)], axis=1).to_excel(book, sheet_name="lipids")
    assert data.kind_of(file) == "tables"


def test_live_photos_are_photos(tmp_path):
    for number, picture in enumerate(make_pictures(3)[0]):
        picture.save(tmp_path / f"IMG_{number}.JPG")
        (tmp_path / f"IMG_{number}.MOV").touch()
    assert data.kind_of(tmp_path) == "images"


def test_a_pubchem_assay_keeps_its_substance_ids(tmp_path):
    rows = [f"{n + 1},{900 + 7 * n},{text},0.{n}" for n, text in enumerate(make_molecules(9).smiles)]
    header = [
        "PUBCHEM_RESULT_TAG,PUBCHEM_SID,PUBCHEM_EXT_DATASOURCE_SMILES,Potency",
        "RESULT_TYPE,,,FLOAT",
        "RESULT_UNIT,,,uM",
    ]
    (file := tmp_path / "assay.csv").write_text("\n".join(header + rows))
    model = CoCoNet(epochs=0).fit(file)
    assert list(model.embed(file).index) == [str(900 + 7 * n) for n in range(9)]
    assert len(model.transform(file)) == 9


def test_repeats_of_a_sample_do_not_raise_its_score():
    pictures, labels = picture_array(40), np.random.default_rng(0).choice(["a", "b"], 40)
    with pytest.warns(InputWarning, match="120 samples, such as"):
        scores = CoCoNet(epochs=0).fit(pictures).evaluate(np.tile(pictures, (3, 1, 1, 1)), np.tile(labels, 3))
    assert max(scores["knn_accuracy"], scores["linear_accuracy"], scores["roc_auc"]) < 0.7
