"""Files of one run are not taken for another's."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from keep_runs import KEPT
from manyview import MFETCH, InputError, load, read_embedding
from manyview.core.files import tensor_metadata
from manyview.core.tensor_files import read_tensors, write_tensors
from manyview.runs import folder, outputs

FILES = [folder.CONFIG, folder.WEIGHTS, folder.STATE, folder.METRICS]


@pytest.fixture
def runs(cli, study, study_files):
    for seed, name in enumerate(("run", "other")):
        MFETCH(3, epochs=3, random_state=seed).fit(study[0]).save(name)


@pytest.mark.parametrize("file", FILES)
def test_a_file_of_another_run_is_named(cli, runs, study_files, file):
    for run in ("run", "other"):
        cli("search", run, *study_files, "--query", "s001")
    shutil.copy(f"other/{file}", "run")
    with pytest.raises(InputError, match=f"run/{file}: .*damaged"):
        load("run")
    assert "damaged" in cli("search", "run", *study_files, "--query", "s001", code=2).err


@pytest.mark.parametrize("file", FILES)
def test_a_file_of_another_run_is_named_in_format_1(tmp_path, file):
    run = shutil.copytree(KEPT / "format-1/runs/images", tmp_path / "run")
    shutil.copy(KEPT / "format-1/runs/tables" / file, run)
    with pytest.raises(InputError, match=f"{file}.*damaged"):
        load(run)


def test_a_loaded_model_does_not_change_with_its_files(runs, study):
    model = load("run")
    before = model.transform(study[0])
    for name in (folder.WEIGHTS, folder.STATE):
        with Path("run", name).open("r+b") as file:
            file.write(Path("other", name).read_bytes())
    np.testing.assert_array_equal(model.transform(study[0]), before)


def test_the_digest_covers_the_preprocessing_and_outlasts_saving(study, tmp_path):
    settings = {"encoder.start": "random"}
    first, second = (
        MFETCH(3, epochs=0, settings=settings).fit({name: view + shift for name, view in study[0].items()})
        for shift in (0, 5)
    )
    first.save(tmp_path / "run")
    assert load(tmp_path / "run").model_.digest() == first.model_.digest() != second.model_.digest()
    with pytest.raises(InputError, match="not this run's"):
        second.search(first.embed(study[0]), "s001")


def test_search_knows_a_csvs_run_on_another_machine(cli, runs, study, study_files, monkeypatch, tmp_path):
    cli("embed", "run", *study_files, "--out", "z.csv")
    Path("copy.csv").write_bytes(Path("z.csv").read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / "elsewhere"))
    study[0]["rna"][:1].to_csv("new.csv")
    for query in ("s001", "new.csv"):
        found = cli("search", "run", *study_files, "--query", query).out
        assert cli("search", "run", "copy.csv", "--query", query).out == found
        assert "not this run's" in cli("search", "other", "copy.csv", "--query", query, code=2).err
    pd.read_csv("z.csv").to_csv("saved-again.csv", index=False)
    cli("search", "run", "saved-again.csv", "--query", "s001")
    assert "which run" in cli("search", "other", "saved-again.csv", "--query", "new.csv", code=2).err


@pytest.mark.parametrize("first", [0, -0.1, 1, 1e-30, 123456789])
def test_naming_its_run_changes_no_number_of_a_csv(tmp_path, first):
    values, run = np.float32([[first, 2], [3, 4]]), "ab" * 16
    outputs.write_embedding(path := tmp_path / "z.csv", ["a", "b"], [values], run)
    frame = pd.read_csv(path)
    assert list(frame.columns) == ["id", "z0", "z1"]
    np.testing.assert_array_equal(frame[["z0", "z1"]].to_numpy(np.float32), values)
    assert read_embedding(path).attrs["run"] == outputs.run_tag(run)


@pytest.mark.parametrize(("text", "cause"), [("id,z1,z0\na,1,2\n", "columns"), ("id,z0,z1\na,1,2\nb,,3\n", "'b' lack")])
def test_a_csv_with_moved_columns_or_missing_numbers_is_refused(tmp_path, text, cause):
    (tmp_path / "z.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_embedding(tmp_path / "z.csv")


def begun_in_format_1(study, run, **options):
    with pytest.raises(KeyboardInterrupt):
        MFETCH(3, callback=lambda record: signal.raise_signal(signal.SIGINT), **options).fit(study[0], out=run)
    record = json.loads(tensor_metadata(path := run / folder.CHECKPOINT)["run"])
    del record["request"]["data.samples_in"], record["recipe"]["data"]["samples_in"]
    write_tensors(read_tensors(path), path, run=json.dumps(record | {"format_version": 1}))


def test_a_checkpoint_resumes_after_a_setting_has_been_added(study, tmp_path):
    begun_in_format_1(study, run := tmp_path / "run", recipe="cmc")
    with pytest.raises(InputError, match="samples_in = auto, and now it is rows"):
        MFETCH(3, recipe="cmc", settings={"data.samples_in": "rows"}).fit(study[0], out=run, resume=True)
    resumed = MFETCH(3, recipe="cmc").fit(study[0], out=run, resume=True)
    np.testing.assert_array_equal(resumed.transform(study[0]), MFETCH(3, recipe="cmc").fit_transform(study[0]))


def test_a_finished_default_run_of_format_1_is_left_alone(study, tmp_path):
    expected = MFETCH(3, settings={"steps": 30}).fit(study[0], out=(run := tmp_path / "run")).transform(study[0])
    config = json.loads((run / "run.json").read_text())
    del config["request"]["training.steps_if_changed"], config["recipe"]["training"]["steps_if_changed"]
    old = config | {"format_version": 1, "digest": config["digest"][: -folder.VIEWS_DIGEST_LENGTH]}
    (run / "run.json").write_text(json.dumps(old))
    np.testing.assert_array_equal(MFETCH(3).fit(study[0], out=run, resume=True).transform(study[0]), expected)


def test_a_checkpoint_of_the_earlier_fusion_is_not_resumed(study, tmp_path):
    begun_in_format_1(study, run := tmp_path / "run", epochs=30)
    with pytest.raises(InputError, match="cannot be resumed"):
        MFETCH(3, epochs=30).fit(study[0], out=run, resume=True)
