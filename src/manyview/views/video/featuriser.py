"""Clips, as a frozen image backbone's features of a few frames, and as statistics of their optical flow."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Literal

import numpy as np
import torch

from manyview.core.errors import note, optional, or_cause
from manyview.io.tables.table import Content, Table
from manyview.views.featuriser import as_view
from manyview.views.images.backbone import Backbone, load_backbone
from manyview.views.images.featuriser import Pictures
from manyview.views.video import scenes
from manyview.views.video.sampling import Sampling

PLAIN_FRAMES = 4  # at even steps through a clip, for the backbone alone
MOMENTS, FIELDS, FRAME_RATE = 8, 2, 12.5
SHOWN_MOMENTS = [1, 4, 6]  # the backbone sees one frame of each, since it costs far more than flow does
JUDGED_CLIPS = 2048
LEAST_MOTION = 1e-3  # a smaller variance of the motion features is only the codec's noise
MOTION = "motion"


class Clips(Pictures, tag=True):
    """The backbone's mean output for a few frames, and a matrix of motion. With a `size` of 0, only the first.

    The first table that it transforms settles the attributes, which spares a second pass over the training clips.

    Attributes:
        scene: With "remove", the first matrix is how the backbone's output changes from an early frame to a late one.
        has_motion: Whether there is a matrix of motion. There is none if all the training clips move alike.
        has_texture: Whether there is one of texture, as for photos. Where things move, it would only describe the
            background, so it is kept only for clips in which little but the camera does.
    """

    scene: Literal["auto", "keep", "remove"] = "keep"
    has_motion: bool | None = None
    has_texture: bool = False

    def frames(self, path: str, backbone: Backbone) -> np.ndarray:
        return _module("decoding").read_frames(path, Sampling(backbone.size, PLAIN_FRAMES, 0, 1, True))[0][:, 0]

    def describe(self, files: list[str]) -> list[np.ndarray | str]:
        """Return each file's features, or the cause of its having none. The cache is not used.

        They are the frames' mean features, the backbone's output for the first and for the last frame, and the motion.
        """
        decoding, motion = _module("decoding"), _module("motion")
        if not self.size:
            return super().describe(files)
        model = self.backbone.model(load_backbone)
        sampling = Sampling(model.nearest_size(self.size), MOMENTS, FIELDS, FRAME_RATE)

        def read(path: str) -> tuple[np.ndarray, np.ndarray]:
            frames, interval = decoding.read_frames(path, sampling, whole=True)
            return frames[SHOWN_MOMENTS, FIELDS // 2], motion.describe(frames, 1 / (interval * FRAME_RATE))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            clips = list(pool.map(partial(or_cause, read), files))
        shown = [frame[None] for clip in clips if not isinstance(clip, str) for frame in clip[0]]
        features = iter(model.features(shown, with_texture=True))

        def joined(movement: np.ndarray) -> np.ndarray:
            own = np.array([next(features) for _ in SHOWN_MOMENTS])
            return np.concatenate([own.mean(0), *own[[0, -1], : self.backbone.width], movement], dtype=np.float32)

        return [clip if isinstance(clip, str) else joined(clip[1]) for clip in clips]

    def as_views(self, table: Table, features: np.ndarray) -> list[Table]:
        if not self.size:
            return super().as_views(table, features)
        names, width = _module("motion").NAMES, self.backbone.width
        means, firsts, lasts, movement = np.split(features, -len(names) - width * np.array([2, 1, 0]), axis=2)
        if self.has_motion is None:
            self._settle(table, means[..., :width], firsts, lasts, movement)
        if self.scene == "remove":
            change = lasts - firsts
            means = change / np.linalg.norm(change, axis=2, keepdims=True).clip(1e-3)
        views = super().as_views(table, means if self.has_texture else means[..., :width])
        if self.has_motion:
            headings = [f"{column} {name}" for column in self.columns for name in names]
            values, absent = movement.reshape(len(movement), len(headings)), np.isnan(movement).all((1, 2))
            views.append(as_view(table, values, headings, Content.FEATURES, absent, MOTION))
        return views

    def _settle(self, table: Table, *parts: np.ndarray) -> None:
        readable = np.argwhere(~np.isnan(parts[0][..., 0]))
        *appearance, movement = (part[*readable[:: 1 + len(readable) // JUDGED_CLIPS].T] for part in parts)
        self.has_motion = bool(len(movement) and movement.var(0).sum() > LEAST_MOTION)
        self.has_texture = not self.has_motion or 2 * int(_module("motion").has_subject(movement).sum()) < len(movement)
        if self.scene == "auto":
            self.scene = "remove" if not self.has_texture and scenes.are_few_and_alike(*appearance) else "keep"
            if self.scene == "remove":
                note(
                    f"{table.origin}: its clips repeat a few similar scenes, so they are described by what changes "
                    "and moves in them. If the scene itself matters, pass --set scene=keep."
                )

    def _blank(self) -> np.ndarray:
        more = 2 * self.backbone.width + len(_module("motion").NAMES) if self.size else 0
        return np.pad(super()._blank(), (0, more))


def _module(name: str) -> ModuleType:
    """Import a module of this package that needs the `video` extra."""
    for library in ("av", "cv2"):
        optional(library, "video", "Reading video", package="av opencv-python-headless")
    return import_module(f"{__package__}.{name}")
