"""Distances between the distributions of two views."""

from torch import Tensor


def sliced_wasserstein(first: Tensor, second: Tensor, projections: Tensor | None = None, p: float = 2) -> Tensor:
    """SW_p = ( mean_k mean_i |sort(X w_k)_i - sort(Y w_k)_i|^p )^(1/p), over the slices w_k.

    Without `projections` each column is a slice. Pass a critic's outputs in that way for the
    generalised sliced distance of CoCoNet's equation 2.

    Shapes:
        first X, second Y: (..., n, d); the result has the leading axes
        projections: (d, k)
    """
    if projections is not None:
        first, second = first @ projections, second @ projections
    gaps = first.sort(dim=-2).values - second.sort(dim=-2).values
    # The root has no gradient at zero.
    return gaps.abs().pow(p).mean((-2, -1)).clamp_min(1e-24).pow(1 / p)
