"""Text, as a sentence encoder's features and as counts of its words and their fragments."""

from collections.abc import Iterator
from contextlib import contextmanager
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
FRAGMENT_LENGTH = 4  # in characters, of which either end of the word counts as one
ELLIPSIS = "…"
AT_ONCE = 512  # the encoder sorts these by length, which spares most of the padding


class Text(Featuriser, tag=True):
    """The view's columns are joined into one text for each sample.

    Attributes:
        encoder: The sentence encoder, or None for the counts alone.
        vocabulary: What is counted: the words of at least two training texts, and likewise the fragments that
            several words share. Through "…meth…", a rare word such as "trimethoxy" still says something.
    """

    encoder: Weights | None
    vocabulary: list[str]

    @classmethod
    def fit(cls, table: Table, columns: list[str], types: list[ColumnType], model: str) -> Self:
        """Find the vocabulary. `model` names a sentence encoder, or is "none"."""
        vocabulary = _vocabulary(_joined(table))
        if model == "none" and not vocabulary:
            raise InputError(f"{table.origin}: no word occurs in two of its texts. Use a sentence encoder, or drop it.")
        return cls(columns, types, None if model == "none" else Weights.named(model, _load), vocabulary)

    def transform(self, table: Table) -> list[Table]:
        texts, views = _joined(table), []
        if encoder := self.encoder:

            def encode(new: list[str]) -> list[np.ndarray]:
                return list(encoder.model(_load).encode(new, show_progress_bar=False))

            found = described(texts, encoder.key("Text"), _as_bytes, encode, AT_ONCE, table.origin)[0]
            values, names = stacked(texts, found, encoder.width), [f"feature {n}" for n in range(encoder.width)]
            views.append(as_view(table, values, names, Content.FEATURES, np.array([not text for text in texts])))
        if self.vocabulary:
            by_word, words = _words(texts)
            counts = (by_word @ _counted(words, analyzer=_pieces, vocabulary=self.vocabulary)[0]).sorted_indices()
            # In quotes, so that no word is taken for a label's column.
            names, absent = [f"“{word}”" for word in self.vocabulary], np.diff(counts.indptr) == 0
            views.append(as_view(table, counts, names, Content.COUNTS, absent, part="words" if views else ""))
        return views


def _joined(table: Table) -> list[str]:
    columns = (texts_of(table, position) for position in range(table.shape[1]))
    return [". ".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _counted(texts: list[str], **options: Any) -> tuple[sparse.csr_array, list[str]]:
    """Return the counts of each text's tokens, and the tokens."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(dtype=np.float32, **options)
    try:
        return sparse.csr_array(counter.fit_transform(texts)), list(counter.get_feature_names_out())
    except ValueError:  # there is no token at all
        return sparse.csr_array((len(texts), 0), dtype=np.float32), []


def _words(texts: list[str]) -> tuple[sparse.csr_array, list[str]]:
    """Count whole words first, so that each distinct word is cut into fragments only once."""
    return _counted(texts, token_pattern=r"\w+")


def _pieces(word: str) -> list[str]:
    """Return a word and its fragments, in which an ellipsis stands for the rest of the word."""
    padded = f" {word} "
    fragments = (padded[n : n + FRAGMENT_LENGTH] for n in range(len(padded) - FRAGMENT_LENGTH + 1))
    marked = (
        f"{ELLIPSIS}{part}{ELLIPSIS}".replace(f"{ELLIPSIS} ", "").replace(f" {ELLIPSIS}", "") for part in fragments
    )
    return [word, *(part for part in marked if part != word)]


def _vocabulary(texts: list[str]) -> list[str]:
    by_word, words = _words(texts)
    by_piece, pieces = _counted(words, analyzer=_pieces)
    holders, in_words = (np.bincount(part.indices, minlength=len(pieces)) for part in (by_word @ by_piece, by_piece))
    # A fragment of only one word would just repeat that word's column.
    holders[(in_words < 2) & np.array([ELLIPSIS in piece for piece in pieces], bool)] = 0
    commonest = np.sort(np.argsort(-holders, kind="stable")[:MOST_WORDS])
    return [pieces[number] for number in commonest if holders[number] > 1]


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    """Keep transformers from drawing a bar while it loads weights, and then restore the user's choice."""
    from transformers.utils import logging

    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()


def _load(source: str, revision: str, device: torch.device) -> Loaded:
    purpose = "Unless you pass --set text_model=none to use only its words, a text view"
    library = optional("sentence_transformers", "text", purpose, "sentence-transformers")
    with _without_progress_bars():
        model = library.SentenceTransformer(
            source, device=str(device), revision=revision or None, model_kwargs={"use_safetensors": True}
        )
    if not revision and not Path(source).is_dir():
        revision = downloaded_revision(source if "/" in source else f"sentence-transformers/{source}", "config.json")
    identity = digest(checksum(model.state_dict()), model.max_seq_length, [type(part).__name__ for part in model])
    return Loaded(model, identity, revision, model.encode([""], show_progress_bar=False).shape[1])
