"""Crowded pictures, and where a box's corners lie."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from made import write_voc
from manyview import CoCoNet, InputWarning, data, finetune
from manyview.core.boxes import PLAIN, Boxes
from manyview.data.scenes.settings import Settings
from manyview.evaluation.boxes import CORNERS, mean_average_precision


def test_every_one_of_300_boxes_counts():
    corners = np.array([[20 * x, 20 * y, 20 * x + 10, 20 * y + 10] for x in range(20) for y in range(15)], np.float32)
    truth = {"a": Boxes(corners, np.array(["x"] * 300, object), np.full(300, PLAIN))}
    found = pd.DataFrame(corners, columns=CORNERS).assign(id="a", label="x", score=np.linspace(1, 0.5, 300))
    assert mean_average_precision(found, truth) == pytest.approx({"map50": 1, "map": 1})
    assert mean_average_precision(found[:150], truth) == pytest.approx({"map50": 0.5, "map": 0.5}, abs=0.01)


def test_voc_counts_pixels_from_one(tmp_path):
    Image.new("RGB", (96, 64)).save(tmp_path / "a.png")
    box = "<object><name>x</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    boxes = "".join(box.format(*corners) for corners in [(1, 1, 96, 64), (5, 7, 5, 7), (0, 0, 9, 9)])
    (tmp_path / "a.xml").write_text(f"<annotation>{boxes}</annotation>")
    found = data.read("scenes", tmp_path, Settings()).boxes[0].corners
    assert found.tolist() == [[0, 0, 96, 64], [4, 6, 5, 7], [0, 0, 9, 9]]


def squares(rows, columns, share, generator):
    """A red square in about that share of the cells of a grid."""
    pixels, boxes = generator.integers(100, 140, (32 * rows, 32 * columns, 3), dtype=np.uint8), []
    for cell in np.argwhere(generator.random((rows, columns)) < share):
        top, left = 32 * cell + generator.integers(2, 10, 2)
        pixels[top : top + 20, left : left + 20] = (255, 0, 0)
        boxes.append(("square", left, top, left + 20, top + 20))
    return Image.fromarray(pixels), boxes


def test_a_detector_that_learned_on_sparse_pictures_finds_all_of_a_crowd(tmp_path, photos):
    generator = np.random.default_rng(0)
    sparse = write_voc(tmp_path / "sparse", [squares(3, 3, 0.6, generator) for _ in range(12)])
    crowd = write_voc(tmp_path / "crowd", [squares(18, 18, 1, generator)])
    start = CoCoNet(epochs=0, views=["rgb"], settings={"channels": [8, 16, 16], "shared": True}).fit(photos)
    settings = {"steps": 100, "data.size": 96, "detector.width": 16, "detector.hidden": 32, "regions": 16}
    model = finetune(start, sparse, task="detect", settings=settings, verbose=False)
    # The canvas is widened to the crowd's size, which would take too long to train at.
    model.model_.inputs.schema.width = model.model_.inputs.schema.height = 18 * 32
    assert model.evaluate(crowd)["map50"] > 0.9
    model.model_.recipe = model.model_.recipe.changed({"most_boxes": 20})
    with pytest.warns(InputWarning, match="limit of 20 boxes"):
        assert len(model.predict(crowd)) == 20
