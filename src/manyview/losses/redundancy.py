"""Losses that decorrelate components."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def barlow_twins(first: Tensor, second: Tensor, off_diagonal: float = 5e-3) -> Tensor:
    """sum_k (1 - C_kk)^2 + off_diagonal * sum_{k != l} C_kl^2, with C the correlation of the columns.

    Shapes:
        first, second: (n, d)
    """
    correlation = normalize(first - first.mean(0), dim=0).T @ normalize(second - second.mean(0), dim=0)
    identity = torch.eye(len(correlation), device=correlation.device)
    return ((correlation - identity).square() * (identity + off_diagonal * (1 - identity))).sum()
