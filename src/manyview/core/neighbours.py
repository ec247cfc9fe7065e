"""Nearest rows, without torch, so that a search in a stored embedding starts at once."""

import numpy as np

SCORES_AT_ONCE = 2**19
CACHED_CELLS = 2**17


def lengths_of(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-30)


def nearest(
    references: np.ndarray,
    queries: np.ndarray,
    count: int,
    metric: str = "cosine",
    own: np.ndarray | None = None,
    lengths: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The distances (1 - cosine, or "l1") and positions of each query's `count` nearest references, in order.

    `own` is each query's position among the references, which it never finds, or -1. `lengths` are those of the
    references, if they are known already.
    """
    distances, positions = np.empty((len(queries), count), np.float32), np.empty((len(queries), count), np.intp)
    size = max(SCORES_AT_ONCE // len(references), min(256, queries.shape[1] // 4), 1)
    factors = -1 / (lengths_of(references) if lengths is None else lengths) if metric == "cosine" else None
    for rows in (slice(start, start + size) for start in range(0, len(queries), size)):
        if factors is None:
            scores = _l1(references, queries[rows])
        else:
            scores = (queries[rows] / lengths_of(queries[rows])[:, None]) @ references.T
            scores *= factors
        if own is not None:
            scores[np.flatnonzero(own[rows] >= 0), own[rows][own[rows] >= 0]] = np.inf
        found = _lowest(scores, count)
        positions[rows] = np.take_along_axis(found, np.take_along_axis(scores, found, 1).argsort(), 1)
        distances[rows] = np.take_along_axis(scores, positions[rows], 1)
    return (distances if factors is None else (1 + distances).clip(0)), positions


def _lowest(scores: np.ndarray, count: int) -> np.ndarray:
    """Each row's places, in no order. Partitioning values is several times faster than partitioning places."""
    places = np.flatnonzero(scores <= np.partition(scores, count - 1)[:, count - 1, None])
    if (
        len(places) != count * len(scores) or (places[::count] // scores.shape[1] != np.arange(len(scores))).any()
    ):  # ties or NaN
        return np.argpartition(scores, count - 1)[:, :count]
    return places.reshape(-1, count) % scores.shape[1]


def _l1(references: np.ndarray, queries: np.ndarray) -> np.ndarray:
    parts = np.array_split(references, 1 + references.size // CACHED_CELLS)
    return np.stack([np.concatenate([np.abs(part - query).sum(1) for part in parts]) for query in queries])
