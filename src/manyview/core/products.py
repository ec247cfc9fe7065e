"""Fast matrix products for dense and sparse views."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy import sparse
from threadpoolctl import ThreadpoolController

from manyview.core.threads import shared

Matrix = Any  # a NumPy array or a SciPy CSR array
THREADED_FROM_CELLS = 10**7


def product(left: Matrix, right: np.ndarray) -> np.ndarray:
    """`left @ right`. A sparse row is a weighted bag of rows, which torch sums ten times faster than SciPy."""
    if not sparse.issparse(left):
        return left @ right
    left = left.tocsr()
    parts = (left.indices, right, left.indptr, left.data.astype(right.dtype, copy=False))
    columns, rows, starts, cells = (torch.from_numpy(np.require(part, requirements=["C", "W"])) for part in parts)
    return torch.nn.functional.embedding_bag(
        columns, rows, starts, mode="sum", per_sample_weights=cells, include_last_offset=True
    ).numpy()


@shared
def one_blas_thread() -> AbstractContextManager:
    """For small products among torch's: NumPy's idle threads spin, and would halve the speed of torch's."""
    return _controller().limit(limits=1, user_api="blas")


def blas_threads_for(matrices: Iterable[Matrix]) -> AbstractContextManager:
    return one_blas_thread() if sum(matrix.size for matrix in matrices) < THREADED_FROM_CELLS else nullcontext()


_controller = cache(ThreadpoolController)
