"""A GPU gives what a CPU gives. The other tests also run on one, where there is one."""

import pytest
import torch
from torch.testing import assert_close

from made import assert_same_embedding
from manyview import load
from trainers import assert_same_step, every_recipe, first_step, trainer_on

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("kind", "method"), every_recipe("images", "tables", "graphs"))
def test_each_term_and_gradient_agrees_with_the_cpu(kind, method):
    cpu, gpu = trainer_on("cpu", kind, method), trainer_on("cuda", kind, method)
    gpu.replay = None  # which draws other random numbers
    assert_same_step(first_step(gpu), first_step(cpu), 5e-3)


@pytest.mark.parametrize(("kind", "method"), every_recipe("images"))
def test_replayed_steps_equal_ordinary_ones_and_never_wait(kind, method, monkeypatch):
    replayed, ordinary = trainer_on("cuda", kind, method), trainer_on("cuda", kind, method)
    assert replayed.replay
    for number in range(6):
        torch.cuda.set_sync_debug_mode("error" if number > 2 else "default")
        values = replayed.step(number)[0]
        torch.cuda.set_sync_debug_mode("default")
    monkeypatch.setattr("manyview.training.replay.EAGER_STEPS", 6)
    assert_close(values, [ordinary.step(number)[0] for number in range(6)][-1], rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("kind", ["images", "tables", "graphs"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_from_either_device_opens_on_both(cli, data_of, kind, device):
    cli("fit", *data_of(kind), "--out", "run", "--set", "steps=12", "--device", device)
    assert_same_embedding(*(load("run", other).transform(data_of(kind)) for other in ("cpu", "cuda")), 2e-4)
