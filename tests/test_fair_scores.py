"""No score comes from a label that is a feature, or from one sample on both sides of a split."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import sparse
from scipy.io import savemat

from made import make_molecules, make_views
from manyview import MFETCH, CoCoNet, InputError, InputWarning, compare, finetune
from manyview.evaluation import replicates, splits

pytestmark = pytest.mark.filterwarnings("ignore::manyview.InputWarning")
FILES = ("rna.csv", "drugs.csv")


def subjects(count=60, copies=3, noise=0.1, seed=0):
    """Two views of several samples of each subject, and a table of subjects and their coin-flip labels."""
    generator, ids = np.random.default_rng(seed), pd.Index([f"s{n:03}" for n in range(count * copies)], name="id")
    factors, subject = generator.normal(size=(count, 30)), generator.permutation(np.arange(count * copies) // copies)
    views = {}
    for name, width in (("rna", 80), ("drugs", 40)):
        values = (factors @ generator.normal(size=(30, width)) / 30**0.5)[subject]
        views[name] = pd.DataFrame(values + noise * generator.normal(size=values.shape), ids).add_prefix(name)
    flips = generator.permutation(["yes", "no"] * (count // 2))
    return views, pd.DataFrame({"subject": [f"P{n}" for n in subject], "label": flips[subject]}, ids)


def write(views, table=None):
    for name, frame in {**views, **({} if table is None else {"labels": table})}.items():
        frame.to_csv(f"{name}.csv")


@pytest.mark.parametrize("noise", [0, 0.1, 0.4])
def test_repeats_and_replicates_share_a_fold_in_every_verb(cli, noise):
    write(*subjects(noise=noise))
    cli("fit", *FILES, "--out", "run")
    scores = cli("evaluate", "run", *FILES, "--labels", "labels.csv", "--json").json
    assert max(scores[name] for name in ("linear_accuracy", "knn_accuracy", "few_label_accuracy", "roc_auc")) < 0.7
    assert ("replicates" if noise else "repeat each other") in (finding := scores["findings"][0])
    for row in cli("compare", *FILES, "--labels", "labels.csv", "--json").json:
        assert row["knn_accuracy"] < 0.7
        assert finding in row["findings"]
    cli("report", "run", *FILES, "--labels", "labels.csv", "--out", "report.html")
    assert "kept on one side of every split" in Path("report.html").read_text()


def test_the_reports_confusion_and_single_views_keep_replicates_apart_too():
    views, table = subjects(100)
    analysis = MFETCH().fit(views).analyse(views, table.label)
    assert (analysis.predictions.label == analysis.predictions.guess).mean() < 0.7
    assert analysis.contributions.alone.max() < 0.8


def test_replicates_do_not_leak_a_measurement():
    views, table = subjects(40)
    amounts = table.subject.str[1:].astype(int).map(dict(enumerate(np.random.default_rng(1).normal(size=40))))
    scores = MFETCH().fit(views).evaluate(views, amounts)
    assert scores["rmse"] > 0.85 * scores["rmse_of_mean"]


def test_a_group_is_declared_in_the_labels_the_data_or_python(cli):
    views, table = subjects(10, copies=20, noise=0.5)  # too loose to be taken for replicates
    write(views, table)
    cli("fit", *FILES, "--out", "run")
    command = ["evaluate", "run", *FILES, "--labels", "labels.csv", "--json"]
    assert cli(*command).json["knn_accuracy"] == 1
    grouped = cli(*command, "--group", "subject").json
    assert grouped["knn_accuracy"] < 0.75
    assert "10 declared groups" in grouped["findings"][0]
    assert "'patient' cannot be read" in cli(*command, "--group", "patient", code=2).err
    assert "single group" in cli(*command, "--group", "label", code=2).err
    write({**views, "rna": views["rna"].join(table)})
    in_data = [*FILES, "--label-column", "label", "--group", "subject", "--json"]
    assert cli("evaluate", "run", *in_data).json["knn_accuracy"] == grouped["knn_accuracy"]
    assert cli("compare", *in_data).json[0]["knn_accuracy"] == grouped["knn_accuracy"]
    scores = MFETCH().fit(views).evaluate(views, table.label, group=table.subject[::-1])
    assert scores["knn_accuracy"] == pytest.approx(grouped["knn_accuracy"], abs=0.05)


def test_a_test_set_is_not_scored_by_its_own_replicates():
    views, table = subjects()
    known, new = ({name: view[rows] for name, view in views.items()} for rows in (slice(140), slice(140, None)))
    with pytest.warns(InputWarning, match="training samples are related to test samples"):
        scores = MFETCH().fit(known).evaluate(known, table.label, test=new, test_y=table.label)
    assert scores["knn_accuracy"] < 0.75


def test_small_tight_classes_and_equal_categories_are_no_replicates():
    views, table = subjects(30, copies=6)
    assert MFETCH().fit(views).evaluate(views, table.subject)["knn_accuracy"] == 1
    generator, labels = np.random.default_rng(0), np.arange(200) % 2
    flags = [generator.random((200, 2)) < np.where(labels, 0.9, 0.1)[:, None] for _ in range(2)]
    analysis = MFETCH(2).fit(flags).analyse(flags, labels)
    assert analysis.scores.linear_accuracy.iloc[0] > 0.9
    assert not any("repeat" in finding or "replicates" in finding for finding in analysis.findings)


def test_recompressed_and_mirrored_pictures_share_a_fold(tmp_path):
    generator = np.random.default_rng(0)
    for number in range(60):
        picture = Image.fromarray(generator.integers(0, 255, (4, 4, 3), np.uint8)).resize((32, 32))
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        picture.save(folder / f"{number}.png")
        (ImageOps.mirror(picture) if number % 3 else picture).save(folder / f"{number}-copy.jpg")
    assert CoCoNet(epochs=0, verbose=False).fit(tmp_path).evaluate(tmp_path)["knn_accuracy"] < 0.7


@given(st.integers(0, 99), st.sampled_from([2, 5, 30]))
def test_smoothly_spread_samples_have_hardly_any_replicates(seed, dimensions):
    points = np.random.default_rng(seed).normal(size=(400, dimensions))
    assert len(np.unique(replicates.replicate_links(points))) <= 4


def test_replicates_are_found_among_more_samples_than_are_compared_in_full():
    generator = np.random.default_rng(0)
    points = np.repeat(generator.normal(size=(3000, 16)), 2, axis=0) + 0.05 * generator.normal(size=(6000, 16))
    groups = replicates.linked_groups(6000, replicates.replicate_links(points))
    assert (groups[::2] == groups[1::2]).mean() > 0.99
    assert len(np.unique(groups)) >= 3000


@given(st.integers(0, 99), st.integers(4, 60))
def test_no_group_lies_in_two_parts_of_a_fold(seed, count):
    generator = np.random.default_rng(seed)
    groups = generator.permutation(np.r_[np.arange(count), generator.integers(count, size=100 - count)])
    folds = splits.folds(np.arange(100), groups, np.ones(100, bool), generator.integers(3, size=100), seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(100))
    for fold in folds:
        assert sum(len(set(groups[rows])) for rows in fold) == count


CODINGS = {
    "as it is": lambda codes: {"copy": codes},
    "recoded, with missing values": lambda codes: {"copy": np.where(np.arange(90) % 7, 5 - 2.5 * codes**2, np.nan)},
    "with codes": lambda codes: {"copy": np.r_[-999, -999, codes[2:]]},
    "one-hot": lambda codes: {f"copy{n}": codes == n for n in (1, 2)},
}


@pytest.mark.parametrize("coding", CODINGS.values(), ids=CODINGS)
def test_a_label_among_the_features_is_refused_by_its_values(study, coding):
    views, codes = study[0], np.random.default_rng(0).integers(3, size=90)
    views["drugs"], labels = views["drugs"].assign(**coding(codes)).astype(float), np.array(list("xyz"))[codes]
    model = MFETCH(4).fit(views)
    for score in (model.evaluate, model.analyse, compare, lambda *data: finetune(model, *data)):
        with pytest.raises(InputError, match="also a feature, in column 'copy"):
            score(views, labels)


def test_a_measurement_is_refused_beside_its_logarithm_and_in_a_sparse_view(study):
    prices = np.random.default_rng(0).lognormal(size=90)
    views = [study[0]["rna"].to_numpy(), sparse.csr_array(np.c_[study[0]["drugs"], np.log(prices).round(2)])]
    with pytest.raises(InputError, match="column 8 of"):
        MFETCH(4).fit(views).evaluate(views, prices)


def test_a_label_among_the_features_is_refused_by_its_name(cli, study):
    views, labels = study
    write({**views, "drugs": views["drugs"].rename(columns={"drugs3": "IGHV"})}, labels.rename("ighv"))
    cli("fit", *FILES, "--out", "run")
    for verb in (
        ["evaluate", "run"],
        ["compare"],
        ["report", "run", "--out", "r.html"],
        ["finetune", "run", "--out", "t"],
    ):
        assert "'IGHV' is also a feature" in cli(*verb, *FILES, "--labels", "labels.csv", code=2).err
    assert "'IGHV' is also a feature" in cli("evaluate", "run", *FILES, "--label-column", "IGHV", code=2).err
    assert cli("compare", *FILES, "--labels", "labels.csv", "--drop", "IGHV", "--json").json[0]["knn_accuracy"] > 0.9


def noise(samples=120, seed=0):
    values = np.random.default_rng(seed).normal(size=(2, samples, 100))
    ids = [f"s{number}" for number in range(samples)]
    return {name: pd.DataFrame(view, ids).add_prefix(name) for name, view in zip("ab", values, strict=True)}


@pytest.mark.parametrize(
    "change",
    [
        lambda view: view,
        lambda view: view.round(1).rename(index="x{}".format),
        lambda view: view.assign(**{view.columns[0]: np.nan})[::-1],
        lambda view: view[::-1],
        lambda view: view.rename(index="x{}".format),
        lambda view: view.round(3),
    ],
    ids=["same", "rounded and renamed", "edited", "reordered", "renamed", "rounded"],
)
def test_label_free_scores_never_come_from_the_fitted_samples(change):
    model, views = MFETCH().fit(noise()), {name: change(view) for name, view in noise().items()}
    with pytest.warns(InputWarning, match="fitted again on 90 of them and scored on 30"):
        assert model.evaluate(views)["retrieval_top1"] < 0.15
    assert model.analyse(views).scores.view_agreement.max() < 0.4  # chance is 7 in 29


def test_new_samples_are_scored_by_the_run_itself_even_under_the_same_ids():
    model, new = MFETCH().fit(noise()), noise(seed=1)
    assert model.evaluate(new)["retrieval_chance_top1"] == 1 / 120
    mixed = {name: pd.concat([view, new[name][:60].rename(index="n{}".format)]) for name, view in noise().items()}
    assert model.evaluate(mixed)["retrieval_chance_top1"] == 1 / 60


def test_a_fine_tuned_run_is_not_scored_on_its_samples_under_other_ids_or_on_their_replicates():
    views, table = subjects()
    tuned = finetune(MFETCH().fit(views), views, table.label[:40], verbose=False)
    renamed = {name: view[:40].rename(index="x{}".format) for name, view in views.items()}
    with pytest.warns(InputWarning, match="none can be scored"):
        assert tuned.evaluate(renamed, table.label[:40].to_numpy()) == {}
    related = table.subject.isin(table.subject[:40]).sum()
    with pytest.warns(InputWarning, match=f"labels of {related} of these 180"):
        assert tuned.evaluate(views, table.label)["top1"] < 0.75
    again = finetune(tuned, views, table.label[40:], verbose=False)
    assert again.evaluate(renamed, table.label[:40].to_numpy()) == {}
    assert "linear_accuracy" not in again.analyse(views, table.label).scores


def test_a_molecule_and_its_salt_share_a_fold():
    molecules = make_molecules(80).drop_duplicates("smiles")[["smiles"]]
    labels = np.tile(np.random.default_rng(0).integers(2, size=len(molecules)), 2)
    both = [*molecules.smiles, *(molecules.smiles + ".Cc1ccc(S(=O)(=O)O)cc1")]
    with pytest.warns(InputWarning, match=f"{len(both)} samples, such as"):
        scores = CoCoNet(epochs=0, verbose=False).fit(both).evaluate(both, labels, split="random")
    assert scores["knn_accuracy"] < 0.7


def test_a_fine_tuned_run_takes_any_subset_of_the_views():
    views, labels = make_views(150)
    tuned = finetune(MFETCH(4).fit(views), views, labels[:60], verbose=False)
    assert (tuned.predict({"rna": views["rna"]}).label.to_numpy() == labels).mean() > 0.8
    alone = finetune(MFETCH(4).fit(views), {"rna": views["rna"]}, labels[:60], verbose=False)
    assert alone.evaluate({"rna": views["rna"]}, labels)["top1"] > 0.85


@pytest.mark.parametrize(
    "amounts",
    [
        lambda generator: generator.integers(100, 900, 90) * 1000,
        lambda generator: generator.integers(20, 45, 90),
        lambda generator: generator.integers(0, 35, 90),
        lambda generator: [f"${price:,}" for price in generator.integers(900, 9000, 90)],
    ],
    ids=["prices", "ages", "days", "dollars"],
)
def test_measurements_are_never_fine_tuned_as_classes(study, amounts):
    with pytest.raises(InputError, match="are measurements"):
        finetune(MFETCH(4, epochs=0).fit(study[0]), study[0], amounts(np.random.default_rng(0)))


def test_one_label_for_each_numbered_class_can_be_fine_tuned(study):
    labels = [*range(12), *[None] * 78]
    assert len(finetune(MFETCH(4).fit(study[0]), study[0], labels, epochs=1, verbose=False).classes_) == 12


def test_a_short_run_of_numbers_is_classes_wherever_it_starts():
    views, _ = make_views(200)
    labels = 101 + np.minimum(np.random.default_rng(0).geometric(0.2, 200) - 1, 11)
    model = MFETCH(4, epochs=0).fit(views)
    assert "linear_accuracy" in model.evaluate(views, labels)
    assert len(finetune(model, views, labels, epochs=1, verbose=False).classes_) == 12


@pytest.mark.parametrize(("count", "copies"), [(30, 13), (12, 40), (6, 4)])
def test_many_replicates_and_few_subjects_are_found_too(count, copies):
    views, table = subjects(count, copies, noise=0.05)
    analysis = MFETCH().fit(views).analyse(views, table.label)
    assert pd.Series(analysis.protocol.groups).groupby(table.subject.to_numpy()).nunique().eq(1).all()


def test_a_copy_of_a_rare_label_is_refused():
    views, labels = make_views(6000)[0], np.arange(6000) % 400 == 7
    views["drugs"]["flag"] = labels * 1.0
    with pytest.raises(InputError, match="column 'flag'"):
        MFETCH(4, epochs=0).fit(views).evaluate(views, labels)


def test_a_code_among_the_labels_is_a_missing_label(study):
    views, model = study[0], MFETCH(4).fit(study[0])
    ages = 50 + 3 * views["rna"].sum(axis=1).to_numpy()
    with pytest.warns(InputWarning, match="4 labels are '-999'"):
        coded = model.evaluate(views, np.r_[[-999] * 4, ages[4:]])
    assert coded["rmse"] == model.evaluate(views, np.r_[[np.nan] * 4, ages[4:]])["rmse"]


@pytest.mark.parametrize(
    "change",
    [lambda view: view.round(1), lambda view: view - view.mean(), lambda view: view.round(2).to_numpy()],
    ids=["rounded", "centred", "rounded arrays"],
)
def test_a_fine_tuned_run_knows_its_samples_after_small_changes(change):
    views, labels = noise(), np.random.default_rng(0).integers(2, size=120)
    tuned = finetune(MFETCH().fit(views), views, labels, verbose=False)
    assert tuned.evaluate({name: change(view) for name, view in views.items()}, labels) == {}


def test_a_run_that_was_fine_tuned_on_one_view_knows_its_samples_beside_another():
    views, labels = noise(), np.random.default_rng(0).integers(2, size=120)
    tuned = finetune(MFETCH().fit(views), {"a": views["a"]}, labels, verbose=False)
    order = np.random.default_rng(1).permutation(120)
    assert tuned.evaluate({name: view.to_numpy()[order] for name, view in views.items()}, labels[order]) == {}


def test_another_cohort_with_the_same_ids_and_order_of_classes_is_new():
    generator, labels = np.random.default_rng(0), np.arange(160) % 8
    centres = generator.normal(size=(2, 8, 20))
    old, new = ([view[labels] + 0.1 * generator.normal(size=(160, 20)) for view in centres] for _ in range(2))
    assert finetune(MFETCH().fit(old), old, labels, verbose=False).evaluate(new, labels)["top1"] == 1


def test_the_column_of_groups_is_found_wherever_it_is_and_is_never_guessed(cli):
    views, table = subjects(10, copies=20, noise=0.5)
    patients = table.subject.str[1:].astype(int)
    write(views, table.rename(columns={"label": "y"}))
    cli("fit", *FILES, "--out", "run")
    expected = cli("evaluate", "run", *FILES, "--labels", "labels.csv", "--group", "subject", "--json").json
    assert "10 declared groups" in expected["findings"][0]
    write({**views, "rna": views["rna"].assign(pat=patients)}, table.label)
    cli("fit", *FILES, "--out", "run", "--overwrite")
    assert "10 declared groups" in cli("evaluate", "run", *FILES, "--labels", "labels.csv", "--group", "pat").err
    write({**views, "rna": views["rna"].assign(site=table.subject)})
    [first, *_] = cli("compare", *FILES, "--labels", "labels.csv", "--group", "site", "--json").json
    assert first["knn_accuracy"] == expected["knn_accuracy"]
    savemat("all.mat", {"X1": views["rna"].to_numpy(), "X2": views["drugs"].to_numpy(), "y": patients.to_numpy() % 2})
    assert "'patinet' cannot be read" in cli("compare", "all.mat", "--group", "patinet", code=2).err


def test_molecules_take_their_groups_from_their_file(cli):
    molecules = make_molecules(80).drop_duplicates("smiles")
    molecules.assign(lab=np.arange(len(molecules)) % 8)[["smiles", "solubility", "lab"]].to_csv("m.csv", index=False)
    cli("fit", "m.csv", "--out", "run", "--epochs", 0)
    scores = cli("evaluate", "run", "m.csv", "--group", "lab", "--split", "random", "--json").json
    assert scores["rmse"] < scores["rmse_of_mean"]
    assert any("8 declared groups" in finding for finding in scores["findings"])


def test_a_copy_with_one_correction_is_refused_and_a_strong_marker_is_not():
    views, labels = make_views(200)[0], np.random.default_rng(0).integers(2, size=200)
    corrected, marker = ({**views, "drugs": views["drugs"].assign(flag=labels ^ (np.arange(200) < n))} for n in (1, 5))
    with pytest.raises(InputError, match="column 'flag'"):
        MFETCH(4, epochs=0).fit(corrected).evaluate(corrected, labels)
    assert "roc_auc" in MFETCH(4, epochs=0).fit(marker).evaluate(marker, labels)
