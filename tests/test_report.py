"""The report, as a browser shows it, and its plots."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from made import from_scratch, make_pictures, make_views
from manyview import MFETCH, CoCoNet, InputError, compare, plots
from manyview.analysis.report import analysis as analysing

TRAP = "<img src=x onerror=document.title='ran'>$\\frac$ {{7*7}} @x 猫"


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    for flag in [
        "--headless",
        "--disable-gpu",
        *quiet,
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


# The text and images of the page, through Bokeh's shadow roots.
WALK = """
const walk = root => [...root.querySelectorAll('*')].flatMap(e => [e, ...(e.shadowRoot ? walk(e.shadowRoot) : [])]);
const all = walk(document);
"""
FIRST_POINT = """
const view = Bokeh.index.roots[0], data = view.model.renderers[0].data_source.data;
view.el.scrollIntoView();
const box = view.canvas_view.el.getBoundingClientRect();
return [box.x + view.frame.x_scale.compute(data.x[0]), box.y + view.frame.y_scale.compute(data.y[0])];
"""


def test_the_page_works_offline_keeps_names_as_text_and_fits_a_phone(cli, browser):
    from selenium.webdriver.common.actions.action_builder import ActionBuilder
    from selenium.webdriver.support.ui import WebDriverWait

    for number, (picture, label) in enumerate(zip(*make_pictures(45), strict=True)):
        Path("photos", label + TRAP).mkdir(parents=True, exist_ok=True)
        picture.save(Path("photos", label + TRAP, f"{number}<script>.png"))
    cli("fit", "photos", "--method", "coconet", "--out", "run", "--set", "steps=12", "--set", "channels=[16, 32, 32]")
    assert "the untrained model" in cli("report", "run", "photos", "--out", "report.html").out
    browser.set_window_size(1280, 900)
    browser.get(Path("report.html").resolve().as_uri())
    wait = WebDriverWait(browser, 30)
    wait.until(lambda page: page.execute_script("return Bokeh.documents[0]?.is_idle"))
    pointer = ActionBuilder(browser)
    pointer.pointer_action.move_to_location(*map(round, browser.execute_script(FIRST_POINT)))
    pointer.perform()
    tip = (
        WALK + "const e = all.find(e => e.className === 'tip'); return e && [e.textContent, e.firstChild.naturalWidth]"
    )
    text, width = wait.until(lambda page: (found := page.execute_script(tip)) and found[1] and found)
    assert (TRAP in text, "<script>.png" in text, width) == (True, True, 16)
    assert browser.title == "manyview report"
    assert browser.execute_script(WALK + "return all.filter(e => e.tagName === 'IMG').every(e => e.naturalWidth)")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")
    assert not browser.get_log("browser")
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    )
    wait.until(lambda page: page.execute_script("return document.documentElement.scrollWidth") <= 375)


@pytest.mark.parametrize(
    ("kind", "expected"), [("tables", "Loadings"), ("graphs", "Its rmse is"), ("video", "Confusion")]
)
def test_every_kind_of_data_has_a_report(cli, data_of, kind, expected):
    cli("fit", *data_of(kind), *from_scratch(kind), "--out", "run", "--set", "steps=2")
    cli("report", "run", *data_of(kind), "--out", "report.html")
    page = Path("report.html").read_text()
    assert all(text in page for text in (expected, "<th>untrained</th>", "<th>PCA</th>", "own share"))
    assert ("Without labels" in page) == (kind == "tables")


def test_the_scores_are_evaluates_and_the_plots_are_figures(study):
    views, labels = study
    model = MFETCH(4, epochs=5).fit(views)
    analysis = model.analyse(views, labels)
    assert analysis.scores.linear_accuracy["this run"] == model.evaluate(views, labels)["linear_accuracy"]
    assert (
        analysis.scores.linear_accuracy["untrained"]
        == MFETCH(4, epochs=0).fit(views).evaluate(views, labels)["linear_accuracy"]
    )
    for name in set(plots.__all__) - {"sweep"}:
        assert isinstance(getattr(plots, name)(analysis), Figure)
    with pytest.raises(InputError, match="class labels"):
        plots.confusion(model.analyse(views))


def test_a_view_of_noise_agrees_with_none_and_predicts_nothing():
    views, labels = make_views(300, (12, 7, 9))
    views["lipids"].iloc[:] = np.random.default_rng(1).normal(size=(300, 9))
    analysis = CoCoNet(epochs=0).fit(views).analyse(views, labels)
    assert analysis.agreement.loc["rna", "drugs"] > 2 * analysis.agreement.loc["rna", "lipids"]
    assert analysis.contributions["own share"].idxmax() == "lipids"
    assert analysis.contributions.alone["lipids"] < 0.5 < analysis.contributions.alone["rna"]


def test_collapse_is_the_first_thing_said_and_sampling_is_said_too(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(analysing, "SCORED_SAMPLES", 40)
    model = CoCoNet(settings={"steps": 1}).fit(photos)
    for encoder in model.model_.encoders:
        encoder.extractor[-1][0].weight.data.zero_()
    analysis = model.analyse(photos)
    assert "collapsed" in analysis.verdict[0]
    assert "worse than the untrained model" in analysis.verdict[1]
    analysis.save(tmp_path / "report.html")
    assert "a random 40 of them" in (tmp_path / "report.html").read_text()


def test_views_of_pure_noise_earn_no_praise():
    generator = np.random.default_rng(0)
    views = [generator.normal(size=(200, 300)) for _ in range(2)]
    assert "better" not in MFETCH().fit(views).analyse(views).verdict[0]
    assert compare(views, methods=["cca"], verbose=False).view_agreement.max() < 0.3  # chance is 10 in 49


def test_a_new_array_of_the_same_length_is_not_the_training_data():
    old, new = (list(np.random.default_rng(seed).normal(size=(2, 40, 6))) for seed in (0, 1))
    model, labels = MFETCH(3).fit(old), np.arange(40) % 2
    assert "view_agreement" not in model.analyse(old, labels).scores
    assert "view_agreement" in model.analyse(new, labels).scores
