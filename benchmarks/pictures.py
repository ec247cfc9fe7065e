"""Draws the README's two pictures: a real report, and the figures in docs/benchmarks.md."""

import io
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image
from selenium import webdriver
from sklearn.datasets import load_digits

from manyview import CoCoNet

DOCS = Path(__file__).parents[1] / "docs"
OURS, PEER, PLAIN = "#1f77b4", "#d95f02", "#777777"
# For each panel: its heading in the page, the column of its score, and the rows to draw by how their names start.
PANELS = {
    "CIFAR-10, linear top-1": (
        "## Images",
        4,
        {"CoCoNet, [0-9]": OURS, "lightly": PEER, "CoCoNet, untrained": OURS, "PCA": PLAIN},
    ),
    "MF digits, 5 labels a class": (
        "### Time and memory",
        2,
        {"MFETCH$": OURS, "mofapy2": PEER, "PCA": PLAIN},
    ),
}


def report() -> None:
    digits, options = load_digits(), webdriver.ChromeOptions()
    for argument in ("--headless", "--no-sandbox", "--window-size=1120,960", "--hide-scrollbars"):
        options.add_argument(argument)
    with tempfile.TemporaryDirectory() as scratch:
        model = CoCoNet(settings={"flip": False}).fit(digits.images / 16)
        model.report(digits.images / 16, digits.target, out=(page := Path(scratch, "report.html")))
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
            browser.get(page.as_uri())
            browser.execute_async_script("setTimeout(arguments[0], 1500)")
            Image.open(io.BytesIO(browser.get_screenshot_as_png())).save(DOCS / "pictures/report.webp", quality=85)


def first_table(heading: str) -> list[list[str]]:
    table = re.search(r"(^\|.*\n)+", (DOCS / "benchmarks.md").read_text().split(f"\n{heading}\n")[1], re.MULTILINE)
    return [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table[0].splitlines()[2:]]


def accuracy() -> Figure:
    figure = Figure((6.4, 4.7), layout="constrained")
    for axes, (title, (heading, column, lines)) in zip(
        figure.subplots(1, 2, width_ratios=(3, 2)), PANELS.items(), strict=True
    ):
        for pattern, colour in lines.items():
            rows = [row for row in first_table(heading) if re.match(pattern, row[0]) and row[1]]
            seconds, scores = ([float(row[place].split()[0]) for row in rows] for place in (1, column))
            untrained = "untrained" in pattern
            axes.plot(seconds, scores, "o-", color=colour, markerfacecolor="white" if untrained else colour)
            name = "untrained" if untrained else re.split("[,' ]", rows[0][0])[0]
            place = (0, 8) if colour == OURS and not untrained else (0, -14)
            axes.annotate(name, (seconds[-1], scores[-1]), place, textcoords="offset points", ha="center", color=colour)
        axes.set(title=title, xscale="log", xlabel="seconds on two cores")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.22, 0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("accuracy, %", size=10)
    return figure


if __name__ == "__main__":
    with mpl.rc_context({"axes.titlesize": 10, "svg.hashsalt": "manyview"}):
        accuracy().savefig(DOCS / "pictures/accuracy.svg", metadata={"Date": None})
    report()
