"""Text, as a sentence encoder's features and as counts of its words."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from manyview.core.errors import InputError, optional
from manyview.core.files import digest
from manyview.core.tensor_files import checksum
from manyview.io.tables.table import Content, Table
from manyview.views.featuriser import ColumnType, Featuriser, as_view, texts_of
from manyview.views.frozen import Loaded, Weights, described, downloaded_revision, stacked

MOST_WORDS = 20_000
AT_ONCE = 512  # the encoder sorts these by length, which spares most of the padding


class Text(Featuriser, tag=True):
    """The view's columns are joined into one text for each sample.

    Attributes:
        encoder: The sentence encoder, or None for the counts alone.
        vocabulary: The words that are counted: those of at least two training texts.
    """

    encoder: Weights | None
    vocabulary: list[str]

    @classmethod
    def fit(cls, table: Table, columns: list[str], types: list[ColumnType], model: str) -> Self:
        """Find the vocabulary. `model` names a sentence encoder, or is "none"."""
        try:
            vocabulary = _counter(min_df=2, max_features=MOST_WORDS).fit(_joined(table)).get_feature_names_out()
        except ValueError:  # no word recurs
            vocabulary = []
        if model == "none" and not len(vocabulary):
            raise InputError(f"{table.origin}: no word occurs in two of its texts. Use a sentence encoder, or drop it.")
        return cls(columns, types, None if model == "none" else Weights.named(model, _load), list(vocabulary))

    def transform(self, table: Table) -> list[Table]:
        texts, views = _joined(table), []
        if encoder := self.encoder:

            def encode(new: list[str]) -> list[np.ndarray]:
                return list(encoder.model(_load).encode(new, show_progress_bar=False))

            found = described(texts, encoder.key("Text"), _as_bytes, encode, AT_ONCE, table.origin)[0]
            values, names = stacked(texts, found, encoder.width), [f"feature {n}" for n in range(encoder.width)]
            views.append(as_view(table, values, names, Content.FEATURES, np.array([not text for text in texts])))
        if self.vocabulary:
            counts = sparse.csr_array(_counter(vocabulary=self.vocabulary).transform(texts))
            # In quotes, so that no word is taken for a label's column.
            names, absent = [f"“{word}”" for word in self.vocabulary], np.diff(counts.indptr) == 0
            views.append(as_view(table, counts, names, Content.COUNTS, absent, part="words" if views else ""))
        return views


def _joined(table: Table) -> list[str]:
    columns = (texts_of(table, position) for position in range(table.shape[1]))
    return [". ".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _counter(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(token_pattern=r"\w+", dtype=np.float32, **options)


def _load(source: str, revision: str, device: torch.device) -> Loaded:
    purpose = "Unless you pass --set text_model=none to use only its words, a text view"
    library = optional("sentence_transformers", "text", purpose, "sentence-transformers")
    model = library.SentenceTransformer(
        source, device=str(device), revision=revision or None, model_kwargs={"use_safetensors": True}
    )
    if not revision and not Path(source).is_dir():
        revision = downloaded_revision(source if "/" in source else f"sentence-transformers/{source}", "config.json")
    identity = digest(checksum(model.state_dict()), model.max_seq_length, [type(part).__name__ for part in model])
    return Loaded(model, identity, revision, model.encode([""], show_progress_bar=False).shape[1])
