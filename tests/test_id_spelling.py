"""Ids that tools spell differently are joined, and different samples never are."""

import numpy as np
import pandas as pd
import pytest

from made import make_views
from manyview import InputError, InputWarning, data
from manyview.data.tables.settings import Settings
from manyview.io.tables.joining import join
from manyview.io.tables.row_names import name_rows
from manyview.io.tables.table import Table, from_memory
from manyview.runs.labels import with_labels

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")
VIEWS, LABELS = make_views(12, (4, 3))
RNA, DRUGS = VIEWS.values()
SHUFFLE = np.random.default_rng(0).permutation(12)
CELLS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("ACGT"), (12, 16))]


def spelt(pattern):
    return [pattern.format(n=1010 + 7 * n, cell=CELLS[n], kind=["cats", "dogs"][n % 2]) for n in range(12)]


def read(source, schema=None, **settings):
    return data.read("tables", source, Settings(**settings), schema)


def views(*patterns):
    first, *others = map(spelt, patterns)
    return [RNA.set_axis(first), *(DRUGS.set_axis(ids).iloc[SHUFFLE] for ids in others)]


SAME = [
    ("PT-{n}-T", "PT.{n}.T"),
    ("X{n}", "{n}"),
    ("{n} a", "X{n}.a"),
    ("{cell}-1", "{cell}"),
    ("{cell}", "{cell}-2"),
    ("{cell}.1", "{cell}-1"),
    ("cell{n}", "cell{n}-1"),
    ("TCGA-AB-{n}-01A-11R-A21T-07", "TCGA-AB-{n}-01B-11D-A21R-05"),
    ("TCGA.AB.{n}.01A.11R.A21T.07", "TCGA-AB-{n}-01"),
    ("TCGA-AB-{n}-01A", "TCGA-AB-{n}"),
    ("{kind}/{n}.jpg", "{n}"),
    ("{kind}/{n}.jpg", "images/{n}.jpg"),
    ("{kind}/{n}.jpg", "C:\\shop\\{kind}\\{n}.JPG"),
    ("{n}.jpg", "images\\{n}.jpg"),
    ("cafe\u0301{n}.jpg", "caf\u00e9{n}.jpg"),
    ("0000{n}.png", "{n}"),
    ("v1.{n}.mp4", "v1.{n}"),
]
DIFFERENT = [
    ("S{n}-1", "S{n}-2"),
    ("S{n}", "S{n}-2"),
    ("S{n}+", "S{n}-"),
    ("{cell}-1", "{cell}-2"),
    ("{cell}-1", "{cell}-12"),
    ("{cell}.1", "{cell}-2"),
    ("TCGA-AB-{n}-01A-11R", "TCGA-AB-{n}-11A-11R"),
    ("tumour/{n}.png", "normal/{n}.png"),
    ("train/images/{n}.png", "test/images/{n}.png"),
    ("train/{kind}/{n}.png", "test/{kind}/{n}.png"),
    ("{n}_left.png", "{n}_right.png"),
    ("{n}.1", "{n}"),
]


@pytest.mark.parametrize("patterns", SAME, ids=" and ".join)
@pytest.mark.parametrize("turned", [False, True])
def test_views_and_labels_are_joined_by_one_rule(tmp_path, patterns, turned):
    paths = [tmp_path / "rna.csv", tmp_path / "drugs.csv"]
    for path, view in zip(paths, views(*patterns), strict=True):
        (view.T if turned else view).to_csv(path)
    with pytest.warns(InputWarning, match="matched one to one"):
        samples = read(paths)
    assert list(samples.ids) == spelt(patterns[0])
    np.testing.assert_allclose(samples.held("drugs")[0].values, DRUGS)
    labels = LABELS.set_axis(spelt(patterns[1])).iloc[SHUFFLE]
    labels.to_csv(tmp_path / "labels.csv", header=turned)
    for given in (labels, labels.rename_axis("tube").reset_index(), tmp_path / "labels.csv"):
        with pytest.warns(InputWarning, match="matched one to one"):
            assert list(with_labels(samples, given).labels) == list(LABELS)


@pytest.mark.parametrize("patterns", DIFFERENT, ids=" and ".join)
def test_different_samples_are_never_paired(patterns):
    with pytest.raises(InputError, match=r"share no ids|Spell each id"):
        read(views(*patterns))
    with pytest.raises(InputError, match="no column holds the samples' ids"):
        with_labels(read(views(patterns[0], patterns[0])), LABELS.set_axis(spelt(patterns[1])))


def test_a_shorter_id_does_not_link_two_different_samples():
    with pytest.raises(InputError, match=r"one sample of 'TCGA-AB-1010-01A' and 'TCGA-AB-1010-11A'"):
        read(views("TCGA-AB-{n}", "TCGA-AB-{n}-01A", "TCGA-AB-{n}-11A"))


def test_tumour_and_normal_samples_stay_apart(tmp_path):
    ids = [f"TCGA-AB-{1100 + n // 2}-{n % 2}1A" for n in range(12)]
    samples = read([RNA.set_axis([f"{id_}-11R" for id_ in ids]), DRUGS.set_axis([f"{id_}-11D" for id_ in ids])[:0:-1]])
    assert list(samples.rows["view2"]) == [-1, *range(10, -1, -1)]
    LABELS.set_axis([id_[:12] for id_ in ids])[::2].to_csv(tmp_path / "labels.csv")
    with pytest.raises(InputError, match="by the patient in their TCGA barcodes, as that would make one sample of"):
        with_labels(samples, tmp_path / "labels.csv")


def test_names_that_repeat_in_each_folder_are_matched_with_their_folder():
    ids = [f"{kind}/{n}.jpg" for kind in ("cats", "dogs") for n in range(10, 16)]
    samples = read([view.set_axis(ids) for view in VIEWS.values()])
    assert list(with_labels(samples, LABELS.set_axis([f"pets/{id_}" for id_ in ids])[::-1]).labels) == list(LABELS)
    with pytest.raises(InputError, match=r"one sample of 'cats/10\.jpg' and 'dogs/10\.jpg'"):
        with_labels(samples, LABELS[:6].set_axis(range(10, 16)))


@pytest.mark.parametrize("count", [5, 12])
@pytest.mark.parametrize("start", [1, 10110])
@pytest.mark.parametrize("pattern", [None, "{}", "{}.jpg", "images\\{}.jpg"])
def test_a_folder_joins_a_table_by_a_column_under_any_heading(count, start, pattern):
    codes, order = np.arange(count) + start, SHUFFLE[count > SHUFFLE]
    files = pd.Index([f"cats/{code}.jpg" for code in codes])
    folder = Table("photos", "photos", files.to_numpy(object)[:, None], files)
    frame = DRUGS[:count].assign(ProductId=[pattern.format(code) for code in codes] if pattern else codes)
    table = from_memory("products", "products", frame.iloc[order].reset_index(drop=True))
    folder, table = name_rows([folder, table], None, set(), None)
    ids, (_, rows) = join([folder, table])
    assert list(ids) == list(files)
    np.testing.assert_array_equal(table.values.iloc[rows], DRUGS[:count])


def test_row_numbers_are_not_matched_with_file_names(tmp_path):
    RNA.set_axis([f"{n}.jpg" for n in SHUFFLE]).to_csv(tmp_path / "rna.csv")
    DRUGS.reset_index(drop=True).to_csv(tmp_path / "drugs.csv")
    with pytest.raises(InputError, match="share no ids"):
        read([tmp_path / "rna.csv", tmp_path / "drugs.csv"])


def test_the_id_column_of_a_label_file_for_images(cli, photos):
    files = sorted(photos.glob("*/*.png"))
    frame = pd.DataFrame({"id": range(60), "file": [f"images/{file.name}" for file in files]})
    frame.assign(label=[file.parent.name for file in files]).to_csv("labels.csv", index=False)
    cli("fit", photos, "--method", "coconet", "--epochs", 0, "--out", "run")
    evaluate = ("evaluate", "run", photos, "--json")
    assert "whether 'id' or 'file' holds the ids" in cli(*evaluate, "--labels", "labels.csv", code=2).err
    assert cli(*evaluate, "--labels", "labels.csv", "--id-column", "file").json == cli(*evaluate).json
