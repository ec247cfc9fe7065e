import doctest
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import manyview
from manyview import MFETCH, load, recipes


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "manyview", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--minutes" in result.stdout
    assert not {"torch", "numpy", "pandas"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_demo(cli):
    rows = {line[:20].strip(): line[20:].split() for line in cli("demo").out.splitlines()[1:5]}
    few_labels, all_labels = ({name: float(row[n].rstrip("%")) for name, row in rows.items()} for n in (0, 1))
    assert all_labels["CoCoNet"] > max(all_labels["CoCoNet, untrained"], all_labels["PCA"])
    assert few_labels["MFETCH"] > few_labels["PCA"]
    assert Image.open("manyview-demo.png").width > 1000


def test_tables_from_files_to_every_output(cli, study, study_files):
    assert "samples/s" in cli("fit", *study_files, "--out", "run", "--epochs", 3, "--set", "n_components=5").err
    expected = MFETCH(5, epochs=3).fit(study[0]).embed(study[0])
    for name in ("z.npz", "z.csv", "z.parquet"):
        cli("embed", "run", *study_files, "--out", name)
    with np.load("z.npz") as arrays:
        frames = [pd.DataFrame(arrays["embeddings"], arrays["ids"])]
    for frame in [*frames, pd.read_csv("z.csv", index_col="id"), pd.read_parquet("z.parquet").set_index("id")]:
        assert frame.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(frame, expected, atol=1e-4)
    scores = cli("evaluate", "run", *study_files, "--labels", "labels.csv", "--json").json
    for key in ("linear_accuracy", "linear_macro_f1", "knn_accuracy", "knn_macro_f1", "few_label_accuracy"):
        assert scores[key] > 0.95
    assert min(scores["clustering_nmi"], scores["clustering_accuracy"]) > 0.85
    unlabelled = cli("evaluate", "run", *study_files, "--json").json
    assert "linear_accuracy" not in unlabelled
    assert unlabelled["retrieval_chance_top1"] == 1 / 22  # a quarter is held out, so chance finds 45% in the top ten
    assert unlabelled["retrieval_top10"] > 0.9


def test_images_from_a_folder_to_scores(cli, photos):
    options = ["--method", "coconet", "--epochs", 2, "--seed", 3, "--views", "l,ab", "--device", "cpu"]
    cli("fit", photos, "--out", "run", *options)
    config = json.loads(Path("run/run.json").read_text())
    assert (config["seed"], config["steps"], load("run").view_names_) == (3, 2, ["l", "ab"])
    assert {"loss", "consistency", "effective_rank"} <= set(pd.read_json("run/metrics.jsonl", lines=True))
    assert "also a test sample" in cli("evaluate", "run", photos, "--test", photos, code=2).err
    result = cli("evaluate", "run", photos)
    assert "3 classes ('across', 'checks', 'down')" in result.err
    assert "linear accuracy" in result.out
    assert "no labels" in cli("evaluate", "run", photos / "down", code=2).err


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind, name)
        for kind in ("images", "tables", "graphs", "video")
        for name in recipes.names(kind)
        if name != "kernel"
    ],
)
def test_every_recipe_trains_saves_and_embeds(cli, data_of, kind, name):
    data = data_of(kind)
    choice, embeddings = ["--recipe" if name.startswith(("paper", "vgg")) else "--method", name], []
    if name.startswith(("vgg", "paper-resnet")):
        choice += ["--views", "l"]
    if kind == "video":
        choice += ["--set", "data.size=32", "--set", "moments=2", "--set", "encoder.head=[64, 32]"]
    for steps in (0, 3):
        cli("fit", *data, "--out", steps, *choice, "--set", f"steps={steps}", "--set", "batch_size=8")
        embeddings.append(load(str(steps)).transform(data))
    assert np.isfinite(embeddings).all()
    assert not np.allclose(*embeddings)


def test_a_recipe_file_can_put_mfetchs_term_on_images(cli, photos):
    Path("mine.toml").write_text(
        "[terms.feature]\nweight = 0.5\n[terms.consistency]\nweight = 0\n[training]\nsteps = 2"
    )
    cli("fit", photos, "--out", "run", "--recipe", "mine.toml")
    history = load("run").history_
    assert history.step.iloc[-1] == 2
    assert {"feature", "cross_view"} <= set(history)
    assert "consistency" not in history


def test_minutes_fix_a_step_count_that_repeats(cli, study_files):
    started = time.perf_counter()
    cli("fit", *study_files, "--out", "timed", "--minutes", 0.02)
    assert time.perf_counter() - started < 60
    steps = json.loads(Path("timed/run.json").read_text())["recipe"]["training"]["steps"]
    cli("fit", *study_files, "--out", "counted", "--set", f"training.steps={steps}")
    assert load("timed").n_iter_ == steps
    assert np.array_equal(load("timed").transform(study_files), load("counted").transform(study_files))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit nowhere --out run", "nowhere: no such file"),
        ("fit empty --out run", "empty: no images"),
        ("fit . --out run", "name each file"),
        ("fit rna.csv --out run", "at least two"),
        ("fit rna.csv rna.csv --out run", "both be the view"),
        ("fit long.csv short.csv --out run", "long.csv has 20, short.csv has 19"),
        ("fit TABLES --out run --colour", "No such option"),
        ("fit TABLES --out run --set training.batchsize=3", "Did you mean 'training.batch_size'"),
        ("fit TABLES --out run --set nonsense=3", "Unknown setting 'nonsense'"),
        ("fit TABLES --out run --set terms.magic.weight=1", "Unknown term 'magic'"),
        ("fit TABLES --out run --set temperature=1", "Name it in full"),
        ("fit TABLES --out run --set training.rate=-1", "training.rate is wrong"),
        ("fit TABLES --out run --set training.rate=inf", "finite"),
        ("fit TABLES --out run --set training.rate", "KEY=VALUE"),
        ("fit TABLES --out run --set data.neighbours=0 --set shared=false", "between = 'fused'"),
        ("fit TABLES --out run --recipe cmc --set training.rate=1e38", "diverged"),
        ("fit TABLES --out run --recipe papr", "Did you mean 'paper'"),
        ("fit TABLES --out run --recipe rna.csv", "rna.csv: cannot be read as a TOML recipe"),
        ("fit TABLES --out run --method pls", "Unknown method"),
        ("fit TABLES --out run --views rna,dna", "Unknown view 'dna'"),
        ("fit TABLES --out run --drop absent", "Unknown column 'absent'"),
        ("fit TABLES --out run --device tpu", "not available"),
        ("fit TABLES --out run --minutes 0", "above 0"),
        ("fit TABLES --out run --minutes 1 --epochs 1", "Give one"),
        ("fit TABLES --out run --epochs 0 --set steps=2", "Give one"),
        ("fit TABLES --out rna.csv", "is a file"),
        ("fit TABLES --out rna.csv/run", "cannot be written"),
        ("embed empty TABLES --out z.npz", "not a run"),
        ("embed empty TABLES --out z.txt", ".npz, .csv, .parquet"),
        ("embed empty TABLES --out rna.csv", "also an input"),
    ],
)
def test_a_mistake_exits_2_with_one_message(cli, study, study_files, arguments, message):
    Path("empty").mkdir()
    study[0]["rna"][:20].to_csv("long.csv", index=False)
    study[0]["drugs"][:19].to_csv("short.csv", index=False)
    assert message in cli(*arguments.replace("TABLES", "rna.csv drugs.csv").split(), code=2).err
    assert not Path("run").exists()


def test_fit_replaces_only_a_run_and_only_when_told(cli, study_files):
    cli("fit", *study_files, "--out", "run")
    Path("run/notes.txt").write_text("mine")
    weights = Path("run/weights.safetensors")
    before = weights.read_bytes()
    assert "--overwrite" in cli("fit", *study_files, "--out", "run", "--seed", 1, code=2).err
    cli("fit", study_files[0], "--out", "run", "--overwrite", code=2)
    assert "not a run" in cli("fit", *study_files, "--out", ".", "--overwrite", code=2).err
    assert weights.read_bytes() == before
    cli("fit", *study_files, "--out", "run", "--seed", 1, "--overwrite")
    assert weights.read_bytes() != before
    assert Path("run/notes.txt").read_text() == "mine"


def test_a_damaged_or_newer_run_and_the_wrong_kind_of_data_are_named(cli, study_files, photos):
    cli("fit", *study_files, "--out", "run")
    assert "takes tables" in cli("embed", "run", photos, "--out", "z.npz", code=2).err
    Path("run/weights.safetensors").write_bytes(b"broken")
    assert "weights.safetensors: cannot be read" in cli("evaluate", "run", *study_files, code=2).err
    Path("run/run.json").write_text('{"format_version": 99}')
    assert "newer manyview" in cli("evaluate", "run", *study_files, code=2).err


def test_ids_stay_text_in_a_spreadsheet(cli, study):
    awkward = {"s000": "=1+1", "s001": "007", "s002": 'a,"b"', "s003": "-5"}
    for name, frame in study[0].items():
        frame.rename(index=awkward).to_csv(f"{name}.csv")
    cli("fit", "rna.csv", "drugs.csv", "--out", "run")
    assert "as a formula" in cli("embed", "run", "rna.csv", "--out", "z.csv").err
    assert pd.read_csv("z.csv", dtype=str).id[:4].tolist() == ["'=1+1", "007", 'a,"b"', "-5"]


@pytest.mark.parametrize("kind", ["tables", "images", "graphs"])
def test_fit_in_python_gives_the_run_of_the_command(cli, data_of, kind, tiny_default):
    cli("fit", *data_of(kind), "--out", "run", "--seed", 3, "--set", "steps=2")
    model = manyview.fit(data_of(kind), random_state=3, settings={"steps": 2}, out="other")
    assert type(model) is type(load("run"))
    np.testing.assert_array_equal(model.transform(data_of(kind)), load("run").transform(data_of(kind)))
    assert (
        "had already finished"
        in cli("fit", *data_of(kind), "--out", "other", "--seed", 3, "--set", "steps=2", "--resume").out
    )


def test_the_example_of_fit_runs():
    assert doctest.testmod(sys.modules[manyview.fit.__module__]) == (0, 4)
