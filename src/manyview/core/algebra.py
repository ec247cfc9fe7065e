"""Linear algebra that several parts share."""

import numpy as np
import torch
from torch import Tensor

NEGLIGIBLE_VARIANCE = 1e-6  # relative to the largest; float32 cannot resolve less
GOLDEN_RATIO = (1 + 5**0.5) / 2  # the fractional parts of its multiples never repeat, and neighbours differ widely


def leading_eigenvectors(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues that are not negligible, and their vectors with fixed signs."""
    import scipy.linalg

    values, vectors = scipy.linalg.eigh(symmetric, driver="evd", check_finite=False)
    count = min(count, int((values > NEGLIGIBLE_VARIANCE * max(values[-1], 0)).sum()))
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    return values.copy(), vectors * signs(vectors)


def signs(columns: np.ndarray) -> np.ndarray:
    """For each column, the sign that makes its largest entry positive. It serves axes that users never see."""
    largest = np.take_along_axis(columns, np.abs(columns).argmax(0)[None], axis=0)[0]
    return np.where(largest < 0, -1, 1).astype(columns.dtype)


def stable_signs(columns: np.ndarray) -> np.ndarray:
    """Return, for each column, the sign that makes its large entries positive on the whole.

    The single largest entry would not do: two entries of opposite signs often tie, as those of `male` and `female` do,
    and rounding then picks the sign. A sum of cubes has no such near ties, and unequal weights break the exact ones.
    """
    weights = (1 + np.arange(len(columns)) * GOLDEN_RATIO % 1).astype(columns.dtype)
    scaled = columns / np.abs(columns).max(0, initial=0).clip(np.finfo(columns.dtype).tiny)
    return np.where(weights @ (scaled * scaled * scaled) < 0, -1, 1).astype(columns.dtype)


def effective_rank(rows: Tensor) -> float:
    """exp(entropy) of the singular values: about how many directions the samples spread along."""
    centred = rows.double() - rows.double().mean(0)
    gram = centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred
    singular = torch.linalg.eigvalsh(gram.cpu()).clamp_min(0).sqrt()
    if singular.max() <= 1e-5 * float(rows.norm()):
        return 0.0
    return float(torch.special.entr(singular / singular.sum()).sum().exp())
