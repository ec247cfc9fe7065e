"""What an output may replace, and what is left when writing fails."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from keep_runs import KEPT
from manyview import InputError, compare, load, read_embedding
from manyview.core.files import cache_folder
from manyview.runs import outputs, storing
from manyview.runs.replacing import Output

EMBED = ["embed", "runs/tables", "rna.csv", "drugs.csv"]
PREDICT = ["predict", "runs/classify", "photos"]
REPORT = ["report", "runs/tables", "rna.csv", "drugs.csv"]


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    shutil.copytree(KEPT / "format-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / "cache"))


def assert_refused(cli, command, name, *options, message="--overwrite"):
    before = Path(name).read_bytes()
    assert message in cli(*command, "--out", name, *options, code=2).err
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [(EMBED, "z.npz"), (EMBED, "z.csv"), (EMBED, "z.parquet"), (PREDICT, "p.csv"), (PREDICT, "p.parquet")],
)
def test_only_an_unchanged_output_is_replaced_and_it_keeps_its_permissions(cli, command, name):
    cli(*command, "--out", name)
    Path(name).chmod(0o640)
    cli(*command, "--out", name)
    shutil.copyfile(name, f"copy-{name}")
    cli(*command, "--out", f"copy-{name}")
    Path(name).write_bytes(Path(name).read_bytes().replace(b"0", b"1", 1))
    assert_refused(cli, command, name)
    cli(*command, "--out", name, "--overwrite")
    assert Path(name).stat().st_mode & 0o777 == 0o640


def test_a_users_files_that_look_like_outputs_survive(cli):
    frame = pd.DataFrame({"id": ["a", "b"], "z0": np.float32([0.1, 0.2])})
    frame.to_csv("mine.csv", index=False)
    frame.to_parquet("mine.parquet", index=False)
    np.savez("mine.npz", ids=["a"], embeddings=[[0.1]])
    save_file({"weight": np.ones(2)}, "mine.safetensors")
    for name in ("mine.html", "mine.onnx", "mine.png"):
        Path(name).write_text("<title>manyview report</title>")
    Path("labels.csv").write_text('"id","label","score"\n"a","cat",0.5\n')
    cli(*EMBED, "--out", "z.csv")
    for command, names in (
        (EMBED, "mine.csv mine.parquet mine.npz"),
        (PREDICT, "labels.csv z.csv"),
        (REPORT, "mine.html"),
        (["export", "runs/tables"], "mine.onnx mine.safetensors"),
        (["demo"], "mine.png"),
    ):
        for name in names.split():
            assert_refused(cli, command, name)


def test_python_writes_by_the_same_rule():
    model, files = load("runs/tables"), ["rna.csv", "drugs.csv"]
    for name in ("page.html", "mine.onnx"):
        Path(name).write_text("mine")
    analysis = model.analyse(files)
    for write in (analysis.save, lambda out: model.report(files, out=out), lambda _: model.export("mine.onnx")):
        with pytest.raises(InputError, match="overwrite=True"):
            write("page.html")
    analysis.save("page.html", overwrite=True)
    analysis.save("page.html")
    Path("page.html").write_text(Path("page.html").read_text() + "My notes.")
    with pytest.raises(InputError, match="overwrite=True"):
        analysis.save("page.html")


def test_an_input_or_a_part_of_a_run_is_never_replaced(cli):
    Path("link.csv").symlink_to("rna.csv")
    Path("link.npz").symlink_to("runs/images/run.json")
    Path("photos/notes.csv").write_text("mine")
    assert_refused(cli, EMBED, "rna.csv", "--overwrite", message="also an input")
    assert_refused(cli, EMBED, "link.csv", "--overwrite", message="also an input")
    assert_refused(cli, PREDICT, "photos/notes.csv", "--overwrite", message="folder that is an input")
    assert_refused(cli, EMBED, "link.npz", "--overwrite", message="belongs to a run")
    assert_refused(cli, ["export", "runs/images"], "runs/video/state.safetensors", "--overwrite", message="to a run")
    for _ in range(2):
        cli(*PREDICT, "--out", "photos/predictions.csv")


def test_a_file_that_appears_during_the_work_survives():
    with pytest.raises(InputError, match="--overwrite"), Output(Path("z.csv"), "embed").writing() as draft:
        draft.write_text("ours")
        Path("z.csv").write_text("mine")
    assert Path("z.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["z.npz", "z.parquet", "z.csv"])
def test_an_embedding_of_the_first_release_is_replaced(cli, name):
    run = "" if name == "z.csv" else "4502a14a6f5a37b948bac6bd"
    outputs.write_embedding(Path(name), ["a", "b"], [np.float32([[0.1, 1], [0.3, 0.4]])], run)
    cli(*EMBED, "--out", name)
    assert len(read_embedding(name)) == 12


def test_compare_keeps_a_users_changes_and_stops_on_a_full_disk(cli, monkeypatch):
    command = ["compare", "rna.csv", "drugs.csv", "--set", "n_components=2", "--epochs", 0, "--out", "study"]
    cli(*command)
    Path("study/sweep.png").write_text("mine")
    cli(*command)
    Path("study/results.csv").write_text(Path("study/results.csv").read_text() + "My notes.")
    assert "--overwrite" in cli(*command, code=2).err
    compare(["rna.csv", "drugs.csv"], epochs=0, settings={"n_components": 2}, out="study", overwrite=True)
    assert Path("study/sweep.png").read_text() == "mine"

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(storing, "write_tensors", full)
    assert "No space" in cli(*command, "--seeds", 2, code=2).err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(number):
    program = f"""
import pathlib, signal
from manyview.core.files import staged
signal.signal({number}, signal.SIG_DFL)
with staged(pathlib.Path("z.csv")) as outer, staged(pathlib.Path("z.npz")) as inner:
    outer.write_text("half")
    signal.raise_signal({number})
"""
    before = set(Path().iterdir())
    assert subprocess.run([sys.executable, "-c", program]).returncode == -number
    assert set(Path().iterdir()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only valid text in names")
@pytest.mark.parametrize("ending", ["csv", "npz", "parquet"])
def test_names_that_are_not_utf8_and_looping_links(cli, ending):
    odd = os.fsdecode(b"caf\xe9")
    shutil.copy("photos/down/1.png", f"photos/down/{odd}.png")
    shutil.copytree("runs/classify", odd)
    Path("photos/down/loop.png").symlink_to("loop.png")
    program = ["embed", odd, "photos", "--out"]
    sys.stdout.reconfigure(errors="backslashreplace")  # as the program does
    assert "loop.png" in cli(*program, f"{odd}/z.{ending}").err
    assert r"down/caf\xe9.png" in read_embedding(f"{odd}/z.{ending}").index
    assert r"caf\xe9" in cli("search", odd, "photos", "--query", "down/1.png", "-k", 1).out
    Path(f"loop.{ending}").symlink_to(f"loop.{ending}")
    assert "cannot be written" in cli(*program, f"loop.{ending}", code=2).err
    assert "cannot be written" in cli("finetune", odd, "photos", "--out", f"loop.{ending}", code=2).err


def test_a_damaged_or_unusable_cache_does_not_change_a_search(cli, monkeypatch, tmp_path):
    command = ["search", "runs/tables", "rna.csv", "drugs.csv", "--query", "s001"]
    found = cli(*command).out
    [entry] = cache_folder("embeddings").iterdir()
    with zipfile.ZipFile(entry) as archive:
        numbers = archive.read("embedding.npy")[-40:]
    for damaged in (entry.read_bytes().replace(numbers, numbers[::-1]), b""):
        entry.write_bytes(damaged)
        assert cli(*command).out == found
    monkeypatch.setenv("MANYVIEW_CACHE", "rna.csv")  # in which not even root can make a folder
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "clips"))
    assert cli(*command).out == found
    assert len(list(cache_folder("embeddings").iterdir())) == 1
    monkeypatch.setattr(tempfile, "tempdir", "rna.csv")
    assert cli(*command).out == found
