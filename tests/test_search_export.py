"""Taking an embedding elsewhere: search, files and trackers."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from made import make_molecules, make_views
from manyview import MFETCH, CoCoNet, InputError, load, read_embedding
from manyview.runs import outputs
from manyview.runs.model import Model

SMALL = {"channels": [16, 32, 32], "steps": 3}


@pytest.fixture(scope="module")
def model(photos):
    return CoCoNet(settings=SMALL, verbose=False).fit(photos)


@pytest.mark.parametrize(("metric", "name"), [("cosine", "cosine"), ("l1", "cityblock")])
def test_search_by_id_equals_scipys_distances(model, photos, metric, name):
    frame = model.embed(photos)
    distances = pd.Series(cdist(frame.iloc[[7]], frame, name)[0], frame.index).sort_values()[1:6]
    for data in (photos, frame):
        found = model.search(data, frame.index[7], 5, metric=metric)
        assert list(found.id) == list(distances.index)
        np.testing.assert_allclose(found.distance, distances, rtol=1e-3)


def test_stored_embeddings_are_reused_until_a_file_or_the_run_changes(cli, model, photos, monkeypatch):
    model.save("run")
    shutil.copytree(photos, "photos")
    shutil.copy("photos/down/01.png", "new.png")
    first = cli("search", "run", "photos", "--query", "down/01.png", "--json").json
    assert cli("search", "run", "photos", "--query", "new.png", "--json").json[0]["id"] == "down/01.png"
    for name in ("z.npz", "z.csv", "z.parquet"):
        cli("embed", "run", "photos", "--out", name)
    with monkeypatch.context() as patch:
        patch.setattr(Model, "embed", None)
        for data in ("photos", "z.npz", "z.csv", "z.parquet"):
            again = cli("search", "run", data, "--query", "down/01.png", "--json").json
            assert [row["id"] for row in again] == [row["id"] for row in first]
    shutil.copy("new.png", "photos/checks/02.png")
    assert "checks/02.png" in cli("search", "run", "photos", "--query", "down/01.png", "-k", 1).out
    assert len(cli("search", "run", "photos", "--query", "new.png", "--layer", "high", "--json").json) == 10
    cli("fit", "photos", "--method", "coconet", "--out", "other", "--epochs", 0, "--set", "channels=[16, 32, 32]")
    for name in ("z.npz", "z.parquet"):
        assert "not this run's" in cli("search", "other", name, "--query", "new.png", code=2).err
    assert "is no id" in cli("search", "run", "photos", "--query", "down/99.png", code=2).err


def test_a_query_in_one_view_finds_its_sample_in_another(cli):
    views, _ = make_views(noise=0.02)
    for name, frame in views.items():
        frame.to_csv(f"{name}.csv")
    views["rna"].iloc[[5, 9]].to_csv("new.csv")
    cli("fit", "rna.csv", "drugs.csv", "--out", "run")
    found = cli("search", "run", "drugs.csv", "--query", "new.csv", "-k", 1, "--json").json
    assert [(row["query"], row["id"]) for row in found] == [("s005", "s005"), ("s009", "s009")]
    found = cli("search", "run", "rna.csv", "drugs.csv", "--query", "s005", "--views", "rna,drugs", "--json").json
    assert found[0]["id"] == "s005"


def test_search_by_smiles_and_by_clip(cli, molecules, clips):
    cli("fit", molecules, "--out", "run", "--epochs", 0)
    best = cli("search", "run", molecules, "--query", make_molecules(5).smiles[4], "--json").json[0]
    assert best["distance"] < 1e-5
    assert "RDKit" in cli("export", "run", "--out", "m.onnx", code=2).err
    assert not Path("m.onnx").exists()
    assert CoCoNet(epochs=0).fit(clips).search(clips, clips / "down/01.mp4", 1).id[0] == "down/01.mp4"


@pytest.mark.filterwarnings("ignore::manyview.InputWarning")
@given(ids=st.lists(st.text("=+-@'\",a0 é\n", min_size=1, max_size=4), min_size=1, max_size=8, unique=True))
def test_any_id_survives_a_csv_and_none_is_a_formula(tmp_path_factory, ids):
    path, ids = tmp_path_factory.mktemp("csv") / "z.csv", [*ids, "007", "NA", "=1", "'=1"]
    outputs.write_embedding(path, ids, np.array_split(np.ones((len(ids), 2), np.float32), 2))
    assert list(read_embedding(path).index) == ids
    assert not pd.read_csv(path, converters={"id": str}).id.str.match(r"[=@]|[-+].*[a=]").any()


def test_a_callback_and_tensorboard_get_the_log(cli, study, study_files):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    records = []
    history = MFETCH(epochs=30, callback=records.append).fit(study[0]).history_
    pd.testing.assert_frame_equal(pd.DataFrame(records), history)
    cli("fit", *study_files, "--out", "run", "--epochs", 30, "--tensorboard", "logs")
    losses = EventAccumulator("logs").Reload().Scalars("loss")
    assert [event.step for event in losses] == list(history.step)
    assert [event.value for event in losses] == pytest.approx(list(load("run").history_.loss))
    with pytest.raises(InputError, match="neighbours"):
        load("run").search(study[0], "s001", 0)
