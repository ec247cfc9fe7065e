"""The boxes that are drawn on a picture."""

from typing import NamedTuple

import numpy as np

PLAIN, DIFFICULT, CROWD = range(3)


class Boxes(NamedTuple):
    """Of one picture, in its own pixels. Only those whose `status` is PLAIN are learned and scored."""

    corners: np.ndarray  # (k, 4): xmin, ymin, xmax, ymax
    names: np.ndarray
    status: np.ndarray

    @property
    def sides(self) -> np.ndarray:
        """Of squares with the same areas."""
        return np.sqrt((self.corners[:, 2:] - self.corners[:, :2]).prod(1))
