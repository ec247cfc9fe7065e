"""The nearest samples to a query, from embeddings that are kept for the next search."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview import __version__
from manyview.core.errors import InputError, examples, unknown
from manyview.core.files import cache_folder, digest, staged
from manyview.data import as_paths, names_files, stamps
from manyview.evaluation.probes import nearest
from manyview.runs import outputs
from manyview.runs.model import Model, note_skipped

METRICS = ("cosine", "l1")


@dataclass
class Index:
    ids: np.ndarray  # as text
    embedding: np.ndarray

    def row(self, id_: Any) -> int | None:
        return next(iter(np.flatnonzero(self.ids == str(id_)).tolist()), None)


def search(
    model: Model,
    data: Any,
    query: Any,
    count: int = 10,
    metric: str = "cosine",
    views: Sequence[str] | None = None,
    read: Callable[[Any], Any] | None = None,
) -> pd.DataFrame:
    """`query`, `rank`, `id` and `distance`. `views` are the query's view and the view to search in."""
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    if count < 1:
        raise InputError(f"The number of neighbours must be at least 1; got {count}.")
    if views and not model.comparable:
        raise InputError("Only tables are searched across views. Name no views.")
    if views and len(views) != 2:
        raise InputError("Name two views: the query's, and the one to search in.")
    source, target = views or (None, None)
    index = _index(model, data, target, read)
    known = (
        index
        if source == target or not isinstance(query, str | int)
        else _index(model, data, source, read, needed=False)
    )
    row = known.row(query) if isinstance(query, str | int) else None
    if row is None and source and isinstance(query, str | int) and index.row(query) is not None:
        raise InputError(f"Sample {query!r} has no values in the view {source}. Query by another view.")
    if row is not None:
        queries = Index(known.ids[row : row + 1], known.embedding[row : row + 1])
    else:
        try:
            queries = _embedded(model, query, source, read)
        except InputError as error:
            if not isinstance(query, str | int) or os.path.exists(str(query)):  # noqa: PTH110 - long names
                raise
            raise InputError(
                f"The query {query!r} is no id (such as {examples(index.ids, 2)}). As data: {error}"
            ) from error
        queries.ids = np.array([query]) if isinstance(query, str) and len(queries.ids) == 1 else queries.ids
    itself = row if source == target else None
    frames = [_ranked(index, *pair, count, metric, itself) for pair in zip(queries.ids, queries.embedding, strict=True)]
    return pd.concat(frames, ignore_index=True)


def _ranked(index: Index, name: str, vector: np.ndarray, count: int, metric: str, itself: int | None) -> pd.DataFrame:
    values, found = (
        part[0].numpy()
        for part in nearest(index.embedding, vector[None].copy(), min(count + 1, len(index.ids)), metric)
    )
    kept = np.flatnonzero(found != itself)[:count]
    distances = values[kept] if metric == "l1" else (1 - values[kept]).clip(0)
    return pd.DataFrame(
        {"query": str(name), "rank": np.arange(len(kept)) + 1, "id": index.ids[found[kept]], "distance": distances}
    )


def _embedded(model: Model, data: Any, view: str | None, read: Callable[[Any], Any] | None) -> Index:
    samples = note_skipped((read or model.read)(data))
    parts = {"": model.embed(samples)} if view is None else model.embed_views(samples)
    if (view or "") not in parts:
        raise unknown("view", str(view), parts)
    ids, embedding = np.array(list(map(str, samples.ids))), parts[view or ""]
    present = ~np.isnan(embedding[:, 0])
    return Index(ids, embedding) if present.all() else Index(ids[present], embedding[present])


def _index(model: Model, data: Any, view: str | None, read: Callable[[Any], Any] | None, needed: bool = True) -> Index:
    """From an embedding that was given, from the cache, or anew."""
    paths = as_paths(data) if names_files(data) else None
    given = outputs.read_embedding(paths[0]) if paths and len(paths) == 1 and outputs.is_embedding(paths[0]) else data
    if (
        isinstance(given, pd.DataFrame)
        and given.index.name == "id"
        and str(given.columns[-1]).endswith(str(given.shape[1] - 1))
    ):
        if view:
            raise InputError("A stored embedding is of all the views. To search one view, give the data itself.")
        if given.shape[1] != model.width or given.attrs.get("run") not in (None, "", model.digest()):
            raise InputError("That embedding is not this run's. Give the data itself, or embed it anew.")
        return Index(given.index.to_numpy(str), np.require(given.to_numpy(np.float32), requirements="W"))
    try:
        return _cached(model, paths, view, read) if paths else _embedded(model, data, view, read)
    except InputError:
        if needed:
            raise
        return Index(np.zeros(0, str), np.zeros(0))


def _cached(model: Model, paths: list[Path], view: str | None, read: Callable[[Any], Any] | None) -> Index:
    """There is one entry for each set of paths and view. Another model, or any changed file, replaces it."""
    folder = cache_folder("embeddings") / digest([str(path.resolve()) for path in paths], view)
    stamp = digest(__version__, model.digest(), model.recipe.data, stamps(paths))
    ids, embedding = folder / f"{stamp}.ids.npy", folder / f"{stamp}.npy"
    if ids.exists() and embedding.exists():
        return Index(np.load(ids), np.load(embedding, mmap_mode="c"))
    index = _embedded(model, paths, view, read)
    for outdated in folder.glob("*.npy"):
        outdated.unlink(missing_ok=True)
    for path, array in ((ids, index.ids), (embedding, index.embedding)):
        with staged(path) as draft:
            np.save(draft, array)
    return index
