"""Distances between the distributions of two views."""

from collections.abc import Callable

import torch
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


def gaussian_kl(first: Tensor, second: Tensor) -> Tensor:
    """(KL(P || Q) + KL(Q || P)) / 2, averaged over the columns, for a Gaussian fitted to each column.

    Shapes:
        first, second: (n, d)
    """
    (p, p_mean), (q, q_mean) = (torch.var_mean(view, dim=0, correction=0) for view in (first, second))
    p, q, gap = p + 1e-8, q + 1e-8, (p_mean - q_mean).square()
    return (((p + gap) / q + (q + gap) / p) / 4 - 0.5).mean()


def gradient_penalty(critic: Callable[[Tensor], Tensor], first: Tensor, second: Tensor, blend: Tensor) -> Tensor:
    """mean_i (|grad f(u_i)| - 1)^2 at u_i = (1 - b_i) x_i + b_i y_i, which keeps a dual critic f 1-Lipschitz.

    Shapes:
        first X, second Y: (n, d)
        blend b: (n, 1)
    """
    between = first.lerp(second, blend).detach().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slopes.norm(dim=1) - 1).square().mean()
