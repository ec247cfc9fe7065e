"""The nearest samples to a query, from embeddings that are kept for the next search."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from manyview import __version__
from manyview.core.errors import InputError, examples, note, reading, unknown
from manyview.core.files import cache_folder, digest, real_path, staged
from manyview.core.neighbours import nearest
from manyview.core.samples import Samples, note_skipped
from manyview.data import files_of, kind_named, stamps
from manyview.runs import folder, outputs

if TYPE_CHECKING:
    from manyview.runs.model import Model

METRICS = ("cosine", "l1")


@dataclass
class Index:
    ids: np.ndarray  # as text
    embedding: np.ndarray
    is_anonymous: bool = False  # whether it was given, and does not say which run made it
    lone_view: str | None = None  # for a query that is one photo, text or molecule: the view that takes it

    def rows_of(self, query: Any) -> np.ndarray:
        """None, unless the query is one of the ids, or names no file and is another spelling of one."""
        if isinstance(query, str | int) and str(query) not in self.ids and not os.path.exists(str(query)):  # noqa: PTH110
            from manyview.io.tables.id_spelling import spelt_as_in  # late, as it imports SciPy

            query = spelt_as_in(self.ids.tolist(), str(query))
        return np.flatnonzero(self.ids == str(query) if isinstance(query, str | int) else [])[:1]


@dataclass
class Searcher:
    """The model is opened only once something must be embedded, so a search by id needs no torch."""

    digest: str
    width: int
    settings: Any  # that data is read by
    model: Callable[[], "Model"]
    read: Callable[[Any], Samples] | None = None
    _samples: dict[int, tuple[Any, Samples]] = field(default_factory=dict)  # so that one search reads its data once

    @classmethod
    def of(cls, model: "Model", read: Callable[[Any], Samples] | None = None) -> Self:
        return cls(model.digest(), model.width, model.recipe.table()["data"], lambda: model, read)

    @classmethod
    def saved(cls, run: Path, model: Callable[[], "Model"]) -> Self:
        config = folder.read_config(run)
        if config["format_version"] == 1:  # its digest leaves out the preprocessing
            return cls.of(model())
        folder.check_checksums(run, config)
        with reading(run, "a run", folder.DAMAGED):
            return cls(config["digest"], config["width"], config["recipe"]["data"], model)

    def search(
        self, data: Any, query: Any, count: int = 10, metric: str = "cosine", views: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """`query`, `rank`, `id` and `distance`. `views` are the query's view and the view to search in."""
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
        if count < 1:
            raise InputError(f"The number of neighbours must be at least 1; got {count}.")
        if views and not self.model().comparable:
            raise InputError("Only tables are searched across views. Name no views.")
        if views and len(views) != 2:
            raise InputError("Name two views: the query's, and the one to search in.")
        self._samples.clear()
        source, target = views or (None, None)
        index = self._index(data, target)
        if len(rows := index.rows_of(query)) and source == target:
            queries, own = Index(index.ids[rows], index.embedding[rows]), rows
        else:
            queries, own = self._queries(data, query, source, index), None
            if queries.lone_view and not views:
                # Like is compared with like, so that a photo finds itself, unless the data cannot give that view.
                with suppress(InputError):
                    index, queries = self._index(data, queries.lone_view), self._as_new(query, queries.lone_view)
            if index.is_anonymous:
                raise InputError(
                    "That embedding does not say which run made it, so it can be searched only by its own ids. "
                    "Give the data itself, or embed it anew and leave the file as it is."
                )
        if not (count := min(count, len(index.ids) - (own is not None))):
            raise InputError("The data holds no other sample than the query. Give more.")
        distances, found = nearest(index.embedding, queries.embedding, count, metric, own)
        ranks = np.tile(np.arange(count) + 1, len(found))
        columns = {"query": queries.ids.repeat(count), "rank": ranks, "id": index.ids[found.ravel()]}
        return pd.DataFrame(columns | {"distance": distances.ravel()})

    def _queries(self, data: Any, query: Any, view: str | None, index: Index) -> Index:
        """New data, or an id in another view than the one that is searched."""
        if not isinstance(query, str | int) or (os.path.exists(str(query)) and not len(index.rows_of(query))):  # noqa: PTH110 - long names
            return self._as_new(query, view)
        if view and len(rows := (known := self._index(data, view)).rows_of(query)):
            return Index(known.ids[rows], known.embedding[rows])
        if len(index.rows_of(query)):
            raise InputError(f"Sample {query!r} has no values in the view {view}. Query by another view.")
        try:
            return self._as_new(query, view)
        except InputError as error:
            raise InputError(
                f"The query {query!r} is no id (such as {examples(index.ids, 2)}). As data: {error}"
            ) from error

    def _as_new(self, query: Any, view: str | None) -> Index:
        model = self.model()
        data, lone_view = kind_named(model.recipe.kind).as_query(query, model.inputs.schema, view)
        if not len((found := self._embedded(data, view)).ids):
            raise InputError("The query holds nothing that the run can read. Give another.")
        ids = np.array([query]) if isinstance(query, str) and len(found.ids) == 1 else found.ids
        return Index(ids, found.embedding, lone_view=lone_view)

    def _embedded(self, data: Any, view: str | None) -> Index:
        if id(data) not in self._samples:
            self._samples[id(data)] = data, note_skipped((self.read or self.model().read)(data))
        samples = self._samples[id(data)][1]
        parts = {"": self.model().embed(samples)} if view is None else self.model().embed_views(samples)
        if (view or "") not in parts:
            raise unknown("view", str(view), parts)
        ids, embedding = np.array(list(map(str, samples.ids))), parts[view or ""]
        present = ~np.isnan(embedding[:, 0])
        return Index(ids, embedding) if present.all() else Index(ids[present], embedding[present])

    def _index(self, data: Any, view: str | None) -> Index:
        """From an embedding that was given, from the cache, or anew."""
        paths = files_of(data)
        given = (
            outputs.read_embedding(paths[0]) if paths and len(paths) == 1 and outputs.is_embedding(paths[0]) else data
        )
        is_frame = isinstance(given, pd.DataFrame) and given.index.name == "id"
        if not (is_frame and str(given.columns[-1]).endswith(str(given.shape[1] - 1))):
            # A table's paths may lead to files that have changed. Their features are cached by content instead.
            is_stable = paths and not self.settings.get("columns")
            return self._cached(paths, view) if paths and is_stable else self._embedded(data, view)
        if view:
            raise InputError("A stored embedding is of all the views. To search one view, give the data itself.")
        run = given.attrs.get("run")
        names = (self.digest, outputs.run_tag(self.digest), self.digest[: -folder.VIEWS_DIGEST_LENGTH])
        if given.shape[1] != self.width or (run and run not in names):
            raise InputError("That embedding is not this run's. Give the data itself, or embed it anew.")
        return Index(given.index.to_numpy(str), given.to_numpy(np.float32), is_anonymous=not run)

    def _cached(self, paths: list[Path], view: str | None) -> Index:
        """There is one entry for each set of paths and view. Another model, or any changed file, replaces it."""
        name = digest([str(real_path(path)) for path in paths], view) + ".npz"
        stamp = digest(__version__, self.digest, json.dumps(self.settings), stamps(paths))
        # An entry that is missing or damaged is made anew. The zip format has a checksum for each array.
        with suppress(Exception), (cache_folder("embeddings") / name).open("rb") as file, np.load(file) as kept:
            if kept["stamp"] == stamp:
                return Index(kept["ids"], kept["embedding"])
        index = self._embedded(paths, view)
        try:
            with staged(cache_folder("embeddings") / name) as draft:
                np.savez(draft, stamp=stamp, ids=index.ids, embedding=index.embedding)
        except (OSError, InputError) as error:
            note(f"The embedding could not be kept for the next search. {error}")
        return index
