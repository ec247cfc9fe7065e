"""Which samples are alike, judged without labels by all the views together and by each alone."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from manyview.core.algebra import leading_eigenvectors
from manyview.core.neighbours import nearest
from manyview.core.products import one_blas_thread
from manyview.fusion.agreement import SAMPLES
from manyview.fusion.dependence import typical

JOINT_WIDTHS = (16, 64)  # a coarse and a fine look at the joined views
VIEW_WIDTH = 32
VIEW_SHARE = 0.15  # of the neighbours, found by single views: they show how a view differs within a group
FLATTENING = 2.0
SOFTNESS = 0.2  # a neighbour's weight falls by e for each such share of the nearest one's distance


@dataclass
class Space:
    """Cosine neighbours among the reference samples, in `joined coordinates @ axes`."""

    axes: Tensor
    references: np.ndarray
    share: float
    count: int
    usual_nearest: float = 0.0

    def nearest(self, queries: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """Distances and positions. `own` is each query's position among the references, or -1."""
        with one_blas_thread():
            distances, positions = nearest(self.references, (queries @ self.axes).numpy(), self.count, own=own.numpy())
        return torch.from_numpy(distances).clamp_min(1e-6), torch.from_numpy(positions)

    def weights(self, distances: Tensor) -> Tensor:
        """Broad where many samples are about equally near, as in text, and narrow where few are."""
        return (-2 * distances / (SOFTNESS * (distances[:, :1] + self.usual_nearest))).softmax(1)


def _space(joined: Tensor, axes: np.ndarray, share: float, count: int) -> Space:
    matrix = torch.from_numpy(np.ascontiguousarray(axes, np.float32))
    return Space(matrix, (joined @ matrix).numpy(), share, max(1, min(count, len(joined) // 4)))


def _scatter(joined: Tensor, spaces: list[Space]) -> np.ndarray:
    """Return half the mean of (x - x')(x - x')' over pairs of neighbours, weighted by their spaces' shares."""
    own, pulled = torch.arange(len(joined)), torch.zeros_like(joined)
    load = torch.full((len(joined),), sum(space.share for space in spaces))
    for space in spaces:
        distances, positions = space.nearest(joined, own)
        space.usual_nearest = float(distances[:, 0].median())
        weights = space.share * space.weights(distances)
        pulled += torch.nn.functional.embedding_bag(positions, joined, per_sample_weights=weights, mode="sum")
        load.index_add_(0, positions.flatten(), weights.flatten())
    half = (joined.T @ (joined * load[:, None] / 2 - pulled)).double().numpy()
    return (half + half.T) / (2 * len(joined))


class Neighbours:
    """The neighbours of the reference samples. They are a first guess until `refine` is called.

    Args:
        views: Each view's principal coordinates, with absent views filled in.
        weights: A factor for each view's coordinates.
        gains: A factor for each axis of each view.
        shares: Each view's part in the neighbours that single views find.
        count: How many neighbours a sample has.

    Attributes:
        total: The covariance of the joined coordinates over all samples.
        within: Their covariance between neighbours.
    """

    def __init__(
        self, views: list[np.ndarray], weights: np.ndarray, gains: list[np.ndarray], shares: np.ndarray, count: int
    ) -> None:
        self._joined, self._count = torch.from_numpy(np.hstack(views)), count
        self.total = (self._joined.T @ self._joined).double().numpy() / len(self._joined)
        # Flattening each spectrum keeps one strong direction, such as lighting, from choosing the neighbours.
        variances = [view.var(0) for view in views]
        flat = [gain / np.sqrt(v + FLATTENING * typical(v)) for gain, v in zip(gains, variances, strict=True)]
        scales = [np.diag(w * f / np.sqrt(v @ f**2)) for w, f, v in zip(weights, flat, variances, strict=True)]
        scale = scipy.linalg.block_diag(*scales)
        own_axes = np.split(scale, np.cumsum([view.shape[1] for view in views])[:-1], axis=1)
        self.spaces = self._single = [
            _space(self._joined, axes[:, :VIEW_WIDTH], VIEW_SHARE * float(share), count)
            for axes, share in zip(own_axes, shares / shares.sum(), strict=True)
            if share
        ]
        self._within_single = _scatter(self._joined, self._single)
        axes = scale @ leading_eigenvectors(scale @ self.total @ scale, max(JOINT_WIDTHS))[1]
        self.refine(axes, SAMPLES)

    def refine(self, axes: np.ndarray, samples: int | None = None) -> None:
        """Find the joint neighbours along these ordered axes of the joined coordinates, among the first `samples`."""
        joined, share = self._joined[:samples], (1 - VIEW_SHARE) / len(JOINT_WIDTHS)
        joint = [_space(joined, axes[:, :width], share, self._count) for width in JOINT_WIDTHS]
        self.spaces, self.within = joint + self._single, _scatter(joined, joint) + self._within_single

    def draw(self, joined: Tensor, own: Tensor, generator: torch.Generator) -> Tensor:
        """One neighbour of each row, as a position among the references."""
        shares = torch.tensor([space.share for space in self.spaces])
        chosen = shares.multinomial(len(joined), replacement=True, generator=generator)
        drawn = torch.empty_like(own)
        for number in chosen.unique():
            space, rows = self.spaces[number], chosen == number
            distances, positions = space.nearest(joined[rows], own[rows])
            drawn[rows] = positions.gather(1, space.weights(distances).multinomial(1, generator=generator))[:, 0]
        return drawn
