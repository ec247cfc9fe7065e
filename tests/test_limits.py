"""Input past a limit, and jobs that cannot fit, are refused before the work."""

import gzip
import subprocess
import sys

import numpy as np
import psutil
import pytest
from scipy import sparse

from made import make_views
from manyview import MFETCH, InputError
from manyview.core import memory


@pytest.fixture
def one_gigabyte(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda device=None: 1e9)


def test_too_many_rows_or_columns(cli, study_files):
    for shape, name in (((2, 5_000_001), "5,000,000 columns"), ((100_000_001, 2), "100,000,000 rows")):
        with pytest.raises(InputError, match=name):
            MFETCH().fit([sparse.csr_array(shape, dtype=np.float32)] * 2)
    study_files[0].write_text("id" + ",x" * 5_000_001 + "\n")
    assert "5,000,000 columns" in cli("fit", *study_files, "--out", "run", code=2).err


def test_too_many_frames(cli, clips, monkeypatch, tmp_path):
    monkeypatch.setattr("manyview.views.video.timeline.MOST_FRAMES", 9)
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path))
    assert "more than 9 frames" in cli("fit", clips, "--method", "coconet", "--out", "run", code=2).err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["channels=[5000, 50000]"], "The network needs"),
        (
            ["min_size=512", "max_size=512", "crop=1.0", "directions=48", "channels=[256, 8]"],
            "Lower training.batch_size",
        ),
        (
            ["head=[900000]", "channels=[8, 8]", "batch_size=2", "cross_view.negatives=9", "complementarity.weight=0"],
            "memory bank",
        ),
    ],
)
def test_training_that_cannot_fit(cli, photos, one_gigabyte, tmp_path, settings, message):
    assert (
        message
        in cli("fit", photos, "--method", "coconet", "--out", "run", *(f"--set={one}" for one in settings), code=2).err
    )
    assert not (tmp_path / "run").exists()


def test_a_table_that_cannot_be_decomposed(one_gigabyte):
    view = np.broadcast_to(np.arange(20_000, dtype=np.float32)[:, None], (20_000, 20_000))
    with pytest.raises(InputError, match="GB is free"):
        MFETCH().fit([view, view])


@pytest.mark.skipif(sys.platform != "linux", reason="caps are read on Linux")
def test_a_large_file_under_a_real_cap(tmp_path):
    for name, view in make_views()[0].items():
        view.to_csv(tmp_path / f"{name}.csv")
    with (tmp_path / "rna.csv").open("r+b") as file:
        file.truncate(2_000_000_000)  # a hole, which takes no disk
    program = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2); import manyview.__main__"
    arguments = ["fit", "rna.csv", "drugs.csv", "--out", "run", "--device", "cpu"]
    process = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "rna.csv: reading it needs at least" in process.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="caps are read on Linux")
def test_a_containers_cap_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    (tmp_path / "memory").mkdir()
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        (tmp_path / name).write_text(f"{psutil.Process().memory_info().rss}\n")
    assert memory.free_memory() < psutil.Process().memory_info().rss


def test_a_gzipped_table_counts_at_its_unpacked_size(cli, study_files, monkeypatch, tmp_path):
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"a,b,c,d\n" + b"1,2,3,4\n" * 2_000_000))
    monkeypatch.setattr(memory, "free_memory", lambda device=None: 1e8)
    assert "reading it needs" in cli("fit", "rows.csv.gz", study_files[1], "--out", "run", code=2).err
    monkeypatch.setattr("manyview.io.tables.limits.MOST_ROWS", 100_000)
    assert "100,000 rows" in cli("fit", "rows.csv.gz", study_files[1], "--out", "run", code=2).err
