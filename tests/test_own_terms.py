"""A researcher's own term."""

from pathlib import Path

import pytest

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


def test_a_comparison_takes_its_recipe_file_and_sees_an_edit(cli, register, study_files):
    Path("Mine.toml").write_text("[terms.mine]\nweight = 50")
    command = ["compare", *study_files, "--methods", "mfetch,Mine.toml", "--out", "kept", "--json"]
    register(lambda h: 0 * h.mean())
    first = cli(*command).json
    register(lambda h: h[..., 1:].square().mean())
    second = cli(*command).json
    assert first[0] == second[0]
    assert first[1]["method"] == "Mine.toml"
    assert first[0]["effective_rank"] == first[1]["effective_rank"] != second[1]["effective_rank"]
