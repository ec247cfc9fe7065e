"""Runs that earlier versions saved still open, and damaged ones are named. Never save the kept ones anew."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from keep_runs import DATA, KEPT
from made import assert_same_embedding
from manyview import InputError, load
from manyview.runs import folder


@pytest.mark.parametrize("version", sorted(path.name for path in KEPT.glob("format-*")))
@pytest.mark.parametrize("name", DATA)
def test_a_kept_run_gives_what_it_gave(monkeypatch, version, name):
    monkeypatch.chdir(KEPT / version)
    try:
        model = load(f"runs/{name}")
    except InputError as error:
        if "pip install rdkit" not in str(error):
            raise
        pytest.skip("this RDKit computes other features, so the run is rightly refused")
    # Decoders round a little differently from one processor to another.
    assert_same_embedding(model.transform(DATA[name]), np.load(f"runs/{name}.npy"), 0.05 if name == "video" else 1e-3)
    assert len(model.history_) and model.model_.training_state
    if hasattr(model, "predict"):
        pd.testing.assert_frame_equal(
            model.predict(DATA[name]), pd.read_csv(f"runs/{name}.csv"), check_dtype=False, atol=0.01
        )


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(KEPT / "format-1/runs/images", tmp_path / "run")


@pytest.mark.parametrize("file", [folder.CONFIG, folder.WEIGHTS, folder.STATE, folder.METRICS])
@pytest.mark.parametrize("damage", ["lost", "cut", "pickle"])
def test_a_damaged_file_is_named(run, file, damage):
    content = (run / file).read_bytes()
    (run / file).write_bytes(content[: len(content) // 2 + 3] if damage == "cut" else b"\x80\x04N.")
    if damage == "lost":
        (run / file).unlink()
    with pytest.raises(InputError, match=file):
        load(run)


@pytest.mark.parametrize("file", [folder.WEIGHTS, folder.STATE])
def test_one_changed_number_is_noticed(run, file):
    content = bytearray((run / file).read_bytes())
    content[-40] ^= 1
    (run / file).write_bytes(content)
    with pytest.raises(InputError, match=f"{file}.*have changed"):
        load(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(format_version=99), "newer manyview"),
        (lambda config: config.update(kind="os"), "Unknown kind of data"),
        (lambda config: config["recipe"]["encoder"].update(kind="os.system"), "Unknown encoder.kind"),
        (lambda config: config["recipe"]["encoder"].update(channels=[5, 5]), "damaged"),
        (lambda config: config.pop("views"), "damaged"),
    ],
)
def test_a_config_that_is_newer_or_names_other_code_is_refused(run, change, message):
    change(config := json.loads((run / folder.CONFIG).read_text()))
    (run / folder.CONFIG).write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        load(run)
