"""Clips, as the mean of a frozen image backbone's features over a few of their frames."""

import numpy as np

from manyview.core.errors import optional
from manyview.views.images.backbone import Backbone
from manyview.views.images.featuriser import Pictures
from manyview.views.video.sampling import Sampling

FRAMES = 4  # at even steps through a clip


class Clips(Pictures, tag=True):
    """It sees what a clip shows, and not how that moves."""

    def frames(self, path: str, backbone: Backbone) -> np.ndarray:
        optional("av", "video", "Reading video")
        from manyview.views.video.decoding import read_frames

        return read_frames(
            path,
            Sampling(
                backbone.nearest_size(self.size) if self.size else backbone.size,
                FRAMES,
                fields=0,
                frame_rate=1,
                resized_in_rgb=True,
            ),
        )[0][:, 0]
