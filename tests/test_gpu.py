"""A GPU gives what a CPU gives. The other tests also run on one, where there is one."""

from itertools import product

import pytest
import torch
from torch.testing import assert_close

from made import assert_same_embedding, from_scratch, make_scenes, write_voc
from manyview import load
from trainers import assert_same_step, every_recipe, first_step, trainer_on

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("kind", "method"), every_recipe("images", "tables", "graphs"))
def test_each_term_and_gradient_agrees_with_the_cpu(kind, method):
    cpu, gpu = trainer_on("cpu", kind, method), trainer_on("cuda", kind, method)
    gpu.replay, gpu.source.draws_on = None, torch.device("cpu")  # a GPU would draw other random numbers
    for ours, theirs in zip(gpu.encoders, cpu.encoders, strict=True):
        ours.load_state_dict(theirs.state_dict())  # and give the whitening's eigenvectors other signs
    assert_same_step(first_step(gpu), first_step(cpu), 5e-3)


@pytest.mark.parametrize(("kind", "method"), every_recipe("images"))
def test_replayed_steps_equal_ordinary_ones_and_never_wait(kind, method, monkeypatch):
    replayed, ordinary = trainer_on("cuda", kind, method), trainer_on("cuda", kind, method)
    assert replayed.replay
    for number in range(6):
        torch.cuda.set_sync_debug_mode("error" if number > 2 else "default")
        values = replayed.step(number)[0]
        torch.cuda.set_sync_debug_mode("default")
    monkeypatch.setattr("manyview.nn.training.replay.EAGER_STEPS", 6)
    assert_close(values, [ordinary.step(number)[0] for number in range(6)][-1], rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(("kind", "method"), [("images", "coconet"), *every_recipe("tables", "graphs")])
def test_a_seed_repeats_a_run(kind, method):
    first, second = (trainer_on("cuda", kind, method, precision="auto") for _ in range(2))
    for trainer, number in product((first, second), range(5)):
        trainer.step(number)
    assert all(map(torch.equal, first.weights, second.weights))


@pytest.mark.parametrize("kind", ["images", "tables", "graphs"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_from_either_device_opens_on_both(cli, data_of, kind, device):
    cli("fit", *data_of(kind), *from_scratch(kind), "--out", "run", "--set", "steps=12", "--device", device)
    assert_same_embedding(*(load("run", other).transform(data_of(kind)) for other in ("cpu", "cuda")), 2e-4)


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_a_fine_tuned_run_predicts_the_same_on_both(cli, photos, tmp_path, task):
    folder = write_voc(tmp_path / "scenes", make_scenes(8)) if task == "detect" else photos
    cli("fit", photos, "--method", "coconet", "--out", "run", "--epochs", 0)
    cli("finetune", "run", folder, "--task", task, "--set", "steps=20", "--out", "tuned")
    best = (load("tuned", device).predict(folder).groupby("id").score.max() for device in ("cpu", "cuda"))
    assert_same_embedding(*best)


def test_a_backbones_features_agree_with_the_cpus(cli, photos, tiny_backbone):
    cli("fit", photos, "--method", "backbone", "--set", f"image_model={tiny_backbone}", "--out", "run")
    cpu, gpu = (torch.from_numpy(load("run", device).transform(photos)) for device in ("cpu", "cuda"))
    assert torch.cosine_similarity(cpu, gpu).min() > 0.999
