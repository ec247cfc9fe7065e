import json
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings

import peer_support  # noqa: F401
from made import make_molecules, make_pictures, make_views, moving_frames, write_clip
from manyview.cli import main
from manyview.core.randomness import seeded
from manyview.data.tables.settings import Settings

settings.register_profile("quick", derandomize=True, max_examples=15, deadline=None, database=None)
settings.load_profile("quick")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in a scratch folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as exit_:
            main(list(map(str, arguments)))
        result = Result(exit_.value.code, *capsys.readouterr())
        assert result.code == code, result.err
        if code == 2:
            assert not result.out
            assert result.err.count("Error:") == 1
        return result

    return run


@pytest.fixture
def study():
    """Two named views of 90 samples in three classes."""
    return make_views()


@pytest.fixture
def study_files(study, tmp_path):
    views, labels = study
    for name, frame in {**views, "labels": labels}.items():
        frame.to_csv(tmp_path / f"{name}.csv")
    return [tmp_path / f"{name}.csv" for name in views]


@pytest.fixture
def mudata():
    return pytest.importorskip("mudata")


@pytest.fixture
def molecules(tmp_path):
    make_molecules(150)[["id", "smiles", "solubility"]].to_csv(tmp_path / "molecules.csv", index=False)
    return tmp_path / "molecules.csv"


@pytest.fixture
def data_of(request):
    """The command line's DATA for a kind of data."""
    fixtures = {"images": "photos", "tables": "study_files", "graphs": "molecules", "video": "clips"}
    return lambda kind: list(np.atleast_1d(request.getfixturevalue(fixtures[kind])))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of 60 pictures in three class folders."""
    folder = tmp_path_factory.mktemp("photos")
    for number, (picture, label) in enumerate(zip(*make_pictures(60), strict=True)):
        (folder / label).mkdir(exist_ok=True)
        picture.save(folder / label / f"{number:02}.png")
    return folder


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """24 clips, whose class is the way that they move."""
    folder = tmp_path_factory.mktemp("clips")
    for number in range(24):
        label, step = [("across", (2, 0)), ("down", (0, 2)), ("still", (0, 0))][number % 3]
        write_clip(folder / label / f"{number:02}.mp4", moving_frames(10, step, seed=number))
    return folder


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The folder of a tiny timm model with random weights, for images of 32 px."""
    import timm

    folder = tmp_path_factory.mktemp("backbone")
    with seeded(0):
        network = timm.create_model("test_vit", img_size=32)
    network.pretrained_cfg |= {"input_size": (3, 32, 32), "crop_pct": 0.9}
    timm.models.save_for_hf(network, folder, model_args={"img_size": 32}, safe_serialization=True)
    return folder


@pytest.fixture
def tiny_default(tiny_backbone, tmp_path_factory, monkeypatch):
    """Puts the tiny model in the place of the default backbone."""
    (folder := tmp_path_factory.mktemp("weights")).joinpath(Settings().image_model).symlink_to(tiny_backbone)
    monkeypatch.setenv("MANYVIEW_WEIGHTS", str(folder))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MANYVIEW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
