"""Stopping a run, and going on with it."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from made import from_scratch
from manyview import MFETCH, InputError, load
from manyview.core.files import handling
from manyview.nn.training.trainer import Trainer
from manyview.runs import checkpoints, fitting, folder

SMALL = {
    "tables": ["--recipe", "paper"],
    "images": ["--set", "channels=[16, 16, 16]", "--set", "cross_view.negatives=30"],
    "graphs": ["--method", "gloco-ad-gcl", "--set", "edge_adversary.width=8", "--set", "encoder.width=8"],
    "video": ["--set", "channels=[16, 16, 16]", "--set", "data.size=32", "--set", "moments=2"],
}
SHORT = ["--set", "steps=25", "--set", "batch_size=8"]
TRAINED = ["--epochs", 30]  # the default for tables takes no step


def assert_same_run(first, second):
    assert sorted(os.listdir(first)) == sorted(os.listdir(second))  # noqa: PTH208
    for name in (folder.WEIGHTS, folder.STATE):
        assert Path(first, name).read_bytes() == Path(second, name).read_bytes()
    pd.testing.assert_frame_equal(*(load(run).history_.drop(columns="seconds") for run in (first, second)))


@pytest.fixture
def at_step(monkeypatch):
    """Does something once, just before a step."""
    real, actions = Trainer.step, {}

    def step(self, number):
        actions.pop(number, lambda trainer: None)(self)
        return real(self, number)

    monkeypatch.setattr(Trainer, "step", step)
    return actions


@pytest.mark.parametrize("kind", SMALL)
def test_signals_save_and_resuming_gives_the_same_bits(cli, data_of, at_step, kind):
    command = ["fit", *data_of(kind), *from_scratch(kind), *SMALL[kind], *SHORT, "--out"]
    cli(*command, "alone")
    for step, number in ((4, signal.SIGINT), (17, signal.SIGTERM)):
        at_step[step] = lambda trainer, number=number: signal.raise_signal(number)
        assert "--resume" in cli(*command, "run", "--resume", code=128 + number).err
    assert "--resume" in cli("embed", "run", *data_of(kind), "--out", "z.npz", code=2).err
    at_step[17] = lambda trainer: pytest.fail("a step was taken twice")
    cli(*command, "run", "--resume")
    assert_same_run("run", "alone")
    assert "already finished" in cli(*command, "run", "--resume").out


@pytest.mark.parametrize(("handler", "code"), [(signal.SIG_DFL, 129), (signal.SIG_IGN, 0)])
def test_a_closed_terminal_saves_a_checkpoint_except_under_nohup(cli, study_files, at_step, handler, code):
    at_step[4] = lambda trainer: signal.raise_signal(signal.SIGHUP)
    with handling([signal.SIGHUP], handler):
        cli("fit", *study_files, *TRAINED, "--out", "run", code=code)
    assert Path("run", folder.CHECKPOINT).exists() == bool(code)


def test_fine_tuning_resumes_too(cli, photos, at_step):
    cli("fit", photos, "--method", "coconet", "--out", "start", "--epochs", 0, *SMALL["images"])
    cli("finetune", "start", photos, *SHORT, "--out", "alone")
    at_step[9] = lambda trainer: signal.raise_signal(signal.SIGINT)
    cli("finetune", "start", photos, *SHORT, "--out", "run", code=130)
    cli("finetune", "start", photos, *SHORT, "--out", "run", "--resume")
    assert_same_run("run", "alone")


def test_other_data_or_settings_or_a_second_run_are_refused(cli, study_files, at_step):
    command = ["fit", *study_files, *TRAINED, "--out", "run"]

    def intrude(trainer):
        assert "another run" in cli(*command, "--resume", code=2).err
        signal.raise_signal(signal.SIGINT)

    at_step[3] = intrude
    cli(*command, code=130)
    assert "Go on with --resume" in cli(*command, code=2).err
    assert (
        "training.rate = 0.5, and now it is 0.1" in cli(*command, "--resume", "--set", "training.rate=0.1", code=2).err
    )
    assert "seed = 0" in cli(*command, "--resume", "--seed", 1, code=2).err
    frame = pd.read_csv(study_files[0])
    frame.iloc[50, 3] += 1
    frame.to_csv(study_files[0], index=False)
    assert "values differ" in cli(*command, "--resume", code=2).err


def test_an_infinity_in_an_optimiser_is_never_saved(cli, study_files, at_step, monkeypatch):
    """Adam then divides by it, so the weights stay finite and stop learning."""
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "COST_SHARE", np.inf)
    at_step[15] = lambda trainer: trainer.optimizers[-1].square0.fill_(np.inf)
    command = ["fit", *study_files, "--set", "optimizer=adamw", "--out"]
    assert "diverged" in cli(*command, "run", code=2).err
    cli(*command, "run", "--resume")
    cli(*command, "alone")
    assert_same_run("run", "alone")


def test_a_nan_or_a_full_disk_keeps_the_last_checkpoint_and_the_old_run(cli, study_files, at_step, monkeypatch):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "COST_SHARE", np.inf)
    command = ["fit", *study_files, *TRAINED, "--overwrite", "--out"]
    cli(*command, "alone")
    cli(*command, "run", "--set", "n_components=3")
    at_step[15] = lambda trainer: trainer.weights[0].data.fill_(np.nan)
    assert "diverged" in cli(*command, "run", code=2).err

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        assert "checkpoint.safetensors: No space" in cli(*command, "run", "--resume", code=2).err
    assert load("run").model_.width == 3
    at_step[10] = lambda trainer: pytest.fail("a step was taken twice")
    cli(*command, "run", "--resume")
    assert_same_run("run", "alone")


@pytest.mark.parametrize("moved", range(5))
def test_a_run_that_is_killed_while_it_replaces_another_is_whole(cli, study, study_files, monkeypatch, moved):
    cli("fit", *study_files, "--out", "run", "--set", "n_components=3")
    real, calls = Path.replace, iter(range(9))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *paths: real(*paths) if next(calls) < moved else sys.exit(9))
        cli("fit", *study_files, "--out", "run", "--set", "n_components=5", "--overwrite", code=9)
    assert load("run").transform(study[0]).shape[1] == (5 if moved else 3)


def test_kill_9_at_random_moments(cli, study_files):
    arguments = ["fit", *map(str, study_files), "--method", "coconet", "--set", "steps=300", "--resume", "--out"]
    program = "from manyview import cli; from manyview.runs import checkpoints as c; "
    program += "c.LEAST_SECONDS = 0; c.COST_SHARE = 1e9; cli.main()"
    generator = random.Random(0)
    for wait_for in ("run", "run/checkpoint.safetensors", "run/checkpoint.safetensors"):
        stamp = Path(wait_for).exists() and Path(wait_for).stat().st_mtime_ns
        with subprocess.Popen([sys.executable, "-c", program, *arguments, "run"]) as process:
            while process.poll() is None and (Path(wait_for).exists() and Path(wait_for).stat().st_mtime_ns) == stamp:
                time.sleep(0.01)
            time.sleep(generator.uniform(0, 0.1))
            process.kill()
    cli(*arguments, "run")
    cli(*arguments, "alone")
    assert_same_run("run", "alone")


def test_python_keeps_checkpoints_and_opens_its_finished_run(study, at_step, tmp_path):
    frame, run = pd.concat(study[0].values(), axis=1), tmp_path / "run"
    model = MFETCH(views={name: list(view) for name, view in study[0].items()}, epochs=30)
    at_step[9] = lambda trainer: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        model.fit(frame, out=run)
    at_step[9] = lambda trainer: pytest.fail("a step was taken twice")
    resumed = model.fit(frame, out=run, resume=True).transform(frame)
    np.testing.assert_array_equal(model.fit(frame, out=run, resume=True).transform(frame), resumed)
    with pytest.raises(InputError, match="values differ"):
        model.fit(frame + 1, out=run, resume=True)
    at_step.clear()
    np.testing.assert_array_equal(model.fit(frame).transform(frame), resumed)
    np.testing.assert_array_equal(load(run).transform(frame), resumed)


def test_a_damaged_checkpoint_is_named(cli, study_files, at_step):
    at_step[3] = lambda trainer: signal.raise_signal(signal.SIGINT)
    cli("fit", *study_files, *TRAINED, "--out", "run", code=130)
    os.truncate("run/checkpoint.safetensors", 3000)
    assert "checkpoint.safetensors: cannot be read" in cli("fit", *study_files, "--out", "run", "--resume", code=2).err
    cli("fit", *study_files, "--out", "run", "--overwrite")


def test_a_signal_after_the_last_step_saves_the_run_and_still_stops(study, monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "_settle_batch_norm", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        MFETCH(epochs=30).fit(study[0], out=tmp_path / "run")
    assert load(tmp_path / "run").n_iter_ == 30


def test_a_seed_that_was_drawn_at_random_is_taken_up_again(study, at_step, tmp_path):
    at_step[9] = lambda trainer: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        MFETCH(epochs=30, random_state=None).fit(study[0], out=tmp_path / "run")
    model = MFETCH(epochs=30, random_state=None).fit(study[0], out=tmp_path / "run", resume=True)
    np.testing.assert_array_equal(
        *(one.transform(study[0]) for one in (model, MFETCH(epochs=30, random_state=model.model_.seed).fit(study[0])))
    )


def test_resume_with_overwrite_can_be_repeated_and_a_doubled_signal_still_saves(cli, study_files, at_step):
    command = ["fit", *study_files, *TRAINED, "--out", "run", "--resume", "--overwrite"]
    cli(*command, "--seed", 1)
    at_step[5] = lambda trainer: [signal.raise_signal(signal.SIGINT) for _ in range(2)]
    assert "will be replaced" in cli(*command, code=130).err
    assert "Going on from step 6" in cli(*command).err
    assert "already finished" in cli(*command).out
