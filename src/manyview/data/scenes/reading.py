"""Pictures and their boxes, each picture shrunk to fit one canvas."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from manyview.core.boxes import PLAIN, Boxes
from manyview.core.errors import InputError, examples, note
from manyview.core.samples import Samples
from manyview.data.images.pixels import decode_all
from manyview.data.images.storage import blocks, rows_of
from manyview.data.scenes.annotations import Annotation, find_annotations
from manyview.data.scenes.settings import Settings
from manyview.views.images.decoding import decode_whole, upright_size
from manyview.views.images.folders import find_images

SMALL_BOX_PIXELS = 22  # the side that all but a tenth of the boxes reach on the canvas
AUTO_SIZES = (128, 512)
STRIDE = 32


@dataclass
class Canvas:
    width: int
    height: int


@dataclass
class Scenes(Samples):
    """A picture lies at the canvas's top left. A sample's label is the class of its largest box."""

    canvas: Canvas
    pixels: np.ndarray
    sizes: np.ndarray  # (n, 2): each picture's own width and height
    boxes: list[Boxes | None]  # None for a picture without annotation

    def arrays(self) -> Iterable[np.ndarray]:
        return chain(blocks(self.pixels), (own.corners for own in self.boxes if own))

    def labelled(self) -> np.ndarray:
        return np.array([own is not None for own in self.boxes])

    def class_names(self) -> list[str]:
        return sorted({name for own in self.boxes if own for name in own.names})

    def identity(self, row: int) -> bytes:
        return self.pixels[row].tobytes()

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        return {"pixels": rows_of(self.pixels, rows), "sizes": self.sizes[rows], "boxes": [self.boxes[n] for n in rows]}

    def picture(self, row: int) -> Image.Image:
        return Image.fromarray(self.pixels[row].transpose(1, 2, 0))

    @property
    def scales(self) -> np.ndarray:
        """Canvas pixels for each of a picture's own."""
        return ((self.canvas.width, self.canvas.height) / self.sizes).min(1)


def read(data: Any, settings: Settings, schema: Canvas | None) -> Scenes:
    if not (isinstance(data, list) and data and isinstance(data[0], Path)):
        raise InputError(f"Detection reads a folder in Pascal VOC's or COCO's layout; got {type(data).__name__}.")
    folders = [path for path in data if path.suffix.lower() != ".json"]
    beside = data[0].absolute().parent
    files = find_images(folders or [beside.parent if beside.name.lower() == "annotations" else beside])
    annotations, tested, doubt = dict[str, Annotation](), dict[str, bool](), ""
    try:
        annotations, tested = find_annotations(data, list(files))
    except InputError as error:
        if schema is None:
            raise
        doubt = str(error)  # predicting needs none, and scoring will say this
    # A new model needs only the annotated pictures, and never sees those kept for testing.
    ids = list(files) if schema else [id_ for id_ in files if id_ in annotations and not tested.get(id_)]
    sizes = np.ones((len(ids), 2), int)
    for size, id_ in zip(sizes, ids, strict=True):
        with suppress(Exception):  # decoding reports what is wrong with it
            size[:] = upright_size(files[id_])
    sized = zip(ids, map(tuple, sizes.tolist()), strict=True)
    if stale := [
        id_ for id_, size in sized if annotations.get(id_, Annotation()).size not in (None, size) and size != (1, 1)
    ]:
        note(f"Skipped the annotations of {examples(stale, 20)}: drawn on another size than the upright picture.")
        annotations = {id_: annotations[id_] for id_ in annotations.keys() - set(stale)}
    boxes = [_checked(annotations.get(id_), size) for id_, size in zip(ids, sizes, strict=True)]
    if empty := [
        id_ for id_, kept in zip(ids, boxes, strict=True) if kept and len(kept.names) < len(annotations[id_].names)
    ]:
        note(f"Skipped the boxes that have no area within their picture, in {examples(empty, 20)}.")
    canvas = schema or _canvas(sizes, boxes, settings, data[0])

    pixels, _, failures = decode_all(ids, lambda n: decode_whole(files[ids[n]], canvas.width, canvas.height), 16)
    if not len(pixels):
        raise InputError(f"{data[0]}: none of the pictures can be used. For example, {ids[0]}: {failures[0]}.")
    kept = [number for number in range(len(ids)) if number not in failures]
    scenes = Scenes(ids, canvas, pixels, sizes[kept], boxes=[boxes[number] for number in kept], label_doubt=doubt)
    scenes.labels = np.array(list(map(_largest, boxes)), object) if annotations else None
    scenes.held_out = np.array([tested[id_] for id_ in ids]) if tested and schema else None
    return scenes.without(failures)


def _checked(annotation: Annotation | None, size: np.ndarray) -> Boxes | None:
    if annotation is None:
        return None
    corners = np.array(annotation.boxes, np.float32).reshape(-1, 4).clip(0, np.tile(size, 2).astype(np.float32))
    kept = (corners[:, 2:] > corners[:, :2]).all(1)
    return Boxes(corners[kept], np.array(annotation.names, object)[kept], np.array(annotation.status, int)[kept])


def _largest(boxes: Boxes | None) -> str | None:
    if boxes is None or not (plain := boxes.status == PLAIN).any():
        return None
    return boxes.names[plain][boxes.sides[plain].argmax()]


def _canvas(sizes: np.ndarray, boxes: list[Boxes | None], settings: Settings, origin: Path) -> Canvas:
    shares = [side / size.max() for size, own in zip(sizes, boxes, strict=True) if own for side in own.sides]
    if not shares:
        raise InputError(f"{origin}: no boxes here. Give Pascal VOC's XML files or COCO's JSON with the pictures.")
    longer = (
        np.clip(SMALL_BOX_PIXELS / np.quantile(shares, 0.1), *AUTO_SIZES) if settings.size == "auto" else settings.size
    )
    sides = STRIDE * np.round(longer / STRIDE) * np.quantile(sizes / sizes.max(1, keepdims=True), 0.9, axis=0)
    return Canvas(*(STRIDE * np.ceil(sides / STRIDE - 0.01).clip(1).astype(int)).tolist())
