"""A researcher's own term."""

import signal
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

import manyview


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr("manyview.runs.recipe._REGISTERED", {})
    return lambda value: manyview.register_term(
        "mine", type("Mine", (manyview.Term,), {"forward": lambda _, step: value(step.high)})
    )


@pytest.mark.parametrize("slip", [lambda h: h.std(1), lambda h: 1.0, lambda h: h.mean().detach()])
def test_a_slip_is_named(register, study, slip):
    register(slip)
    with pytest.raises(manyview.InputError, match="The term mine"):
        manyview.MFETCH(settings={"terms.mine.weight": 1}).fit(study[0])


class Stateful(manyview.Term):
    grows = False

    def __init__(self, settings, layout):
        super().__init__(settings, layout)
        self.teacher = torch.nn.Linear(layout.width, 2).requires_grad_(False)
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.register_buffer("seen", torch.zeros(1, dtype=torch.bfloat16))

    def forward(self, step):
        self.seen = self.seen.repeat(1 + self.grows) + 1
        return (self.teacher(step.high) + self.mask).logsumexp(-1).mean()


@pytest.mark.parametrize("grows", [False, True])
def test_a_terms_own_state_resumes_or_is_named(register, study, tmp_path, monkeypatch, grows):
    monkeypatch.setattr(Stateful, "grows", grows)
    manyview.register_term("mine", Stateful)
    settings, out = {"terms.mine.weight": 1, "steps": 4}, tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        manyview.MFETCH(settings=settings, callback=lambda _: signal.raise_signal(signal.SIGINT)).fit(study[0], out=out)
    with pytest.raises(manyview.InputError, match=r"mine\.seen is not") if grows else nullcontext():
        model = manyview.MFETCH(settings=settings).fit(study[0], out=out, resume=True)
        assert model.model_.term_state("mine")["seen"] == 4


def test_a_comparison_takes_its_recipe_file_and_sees_an_edit(cli, register, study_files):
    Path("Mine.toml").write_text("[terms.mine]\nweight = 50")
    command = ["compare", *study_files, "--methods", "mfetch,Mine.toml", "--epochs", 30, "--out", "kept", "--json"]
    register(lambda h: 0 * h.mean())
    first = cli(*command).json
    register(lambda h: h[..., 1:].square().mean())
    second = cli(*command).json
    assert first[0] == second[0]
    assert first[1]["method"] == "Mine.toml"
    assert first[0]["effective_rank"] == first[1]["effective_rank"] != second[1]["effective_rank"]
