"""Linear algebra that several parts share."""

import numpy as np
import torch
from torch import Tensor

NEGLIGIBLE_VARIANCE = 1e-6  # relative to the largest; float32 cannot resolve less


def leading_eigenvectors(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues that are not negligible, and their vectors with fixed signs."""
    import scipy.linalg

    values, vectors = scipy.linalg.eigh(symmetric, driver="evd", check_finite=False)
    count = min(count, int((values > NEGLIGIBLE_VARIANCE * max(values[-1], 0)).sum()))
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    return values.copy(), vectors * signs(vectors)


def signs(columns: np.ndarray) -> np.ndarray:
    """For each column, the sign that makes its largest entry positive. Rounding would otherwise choose it."""
    largest = np.take_along_axis(columns, np.abs(columns).argmax(0)[None], axis=0)[0]
    return np.where(largest < 0, -1, 1).astype(columns.dtype)


def effective_rank(rows: Tensor) -> float:
    """exp(entropy) of the singular values: about how many directions the samples spread along."""
    centred = rows.double() - rows.double().mean(0)
    gram = centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred
    singular = torch.linalg.eigvalsh(gram.cpu()).clamp_min(0).sqrt()
    if singular.max() <= 1e-5 * float(rows.norm()):
        return 0.0
    return float(torch.special.entr(singular / singular.sum()).sum().exp())
