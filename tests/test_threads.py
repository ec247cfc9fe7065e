"""Fits in threads, and the state of the whole process that they must leave alone."""

import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from keep_runs import DATA, KEPT, MAPS, TINY
from manyview import MFETCH, CoCoNet, InputWarning, Term, finetune, load, register_term
from manyview.core.errors import note
from manyview.core.hardware import exact_convolutions
from manyview.core.parallel import in_chunks
from manyview.core.products import one_blas_thread
from manyview.core.randomness import seeded
from manyview.core.threads import ignoring
from manyview.runs import recipe
from trainers import every_recipe, trainer_on

DETECTOR = {"steps": 2, "detector.width": 4, "detector.hidden": 4}
FITS = {
    "tables": lambda data: MFETCH(3).fit(data),
    "images": lambda data: CoCoNet(settings=MAPS).fit(data),
    "graphs": lambda data: CoCoNet(settings=TINY | {"width": 4, "depth": 1, "n_components": 3}).fit(data),
    "video": lambda data: CoCoNet(settings=MAPS | {"data.size": 16, "moments": 2}).fit(data),
    "detect": lambda data: finetune("runs/images", data, task="detect", settings=DETECTOR),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_seed_gives_one_fit_in_threads_while_the_caller_draws_its_own_numbers(monkeypatch, kind):
    monkeypatch.chdir(KEPT / "format-1")

    def fit():
        return FITS[kind](DATA[kind]).transform(DATA[kind])

    alone, filters, numpy_state = fit(), list(warnings.filters), str(np.random.get_state())
    own = torch.Generator().set_state(torch.get_rng_state())
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(fit) for _ in range(3)]
        while not all(job.done() for job in jobs):
            assert torch.rand(()) == torch.rand((), generator=own)
            threading.Event().wait(0.001)
    for job in jobs:
        np.testing.assert_array_equal(job.result(), alone)
    assert warnings.filters == filters
    assert str(np.random.get_state()) == numpy_state


@pytest.mark.parametrize(("kind", "method"), every_recipe("tables", "images", "graphs"))
def test_no_recipe_draws_from_torchs_own_generator(kind, method):
    before = torch.get_rng_state()
    trainer_on("cpu", kind, method).step(0)
    assert torch.equal(torch.get_rng_state(), before)


def test_draws_that_name_no_generator_are_those_of_a_seeded_torch():
    def draws():
        ones = torch.ones(50)
        made = [
            torch.randn(3),
            torch.rand_like(ones),
            torch.randint(2, 9, (4,)),
            torch.randperm(7),
            torch.poisson(ones),
        ]
        return torch.cat([*made, torch.nn.Linear(3, 2).bias, torch.nn.Dropout()(ones), ones.multinomial(3)])

    torch.manual_seed(5)
    expected, before = draws(), torch.get_rng_state()
    with seeded(5):
        assert torch.equal(draws(), expected)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_users_term_with_dropout_repeats(study, monkeypatch):
    class Dropping(Term):
        def forward(self, step):
            return torch.nn.functional.dropout(step.high).square().mean()

    monkeypatch.setattr(recipe, "_REGISTERED", {})
    register_term("dropping", Dropping)
    model, before = MFETCH(3, settings={"terms.dropping.weight": 1}), torch.get_rng_state()
    np.testing.assert_array_equal(model.fit_transform(study[0]), model.fit_transform(study[0]))
    assert torch.equal(torch.get_rng_state(), before)


def test_overlapping_limits_on_blas_are_undone():
    with threadpool_limits(2, "blas"):
        before, first = threadpool_info(), ExitStack()
        first.enter_context(one_blas_thread())
        with one_blas_thread():
            first.close()
        assert threadpool_info() == before


def test_ignoring_warnings_loses_none_of_another_thread():
    with pytest.warns(InputWarning) as caught, ignoring(), ThreadPoolExecutor() as pool:
        note("ours")
        pool.submit(note, "theirs").result()
    assert [str(warning.message) for warning in caught] == ["theirs"]


def test_reading_in_parallel_leaves_the_callers_objects_frozen():
    gc.freeze()
    try:
        assert list(in_chunks(len, 4, 2, "threads")) == [2, 2]
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_exact_convolutions_and_export_keep_the_callers_precision(precision, tmp_path):
    cudnn = torch.backends.cudnn
    before, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, precision
    try:
        with exact_convolutions(torch.device("cuda")):
            assert (cudnn.conv.fp32_precision, cudnn.deterministic) == ("ieee", True)
        if precision == "ieee":
            load(KEPT / "format-1/runs/tables").export(tmp_path / "model.onnx")
        assert (cudnn.conv.fp32_precision, cudnn.deterministic) == (precision, False)
    finally:
        cudnn.conv.fp32_precision = before


def test_a_backbone_gets_true_gradients_from_tiny_crops_in_bfloat16():
    """Its last stage sees one pixel, so only the centre of that stage's filters can have a gradient."""
    encoder = recipe.Recipe.resolve("images", settings={"encoder.kind": "timm"}).build_encoders([(3, 16, 16)])[0]
    torch.nn.init.ones_(encoder.extractor.layer4[0].bn2.weight)  # timm starts it at 0, which stops the gradient
    with torch.autocast("cpu", torch.bfloat16):
        loss = encoder(torch.randn(6, 3, 16, 16)).low.float().square().sum()
    torch.full((2**22,), 7.0)  # leaves numbers in the memory that the gradient will get
    loss.backward()
    gradient = encoder.extractor.layer4[0].conv1.weight.grad
    assert gradient.count_nonzero() == gradient[..., 1, 1].count_nonzero() > 0
