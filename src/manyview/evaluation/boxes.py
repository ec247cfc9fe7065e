"""Scores for detection."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.boxes import CROWD, DIFFICULT, Boxes
from manyview.core.errors import InputError, optional

CORNERS = ["xmin", "ymin", "xmax", "ymax"]


def mean_average_precision(found: pd.DataFrame, truth: dict[Any, Boxes | None]) -> dict[str, float]:
    """By pycocotools: at IoU 0.5, and averaged from 0.5 to 0.95. Every box counts, however many."""
    optional("pycocotools", "images", "Scoring boxes")
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    pictures = {id_: number for number, id_ in enumerate(truth, 1)}
    true = [
        (id_, *box) for id_, own in truth.items() if own for box in zip(own.names, own.corners, own.status, strict=True)
    ]
    classes = {name: number for number, name in enumerate(sorted({box[1] for box in true} | set(found.label)), 1)}

    def indexed(boxes: Any, extra: Callable[[Any], dict[str, Any]]) -> COCO:
        items = [
            {"id": number, "image_id": pictures[id_], "category_id": classes[name], "iscrowd": 0, "area": 1}
            | {"bbox": np.r_[corners[:2], corners[2:] - corners[:2]].tolist(), **extra(value)}
            for number, (id_, name, corners, value) in enumerate(boxes, 1)
        ]
        coco = COCO()
        images, categories = ([{"id": number} for number in listed.values()] for listed in (pictures, classes))
        coco.dataset = {"images": images, "categories": categories, "annotations": items}
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        guessed = zip(found.id, found.label, found[CORNERS].to_numpy(), found.score.to_numpy(), strict=True)
        evaluation = COCOeval(indexed(true, _status), indexed(guessed, lambda score: {"score": score}), "bbox")
        # COCO's own summary keeps 100 boxes of a picture, so the precisions are averaged here.
        evaluation.params.maxDets, evaluation.params.areaRng = [len(found)], evaluation.params.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"], 0)  # -1 marks a class that has no true box
    if not precision.count():
        raise InputError("The pictures have no boxes to score, other than difficult ones and crowds. Give others.")
    return {"map50": float(precision[0].mean()), "map": float(precision.mean())}


def _status(status: int) -> dict[str, Any]:
    """pycocotools ignores a box whose area is out of range, and whatever matches it, as VOC does a difficult one."""
    return {"iscrowd": int(status == CROWD), "area": -1 if status == DIFFICULT else 1}
