"""Comparisons, and the papers' experiments on stand-ins."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from made import make_molecules, make_pictures, make_scenes, make_views, moving_frames, write_clip, write_voc
from manyview import MFETCH, PCA, InputWarning, compare, plots, reproduce
from manyview.analysis.controls import Baseline
from manyview.runs import fitting
from manyview.runs.model import read_samples
from manyview.runs.recipe import Recipe
from manyview.studies import comparing, reproducing
from manyview.studies.bench import Bench

EXPERIMENTS = reproducing.experiments()


def test_means_and_spreads_are_those_of_evaluate():
    views, labels = make_views(noise=4)
    table = compare(
        views, labels, methods=["mfetch", "MCCA"], seeds=2, epochs=3, settings={"n_components": 4}
    ).set_index("method")
    assert list(table.index) == ["mfetch", "mcca", "untrained", "PCA"]
    scores = pd.Series(
        [
            MFETCH(4, epochs=3, random_state=seed).fit(views).evaluate(views, labels)["few_label_accuracy"]
            for seed in (0, 1)
        ]
    )
    assert table.loc["mfetch", ["few_label_accuracy", "few_label_accuracy_spread"]].tolist() == pytest.approx(
        [scores.mean(), scores.std()]
    )
    assert table.seconds_per_batch.notna().tolist() == [True, False, False, False]


def test_the_plain_baseline_of_tables_is_pca(study):
    samples = read_samples(recipe := Recipe.resolve("tables"), study[0])
    ours, plain = Baseline(samples, recipe, 3).embed(samples), PCA(3).fit_transform(study[0])
    assert np.abs(np.corrcoef(ours.T, plain.T)[:3, 3:].diagonal()) == pytest.approx(1, abs=1e-4)


def test_a_failure_loses_nothing_and_an_interruption_is_picked_up(cli, study_files, monkeypatch):
    real, calls = fitting.fit, []

    def fit(samples, recipe, *rest):
        calls.append(recipe.method)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(samples, recipe, *rest) if recipe.method != "cmc" else 1 / 0

    monkeypatch.setattr(fitting, "fit", fit)
    arguments = ["compare", *study_files, "--methods", "mfetch,cmc,barlow-twins", "--out", "kept", "--set", "steps=2"]
    with pytest.raises((KeyboardInterrupt, AssertionError)):
        cli(*arguments)
    rows = {row["method"]: row for row in cli(*arguments, "--json").json}
    assert calls == ["mfetch", "cmc", "barlow-twins", "cmc", "barlow-twins"]
    assert "ZeroDivisionError" in rows["cmc"]["error"]
    assert all(rows[name]["view_agreement"] > 0 for name in ("mfetch", "barlow-twins", "untrained", "PCA"))
    assert list(pd.read_csv("kept/results.csv").method) == list(rows)
    pd.read_csv(study_files[0]).iloc[:, :-1].to_csv(study_files[0], index=False)
    assert "failed" in cli(*arguments).out
    assert calls[5] == "mfetch"  # the data changed
    assert "not a comparison" in cli(*arguments, "--out", ".", code=2).err
    assert "Did you mean 'mfetch'" in cli("compare", *study_files, "--methods", "cmc,mfech", code=2).err


def test_sweeps_are_drawn_as_a_curve_or_a_heat_map(cli, study, study_files):
    result = cli(
        "compare", *study_files, "--labels", "labels.csv", "--sweep", "n_components=2,3", "--out", "kept", "--json"
    )
    assert [(row["method"], row["n_components"]) for row in result.json if row["method"] == "PCA"] == [
        ("PCA", "2"),
        ("PCA", "3"),
    ]
    assert Path("kept/sweep.png").exists()
    table = compare(study[0], sweep={"training.rate": [0.1, 0.2], "sample.temperature": [0.5, 1, 2]}, verbose=False)
    drawn = plots.sweep(table).axes[0].images[0].get_array()
    np.testing.assert_array_equal(drawn, table.view_agreement[:6].to_numpy().reshape(2, 3))


@pytest.mark.parametrize("kind", ["images", "graphs", "video"])
def test_every_kind_of_data_is_compared(cli, data_of, kind):
    lines = cli("compare", *data_of(kind), "--methods", "loco", "--set", "steps=1").out.splitlines()
    assert [line.split()[0] for line in lines] == ["method", "loco", "untrained", "PCA"]
    assert "failed" not in lines[0]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    for part in ("train", "test"):
        for number, (picture, label) in enumerate(
            zip(*make_pictures(24 if part == "train" else 6, seed=len(part)), strict=True)
        ):
            (root / "classes" / part / label).mkdir(parents=True, exist_ok=True)
            picture.save(root / "classes" / part / label / f"{number}.png")
        write_voc(root / "boxes" / part, make_scenes(12 if part == "train" else 2, seed=len(part)))
    for name in ("cifar10", "tiny-imagenet-200", "imagenet"):
        shutil.copytree(root / "classes", root / name)
        shutil.copytree(root / "classes/test", root / name / "val")
    make_molecules(150)[["smiles", "halogen"]].to_csv(root / "bbbp.csv", index=False)
    (root / "ucfTrainTestlist").mkdir()
    (root / "testTrainMulti_7030_splits").mkdir()
    for number in range(8):
        label, part = "ab"[number % 2], "train" if number < 6 else "test"
        for name in ("UCF-101", "hmdb51"):
            write_clip(root / name / label / f"{number}.avi", moving_frames(3, (number % 2, 0), seed=number))
        with (root / f"ucfTrainTestlist/{part}list01.txt").open("a") as file:
            print(f"{label}/{number}.avi", file=file)
        with (root / f"testTrainMulti_7030_splits/{label}_test_split1.txt").open("a") as file:
            print(f"{number}.avi {1 + (part == 'test')}", file=file)
    views, labels = make_views(30)
    (root / "mfetch").mkdir()
    savemat(
        root / "mfetch/ORL.mat",
        {"X1": views["rna"].to_numpy(), "X2": views["drugs"].to_numpy(), "y": labels.factorize()[0]},
    )
    return root


def shrunk(experiment):
    """With the last method and the first value of each sweep, on small networks."""

    def cut(options):
        options = dict(options)
        if "methods" in options:
            options["methods"] = options["methods"][-1:]
        if "sweep" in options:
            options["sweep"] = {
                key: ["test_resnet"] if key == "encoder.name" else values[:1]
                for key, values in options["sweep"].items()
            }
        return options

    parts = [msgspec.structs.replace(part, compare=cut(part.compare)) for part in experiment.parts]
    return msgspec.structs.replace(experiment, compare=cut(experiment.compare), parts=parts)


@pytest.mark.filterwarnings("ignore::manyview.InputWarning")
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_runs_on_a_stand_in(name, stand_ins, tmp_path, monkeypatch):
    experiment, settings = EXPERIMENTS[name], {"training.steps": 1, "batch_size": 4}
    monkeypatch.setattr(Bench, "samples", lambda *given: None)

    benches = list(reproducing._benches(experiment, stand_ins, {}, "cpu"))
    for _, (part, bench) in benches:  # in full, every recipe resolves and every figure has its cell
        assert comparing.plan(bench)
        assert set(part.published) <= {*bench.study.methods, "untrained"}
        assert all(len(figures) == len(bench.study.points()) for figures in part.published.values())
    monkeypatch.undo()
    if name == "coconet-table-3":
        settings["encoder.name"] = "test_resnet"
    if name == "coconet-table-6":
        settings |= {"data.size": 16, "moments": 1, "encoder.head": [8]}
    if experiment.compare.get("recipe", "").startswith("paper") and name not in ("mfetch-tables", "coconet-table-5"):
        settings["complementarity.hidden"] = [8]
    if name in ("coconet-table-6", "coconet-table-7"):
        settings |= {"finetune.steps": 1, "finetune.batch_size": 2}
    monkeypatch.setattr(reproducing, "experiments", lambda: {name: shrunk(experiment)})
    tables = reproduce(name, stand_ins, out=tmp_path, seeds=1, settings=settings, verbose=False)
    assert tables
    for table in tables.values():
        assert not table.error.any(), table.error.max()
        assert "untrained" in set(table.method)
    assert len(list(tmp_path.glob("*/*seed0*.png"))) == len(experiment.compare.get("plots", ()))


def test_reproduce_lists_estimates_and_labels_a_short_budget(cli, stand_ins):
    assert len(cli("reproduce", "--list").out.splitlines()) == len(EXPERIMENTS)
    assert "Krizhevsky" in cli("reproduce", "coconet-table-1", "--data", ".", code=2).err
    result = cli(
        "reproduce", "coconet-table-5", "--data", stand_ins, "--epochs", 0.5, "--seeds", 1, "--methods", "loco"
    )
    assert "will take about 0:00:" in result.err
    assert all(text in result.out for text in ("SHORT BUDGET", "68.5%", "64.5%"))
    with pytest.warns(InputWarning, match="left out"):
        assert reproduce("mfetch-tables", stand_ins, only_estimate=True) == {}
