"""How much a view counts that only supports another, as an image's texture supports what it shows."""

import numpy as np

from manyview.core.neighbours import nearest

SAMPLES = 1024
NEIGHBOURS = 5
JUDGING_AXES, JUDGED_AXES = 32, 10
SHARES = (0.75, 0.9)  # of the view's variance that neighbours in the main view have in common ...
WEIGHTS = (0.15, 1.5)  # ... and the view's weight there, as a multiple of the main view's


def divide_weight(weights: np.ndarray, coordinates: list[np.ndarray], present: np.ndarray, pair: list[int]) -> None:
    """Divide the weight that a main view and its supporting view have together anew, in place.

    Args:
        weights: Each view's. A pair of which one is left out stays as it is.
        coordinates: Each view's principal coordinates, (samples, axes).
        present: Which samples have each view, (views, samples).
        pair: The numbers of the supporting view and of the main view.
    """
    if weights[pair].all():
        rows = np.flatnonzero(present[pair].all(0))[:SAMPLES]
        ratio = supporting_weight(*(coordinates[view][rows] for view in pair))
        weights[pair] = weights[pair].sum() * np.array([ratio, 1]) / (1 + ratio)


def supporting_weight(view: np.ndarray, main: np.ndarray) -> float:
    """Return the view's weight beside the main view, from how far samples that are alike there are alike in it too.

    Photos of one kind of object vary in colour, background and lighting, so their texture would only dilute them.
    Images of one kind of surface, terrain or cell share their texture, which then describes them better.

    Args:
        view: Principal coordinates of the samples that have both views, (samples, axes).
        main: Those of the main view.
    """
    if len(view) <= NEIGHBOURS:
        return WEIGHTS[0]
    judged = view[:, :JUDGED_AXES] - view[:, :JUDGED_AXES].mean(0)

    def shared_by_neighbours(space: np.ndarray) -> float:
        space = np.ascontiguousarray(space[:, :JUDGING_AXES])
        positions = nearest(space, space, NEIGHBOURS, own=np.arange(len(space)))[1]
        return float((judged * judged[positions].mean(1)).sum())

    # Among few samples, even the view's own neighbours differ, so they are the yardstick.
    share = shared_by_neighbours(main) / max(shared_by_neighbours(view), 1e-12)
    return float(np.exp(np.interp(share, SHARES, np.log(WEIGHTS))))
