"""The manual's examples run as they are written."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from made import write_cohort

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    # test_cells.py runs the guide to single cells, whose blocks build on each other.
    return [block for page in PAGES if page.name != "cells.md" for block in pattern.findall(page.read_text())]


@pytest.fixture
def users_files(cli, study, study_files, photos, molecules, clips, tiny_default):
    shutil.copytree(photos, "photos")
    shutil.copytree(clips, "clips")
    write_cohort(Path())
    views, labels = study
    views["drugs"].T.to_csv("cll_drugs.csv", na_rep="NA")
    mutations = (views["rna"] > 0).astype(float).assign(IGHV=(labels == "a").astype(float))
    mutations.mask(np.eye(*mutations.shape, dtype=bool)).T.to_csv("cll_mutations.csv", na_rep="NA")
    labels.to_frame().assign(IGHV=np.where(labels == "a", "M", "U")).to_csv("cll_metadata.csv")


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.splitlines()[-1][:40])
def test_python_examples(users_files, code):
    names = {}
    exec(code, names)
    assert "model" in names


@pytest.mark.parametrize("script", [block for block in blocks("sh") if block.startswith("manyview")], ids=len)
def test_command_examples(cli, users_files, script):
    for line in script.replace("--minutes 2", "--minutes 0.02").splitlines():
        assert cli(*shlex.split(line, comments=True)[1:]).out


def test_the_leukaemia_example(users_files, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["cll.py", "."])
    names = runpy.run_path(str(ROOT / "examples" / "cll.py"))
    assert "IGHV" not in names["model"].loadings_["mutations"].index
    assert float(re.search(r"MFETCH .* all labels ([\d.]+)%", capsys.readouterr().out)[1]) > 90


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"`[^`\n]*`", "", page.read_text())):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize("name", ["tables", "images", "molecules", "video"])
def test_an_example_for_each_kind_of_data(cli, data_of, monkeypatch, capsys, name):
    monkeypatch.setattr(sys, "argv", [name, *map(str, data_of(name.replace("molecules", "graphs")))])
    assert runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["model"].view_names_
    assert " id " in capsys.readouterr().out


def test_a_term_from_outside_trains_and_its_run_opens_without_it(cli, photos, monkeypatch):
    monkeypatch.setattr("manyview.runs.recipe._REGISTERED", registered := {})
    model = runpy.run_path(str(ROOT / "examples" / "new_term.py"))["model"]
    assert 0 < model.history_.spread.iloc[0] < 0.09
    registered.clear()
    cli("embed", "spread-run", photos, "--out", "z.npz")
    np.testing.assert_array_equal(np.load("z.npz")["embeddings"], model.transform(photos))
