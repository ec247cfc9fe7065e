"""A space that all views add into, in which neighbours differ about equally in every direction.

It is what linear discriminant analysis would whiten by, with neighbours standing in for classes.
"""

from itertools import pairwise, starmap

import numpy as np
import scipy.linalg

from manyview.core.algebra import leading_eigenvectors, signs
from manyview.fusion.agreement import Agreement
from manyview.fusion.dependence import typical
from manyview.fusion.neighbours import Neighbours
from manyview.fusion.priors import Priors

VIEW_RIDGE = 1.0
JOINT_RIDGE = 0.15
CLARITY_POWER = 0.25  # a view's weight is its signal-to-noise ratio to this power
SHARPENING = 0.5  # each component is scaled by its standard deviation to this power, as weak ones hold more noise


def _whitening(within: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Axes, the scale of each that evens out `within`, and its typical variance."""
    variances, axes = np.linalg.eigh(within)
    variances = variances.clip(1e-12)
    usual = typical(variances)
    return axes * signs(axes), (variances / usual + ridge) ** -0.5, usual


def common_space(
    views: list[np.ndarray], priors: Priors, agreement: Agreement, count: int, rank: int
) -> tuple[list[np.ndarray], np.ndarray, Neighbours]:
    """Find the space twice: first from neighbours in the joined views, then from the better neighbours that it gives.

    Args:
        views: Each view's principal coordinates, with absent views filled in.
        priors, agreement: How much each view counts.
        count: How many neighbours a sample has.
        rank: The greatest width of the space.

    Returns:
        Each view's matrix into the space, the size there of even noise as large as neighbours' differences, and the
        neighbours.
    """
    weights = np.sqrt(priors.weights) * agreement.weights
    neighbours = Neighbours(views, weights, agreement.gains, priors.shares, count)
    neighbours.refine(_mixing(neighbours, weights, agreement, priors.discrete, rank)[0])
    mixing, spread = _mixing(neighbours, weights, agreement, priors.discrete, rank)
    edges = np.cumsum([view.shape[1] for view in views])[:-1]
    return np.split(mixing.astype(np.float32, "C"), edges), spread.astype(np.float32), neighbours


def _mixing(
    neighbours: Neighbours, weights: np.ndarray, agreement: Agreement, discrete: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix from the joined coordinates to the space's principal axes, and the noise along each."""
    edges = np.cumsum([0, *map(len, agreement.gains)])
    blocks, variances, noises = [], [], np.zeros(len(weights))
    for view, own in enumerate(starmap(slice, pairwise(edges))):
        total, within = neighbours.total[own, own], neighbours.within[own, own]
        axes, scales, _ = _whitening(within, VIEW_RIDGE)
        blocks.append(block := axes * scales @ axes.T)
        variances.append(np.trace(block @ total @ block))
        noises[view] = np.clip(np.trace(block @ within @ block) / variances[-1], 0.02, 0.98)
    # Neighbours often have the very same categories, which says nothing of their worth.
    noises[discrete] = noises[discrete].clip(noises[~discrete & (weights > 0)].max(initial=0))
    clarity = ((1 - noises) / noises) ** (CLARITY_POWER * agreement.certainty)
    factors = weights * clarity / np.sqrt(variances)
    balance = scipy.linalg.block_diag(*(block * factor for block, factor in zip(blocks, factors, strict=True)))
    total = balance @ neighbours.total @ balance
    joint = balance @ leading_eigenvectors(total, rank)[1] / np.sqrt(total.trace())
    axes, scales, usual = _whitening(joint.T @ neighbours.within @ joint, JOINT_RIDGE)
    # The gains come after the whitening, which would undo them.
    mixing = np.concatenate(agreement.gains)[:, None] * joint @ (axes * scales)
    energies, components = leading_eigenvectors(mixing.T @ neighbours.total @ mixing, rank)
    components *= np.sqrt(energies**SHARPENING / np.average(energies**SHARPENING, weights=energies))
    return mixing @ components, np.sqrt(usual * scales**2 @ components**2)
