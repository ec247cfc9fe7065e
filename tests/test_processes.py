"""Several processes under torchrun, on the loopback address."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from safetensors.torch import load_file

import shared_steps
import watched_worker
from made import assert_same_distances, assert_same_embedding, from_scratch, make_scenes, write_voc
from manyview import load, read_embedding
from manyview.core.settings import plugins
from manyview.runs.recipe import Recipe
from trainers import assert_same_step

PATIENCE = 240  # seconds
TRAINING = ["--method", "coconet", "--set", "steps=120", "--set", "cross_view.negatives=20", "--device", "cpu"]


def torchrun(*arguments, processes=2, restarts=0):
    options = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options += [f"--nproc-per-node={processes}", f"--max-restarts={restarts}"]
    loopback = "lo" if sys.platform == "linux" else "lo0"
    return subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *options, *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finished(process, succeeds=True):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    finally:
        process.terminate()
    assert (process.returncode == 0) == succeeds, err[-6000:]
    return out, err


def wait_for_checkpoint(process):
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and not Path("run/checkpoint.safetensors").exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def test_two_processes_take_the_steps_of_one_for_every_term(tmp_path, subtests):
    write_voc(tmp_path / "scenes", make_scenes(6))
    finished(torchrun(shared_steps.__file__, tmp_path))
    for case in shared_steps.CASES:
        with subtests.test(case):
            first, second = (load_file(tmp_path / f"{case}.{rank}") for rank in range(2))
            alone = shared_steps.steps(case, tmp_path)
            assert_same_step(first, alone, 2e-3)
            assert first["later"].item() == pytest.approx(alone["later"].item(), rel=0.02, abs=0.01)
            assert torch.equal(first["state"], second["state"])
    recipes = [Recipe.resolve(kind, method) for kind, method, _ in shared_steps.CASES.values() if kind != "scenes"]
    used = {name for recipe in recipes for name, term in recipe.terms.items() if term.weight}
    assert used | {"detector"} == set(plugins("manyview.nn.terms"))


def test_a_killed_worker_is_restarted_and_resumes(cli, study, study_files):
    command = [watched_worker.__file__, "fit", *study_files, *TRAINING, "--out", "run"]
    wait_for_checkpoint(process := torchrun(*command, restarts=1))
    psutil.Process(process.pid).children()[-1].kill()
    out, err = finished(process)
    assert out.count("Saved run") == 1
    assert "Going on from step" in err
    assert err.count(watched_worker.ENDED) >= 2
    cli("fit", *study_files, *TRAINING, "--out", "alone")
    assert_same_distances(*(load(run).transform(study[0]) for run in ("run", "alone")), 0.02)


def test_a_run_stops_on_three_processes_and_goes_on_in_one(cli, study, study_files):
    command = ["fit", *study_files, *TRAINING, "--out", "run"]
    wait_for_checkpoint(process := torchrun(watched_worker.__file__, *command, processes=3))
    process.send_signal(signal.SIGTERM)
    _, err = finished(process, succeeds=False)
    assert err.count("Stopped after step") == 1
    assert err.count(watched_worker.ENDED) == 3
    cli(*command, "--resume")
    cli("fit", *study_files, *TRAINING, "--out", "alone")
    assert_same_distances(*(load(run).transform(study[0]) for run in ("run", "alone")), 0.02)


@pytest.mark.parametrize("kind", ["graphs", "video"])
def test_reading_a_time_budget_and_embedding_are_shared(cli, data_of, monkeypatch, tmp_path, kind):
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / "cache"))
    options = [*from_scratch(kind), "--minutes", 0.12, "--set", "batch_size=8", "--out", "run"]
    finished(torchrun("-m", "manyview", "fit", *data_of(kind), *options))
    assert (
        finished(torchrun("-m", "manyview", "embed", "run", *data_of(kind), "--out", "two.npz"))[0].count("Saved") == 1
    )
    cli("embed", "run", *data_of(kind), "--out", "one.npz")
    pd.testing.assert_frame_equal(read_embedding("two.npz"), read_embedding("one.npz"), atol=1e-3)


def test_two_processes_describe_photos_as_one_does(cli, photos, tiny_default, monkeypatch, tmp_path):
    for run in ("two", "one"):
        monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / f"cache of {run}"))
        command = ["fit", photos, "--epochs", 0, "--device", "cpu", "--out", run]
        cli(*command) if run == "one" else finished(torchrun("-m", "manyview", *command))
    assert_same_distances(load("two").transform(photos), load("one").transform(photos))


def test_other_verbs_refuse_torchrun(cli, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "any")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "without torchrun" in cli("demo", code=2).err


def test_one_process_under_torchrun_which_on_a_gpu_takes_nccl(cli, photos):
    options = ["--set", "steps=3", "--set", "precision=float32", "--set", "optimizer=sgd"]
    command = ["fit", photos, "--method", "coconet", *options, "--out"]
    finished(torchrun("-m", "manyview", *command, "run", processes=1))
    cli(*command, "alone")
    assert_same_embedding(*(load(run).transform(photos) for run in ("run", "alone")), 0.01)
