"""A space that all views add into, in which neighbours differ about equally in every direction.

It is what linear discriminant analysis would whiten by, with neighbours standing in for classes.
"""

from itertools import pairwise, starmap

import numpy as np
import scipy.linalg

from manyview.core.algebra import leading_eigenvectors, signs
from manyview.fusion.agreement import Agreement
from manyview.fusion.neighbours import Neighbours, typical

VIEW_RIDGE = 1.0
JOINT_RIDGE = 0.1
CLARITY_POWER = 0.25  # a view's weight is its signal-to-noise ratio to this power


def _whitening(within: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Axes, the scale of each that evens out `within`, and its typical variance."""
    variances, axes = np.linalg.eigh(within)
    variances = variances.clip(1e-12)
    usual = typical(variances)
    return axes * signs(axes), (variances / usual + ridge) ** -0.5, usual


def common_space(
    neighbours: Neighbours, agreement: Agreement, rank: int, are_categories: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each view's matrix into the space, and the size there of even noise as large as neighbours' differences.

    Neighbours often have the very same categories, which says nothing of their worth. So a view that `are_categories`
    marks counts as no clearer than the noisiest of the other kind.
    """
    edges = np.cumsum([0, *map(len, agreement.gains)])
    blocks, variances, noises = [], [], np.zeros(len(agreement.weights))
    for view, own in enumerate(starmap(slice, pairwise(edges))):
        total, within = neighbours.total[own, own], neighbours.within[own, own]
        axes, scales, _ = _whitening(within, VIEW_RIDGE)
        blocks.append(block := axes * scales @ axes.T)
        variances.append(np.trace(block @ total @ block))
        noises[view] = np.clip(np.trace(block @ within @ block) / variances[-1], 0.02, 0.98)
    noises[are_categories] = noises[are_categories].clip(noises[~are_categories].max(initial=0))
    clarity = ((1 - noises) / noises) ** (CLARITY_POWER * agreement.certainty)
    factors = agreement.weights * clarity / np.sqrt(variances)
    balance = scipy.linalg.block_diag(*(block * factor for block, factor in zip(blocks, factors, strict=True)))
    total = balance @ neighbours.total @ balance
    joint = balance @ leading_eigenvectors(total, rank)[1] / np.sqrt(total.trace())
    axes, scales, usual = _whitening(joint.T @ neighbours.within @ joint, JOINT_RIDGE)
    # The gains come last, or whitening would undo them.
    mixing = (np.concatenate(agreement.gains)[:, None] * joint @ (axes * scales)).astype(np.float32, "C")
    return np.split(mixing, edges[1:-1]), (scales * np.sqrt(usual)).astype(np.float32)
