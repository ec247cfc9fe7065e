"""Whether a set of clips was cut from a few similar scenes, so that its appearance tells only the scenes apart."""

import numpy as np

TWINS = 3  # other clips of a typical clip's scene, from which scenes count as repeated
LIKENESS = 0.4  # the mean cosine between clips, from which they count as showing one kind of thing


def are_few_and_alike(means: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> bool:
    """Return whether the clips repeat a few scenes of one kind.

    Clips of one recording then form a tight cluster whatever happens in them. A classifier learns those clusters by
    heart, and fails on a new scene. Scenes of many kinds, or with one clip each, do not mislead it so.

    Args:
        means: The backbone's mean features for each clip, (clips, width).
        firsts: Those of an early frame of each clip.
        lasts: Those of a late frame.

    Returns:
        False if the clips are too few to tell.
    """
    if len(means) <= TWINS:
        return False
    means, firsts, lasts = (part / np.linalg.norm(part, axis=1, keepdims=True) for part in (means, firsts, lasts))
    cosines = (means @ means.T)[~np.eye(len(means), dtype=bool)].reshape(len(means), -1)
    # A twin looks more like a clip than a typical clip's end looks like its start.
    twins = (cosines > np.median((firsts * lasts).sum(1))).sum(1)
    return bool(np.median(twins) >= TWINS and cosines.mean() >= LIKENESS)
