"""Losses on assignments to prototypes."""

import torch
from torch import Tensor


@torch.no_grad()
def sinkhorn(scores: Tensor, epsilon: float = 0.05, iterations: int = 3) -> Tensor:
    """Soft assignments, in proportion to exp(scores / epsilon), that use the prototypes about equally.

    Shapes:
        scores and the result, whose rows sum to one: (..., n, prototypes)
    """
    logits = scores / epsilon
    for _ in range(iterations):
        logits = logits.log_softmax(-2).log_softmax(-1)
    return logits.exp()


def swav(scores: Tensor, temperature: float = 0.1, epsilon: float = 0.05) -> Tensor:
    """mean_{m != v} mean_i -sum_k sinkhorn(S^m)_ik log softmax(S^v_i / t)_k.

    Shapes:
        scores S, the cosines between features and prototypes: (V, n, prototypes)
    """
    codes = sinkhorn(scores, epsilon)
    others_codes = (codes.sum(0) - codes) / (len(scores) - 1)
    return -(others_codes * (scores / temperature).log_softmax(-1)).sum(-1).mean()
