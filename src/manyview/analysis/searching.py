"""The nearest samples to a query, from embeddings that are kept for the next search."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from manyview import __version__
from manyview.core.errors import InputError, examples, note, reading, unknown
from manyview.core.files import cache_folder, digest, real_path, staged
from manyview.core.neighbours import lengths_of, nearest
from manyview.core.samples import Samples, note_skipped
from manyview.data import files_of, kind_named, stamps
from manyview.runs import folder, outputs

if TYPE_CHECKING:
    from manyview.runs.model import Model

METRICS = ("cosine", "l1")
OWN_WEIGHT = 0.5  # of a view's own embedding beside its aligned one, where both are used


class Space(NamedTuple):
    """Where samples are compared: by one view or by all that they have, and in which embedding of it."""

    view: str | None = None
    embedding: Literal["own", "aligned", "both"] = "own"


FUSED = Space()


@dataclass
class Index:
    """Samples in one space."""

    ids: pd.Index  # of text or of whole numbers; turning a million into text would take longer than the search
    embedding: np.ndarray
    views: Sequence[str] = ()  # that the data holds, if it may hold only some of the run's
    is_anonymous: bool = False  # whether it was given, and does not say which run made it

    @cached_property
    def lengths(self) -> np.ndarray:
        """Those of the rows, which take as long to find as a query's cosines."""
        return lengths_of(self.embedding)

    def rows_of(self, query: Any) -> np.ndarray:
        """Return no row, unless the query is one of the ids, or names no file and is another spelling of one."""
        key: Any = str(query) if isinstance(query, str | int) else None
        if key and self.ids.dtype.kind in "iu":
            key = int(key) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", key) else None
        rows = np.flatnonzero([] if key is None else self.ids == key)
        if not len(rows) and isinstance(key, str) and len(key.split()) == 1 and not os.path.exists(key):  # noqa: PTH110
            from manyview.io.tables.id_spelling import spelt_as_in  # late, as it imports SciPy

            rows = np.flatnonzero(self.ids == spelt_as_in(self.ids.tolist(), key))
        return rows[:1]

    def take(self, rows: np.ndarray) -> "Index":
        """Return some of the samples."""
        return Index(self.ids[rows], self.embedding[rows], self.views)


@dataclass
class Searcher:
    """Some data, ready to be searched. It is read and embedded at the first search, and then stays in memory."""

    data: Any = field(repr=False)
    digest: str
    width: int
    settings: Any = field(repr=False)  # that data is read by
    # The model is opened only once something must be embedded, so a search by id needs no torch.
    model: Callable[[], "Model"] = field(repr=False)
    read: Callable[[Any], Samples] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._samples: Samples | None = None
        self._indexes: dict[Space, Index] = {}

    @classmethod
    def of(cls, data: Any, model: "Model", read: Callable[[Any], Samples] | None = None) -> Self:
        """Search with a model in memory. `read` replaces its way of reading data."""
        return cls(data, model.digest(), model.width, model.recipe.table()["data"], lambda: model, read)

    @classmethod
    def saved(cls, data: Any, run: Path, model: Callable[[], "Model"]) -> Self:
        """Search with a run folder, which `model` opens if need be."""
        config = folder.read_config(run)
        if config["format_version"] == 1:  # its digest leaves out the preprocessing
            return cls.of(data, model())
        folder.check_checksums(run, config)
        with reading(run, "a run", folder.DAMAGED):
            return cls(data, config["digest"], config["width"], config["recipe"]["data"], model)

    def search(
        self, query: Any, k: int = 10, *, metric: str = "cosine", views: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Return the nearest samples, in the columns `query`, `rank`, `id` and `distance`.

        Args:
            query: One of the data's ids, new data, or for mixed views a cell or {view: cell}.
            k: How many samples to list for each query.
            metric: "cosine" or "l1".
            views: For tables, the query's view and the view to search in.

        Raises:
            InputError: If the query, the views or the data cannot be used.
        """
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
        if k < 1:
            raise InputError(f"The number of neighbours must be at least 1; got {k}.")
        if views and not self.model().comparable:
            raise InputError("Only tables are searched across views. Name no views.")
        if views and len(views) != 2:
            raise InputError("Name two views: the query's, and the one to search in.")
        names = views or (None, None)
        source, target = (Space(name, "own" if names[0] == names[1] else "aligned") for name in names)
        index, own = self._index(target), None
        if len(rows := index.rows_of(query)) and source == target:
            queries, own = index.take(rows), rows
        else:
            index, queries = self._compared(query, source, target)
            if index.is_anonymous:
                raise InputError(
                    "That embedding does not say which run made it, so it can be searched only by its own ids. "
                    "Give the data itself, or embed it anew and leave the file as it is."
                )
        if not (k := min(k, len(index.ids) - (own is not None))):
            raise InputError("The data holds no other sample than the query. Give more.")
        distances, found = nearest(index.embedding, queries.embedding, k, metric, own, index.lengths)
        columns = {"query": queries.ids.repeat(k).astype(str), "rank": np.tile(np.arange(k) + 1, len(found))}
        return pd.DataFrame(columns | {"id": index.ids[found.ravel()].astype(str), "distance": distances.ravel()})

    def _compared(self, query: Any, source: Space, target: Space) -> tuple[Index, Index]:
        """Return the data and the queries, which are new data or an id in another view than the one searched."""
        index = self._index(target)
        is_id = len(index.rows_of(query)) > 0
        if not isinstance(query, str | int) or (os.path.exists(str(query)) and not is_id):  # noqa: PTH110 - long names
            return self._with_new(query, source, target)
        if source.view and len(rows := self._index(source).rows_of(query)):
            return index, self._index(source).take(rows)
        if is_id:
            raise InputError(f"Sample {query!r} has no values in the view {source.view}. Query by another view.")
        try:
            return self._with_new(query, source, target)
        except InputError as error:
            raise InputError(
                f"The query {query!r} is no id (such as {examples(index.ids, 2)}). As data: {error}"
            ) from error

    def _with_new(self, query: Any, source: Space, target: Space) -> tuple[Index, Index]:
        """Return the data and new samples. Unless views are named, those that both hold decide the space."""
        model, index = self.model(), self._index(target)
        data, lone_view = kind_named(model.recipe.kind).as_query(query, model.inputs.schema, source.view)
        samples = self._read(data)
        if target == FUSED and index.views:
            is_aligned = model.readout.is_aligned
            if is_aligned and set(index.views).isdisjoint(samples.view_names()):
                source = target = Space(None, "aligned")
            elif lone_view in index.views and len(samples.view_names()) < len(model.inputs.schema.names):
                # Like is compared with like, so that a photo finds itself. A query with every view is so already.
                source = target = Space(lone_view, "both" if is_aligned else "own")
        if not len((queries := self._embedded(samples, source)).ids):
            raise InputError("The query holds nothing that the run can read. Give another.")
        if isinstance(query, str) and len(queries.ids) == 1:
            queries.ids = pd.Index([query])
        return self._index(target), queries

    def _read(self, data: Any) -> Samples:
        return note_skipped((self.read or self.model().read)(data))

    def _embedded(self, samples: Samples, space: Space) -> Index:
        """Return the samples that have what the space needs."""
        embedding = _embedding(self.model(), samples, space)
        index = Index(_as_ids(samples.ids), embedding, samples.view_names())
        present = ~np.isnan(embedding[:, 0])
        return index if present.all() else index.take(present)

    def _embedded_data(self, space: Space) -> Index:
        if self._samples is None:
            self._samples = self._read(files_of(self.data) if self._is_cacheable else self.data)
        return self._embedded(self._samples, space)

    @property
    def _is_cacheable(self) -> bool:
        """A table's paths may lead to files that have changed. Their features are cached by content instead."""
        return bool(files_of(self.data)) and not self.settings.get("columns")

    def _index(self, space: Space) -> Index:
        if space not in self._indexes:
            self._indexes[space] = self._new_index(space)
        return self._indexes[space]

    def _new_index(self, space: Space) -> Index:
        """Return the data from an embedding that was given, from the cache, or embedded anew."""
        given, paths = self.data, files_of(self.data) or []
        if len(paths) == 1 and outputs.is_embedding(paths[0]):
            given = outputs.read_embedding(paths[0])
        is_frame = isinstance(given, pd.DataFrame) and given.index.name == "id"
        if not (is_frame and str(given.columns[-1]).endswith(str(given.shape[1] - 1))):
            return self._cached(paths, space) if self._is_cacheable else self._embedded_data(space)
        if space != FUSED:
            raise InputError("A stored embedding is of all the views. To search one view, give the data itself.")
        run = given.attrs.get("run")
        names = (self.digest, outputs.run_tag(self.digest), self.digest[: -folder.VIEWS_DIGEST_LENGTH])
        if given.shape[1] != self.width or (run and run not in names):
            raise InputError("That embedding is not this run's. Give the data itself, or embed it anew.")
        return Index(_as_ids(given.index), given.to_numpy(np.float32), is_anonymous=not run)

    def _cached(self, paths: list[Path], space: Space) -> Index:
        """There is one entry for each set of paths and space. Another model, or any changed file, replaces it."""
        name = digest([str(real_path(path)) for path in paths], list(space)) + ".npz"
        stamp = digest(__version__, self.digest, json.dumps(self.settings), stamps(paths))
        # An entry that is missing or damaged is made anew. The zip format has a checksum for each array.
        with suppress(Exception), (cache_folder("embeddings") / name).open("rb") as file, np.load(file) as kept:
            if kept["stamp"] == stamp:
                return Index(pd.Index(kept["ids"]), kept["embedding"], kept["views"].tolist())
        index = self._embedded_data(space)
        try:
            with staged(cache_folder("embeddings") / name) as draft:
                ids = np.array(index.ids.tolist())
                np.savez(draft, stamp=stamp, ids=ids, embedding=index.embedding, views=np.array(index.views, str))
        except (OSError, InputError) as error:
            note(f"The embedding could not be kept for the next search. {error}")
        return index


def _as_ids(ids: Any) -> pd.Index:
    """Return the ids as text, unless they are whole numbers."""
    ids = ids if isinstance(ids, pd.Index) else pd.Index(ids)
    is_plain = isinstance(ids.dtype, pd.StringDtype) or ids.dtype == np.int64
    return ids if is_plain else pd.Index(list(map(str, ids)), dtype=str)


def _embedding(model: "Model", samples: Samples, space: Space) -> np.ndarray:
    """Return the samples in a space, with a row of NaN for each that lacks what it needs."""
    if space == FUSED:
        return model.embed(samples)
    if space.view and (space.embedding == "own" or not model.readout.is_aligned):
        model.readout.require_weight([space.view])
    views = model.embed_views(samples, aligned=space.embedding != "own")
    if space.view and space.view not in views:
        raise unknown("view", space.view, views)
    if space.view and space.embedding != "both":
        return views[space.view]
    total = np.sum([np.nan_to_num(_units(view)) for view in views.values()], axis=0)
    total[np.all([np.isnan(view[:, 0]) for view in views.values()], axis=0)] = np.nan
    if not space.view:
        return total
    # The aligned half stresses what the other views confirm, and stands in for a sample that lacks this view. The
    # view's own half tells samples apart even where the other views have little to say.
    aligned = np.where(np.isnan(views[space.view]), total, views[space.view])
    own = np.nan_to_num(_units(model.embed_views(samples)[space.view]))
    return np.hstack([_units(aligned), OWN_WEIGHT * own])


def _units(rows: np.ndarray) -> np.ndarray:
    return rows / lengths_of(rows)[:, None]
