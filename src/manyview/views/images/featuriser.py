"""Images, as the features of a frozen timm backbone."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image

from manyview.core.errors import or_cause
from manyview.io.endings import HEIF_ENDINGS
from manyview.io.tables.table import Content, Table
from manyview.views.featuriser import ColumnType, Featuriser, as_view, note_unreadable, texts_of
from manyview.views.frozen import Weights, described, stacked
from manyview.views.images.backbone import Backbone, load_backbone
from manyview.views.images.decoding import decode_picture
from manyview.views.images.folders import enable_heif

LONGEST_SIDE = 8  # times the shorter one
AT_ONCE = 64
TEXTURE = "texture"


class Pictures(Featuriser, tag=True):
    """A backbone's features of each image. Several columns lie side by side.

    Attributes:
        backbone: The timm model.
        size: The side to which the whole image is resized. It then gives two matrices: the backbone's pooled output,
            which says what it shows, and statistics of earlier layers, which describe its texture. With 0, it is
            cropped as timm crops it, and gives the pooled output alone.
    """

    backbone: Weights
    size: int = 0

    @classmethod
    def fit(cls, table: Table, columns: list[str], types: list[ColumnType], model: str, size: int) -> Self:
        """Identify the backbone, which `model` names."""
        return cls(columns, types, Weights.named(model, load_backbone), size)

    def frames(self, path: str, backbone: Backbone) -> np.ndarray:
        """Return what the backbone sees of a file, (frames, size, size, 3), as uint8."""
        if path.lower().endswith(HEIF_ENDINGS):
            enable_heif(path)
        if self.size:
            side = backbone.nearest_size(self.size)
            return np.asarray(decode_picture(path, 2 * side)[0].resize((side, side), Image.Resampling.BICUBIC))[None]
        picture = decode_picture(path, 2 * backbone.size)[0]
        # timm's own steps, on no more of a long strip than they could use.
        (width, height), side = picture.size, LONGEST_SIDE * min(picture.size)
        left, top = max(0, width - side) // 2, max(0, height - side) // 2
        return np.asarray(backbone.cropped(picture.crop((left, top, width - left, height - top))))[None]

    def transform(self, table: Table) -> list[Table]:
        columns = [paths_in(table, position) for position in range(table.shape[1])]
        files = [file for column in columns for file in column]
        key = self.backbone.key(f"{type(self).__name__}{self.size or ''}")
        found, failures = described(files, key, _content, self.describe, AT_ONCE, table.origin)
        note_unreadable(table, failures, len(found) + len(failures))
        width = len(next(iter(found.values())) if found else self._blank())
        return self.as_views(table, np.stack([stacked(column, found, width) for column in columns], axis=1))

    def as_views(self, table: Table, features: np.ndarray) -> list[Table]:
        """Return the matrices that hold these features, which are (samples, columns, width) and NaN for no file."""
        pooled, texture = np.split(features, [self.backbone.width], axis=2)
        absent, views = np.isnan(pooled[..., 0]).all(1), []
        for values, content, part in ((pooled, Content.FEATURES, ""), (texture, Content.STANDARDISED, TEXTURE)):
            if names := [
                f"{column} {part or 'feature'} {n}" for column in self.columns for n in range(values.shape[2])
            ]:
                views.append(as_view(table, values.reshape(len(values), len(names)), names, content, absent, part))
        return [replace(view, only_supports=view.name != table.name) for view in views]

    def describe(self, files: list[str]) -> list[np.ndarray | str]:
        """Return each file's features, or the cause of its having none. The cache is not used."""
        model = self.backbone.model(load_backbone)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            decoded = list(pool.map(partial(or_cause, partial(self.frames, backbone=model)), files))
        readable = [frames for frames in decoded if not isinstance(frames, str)]
        features = iter(model.features(readable, with_texture=bool(self.size)))
        return [frames if isinstance(frames, str) else next(features) for frames in decoded]

    def _blank(self) -> np.ndarray:
        """Return the features of a black image, which show their width where no file can be read."""
        model = self.backbone.model(load_backbone)
        side = model.nearest_size(self.size) if self.size else model.size
        return model.features([np.zeros((1, side, side, 3), np.uint8)], with_texture=bool(self.size))[0]


def paths_in(table: Table, position: int) -> list[str]:
    """Return a column's paths, joined to the folder that they are relative to. Windows' backslashes are read too."""
    folder = table.folder

    def located(cell: str) -> str:
        is_from_windows = "\\" in cell and not (folder / cell).is_file()
        return cell and str(folder / (cell.replace("\\", "/") if is_from_windows else cell))

    return list(map(located, texts_of(table, position)))


def _content(path: str) -> bytes:
    """Return a hash of a file's bytes, which need not fit in memory."""
    if Path(path).exists() and not Path(path).is_file():  # reading a pipe would never end
        raise ValueError("it is not a file")
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
