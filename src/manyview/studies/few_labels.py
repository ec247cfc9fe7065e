"""The papers' protocols that keep only some of the labels."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from manyview.analysis.protocol import Protocol
from manyview.analysis.scoring import Embedder
from manyview.core.errors import InputError
from manyview.core.samples import Samples
from manyview.runs.labels import no_labels


def drawn(protocol: Protocol, per_class: int, seed: int) -> tuple[Samples, Samples]:
    """Return so many samples of each class, and the other labelled samples that are unrelated to them."""
    samples = protocol.samples
    chosen = np.flatnonzero((_places_in_class(samples, seed) < per_class) & samples.labelled())
    if not (rest := samples.labelled() & ~protocol.related_to(chosen)[: len(samples.ids)]).any():
        raise InputError(f"No class has more than {per_class} unrelated samples, so none is left to score.")
    return samples.take(chosen), samples.take(np.flatnonzero(rest))


def share_of(samples: Samples, share: float, seed: int) -> Samples:
    """A share of each class, and all of the data's own test part."""
    places = _places_in_class(samples, seed)
    _, classes, sizes = np.unique(np.asarray(samples.labels, str), return_inverse=True, return_counts=True)
    chosen = places < share * sizes[classes]
    return samples.take(np.flatnonzero(chosen if samples.held_out is None else chosen | samples.held_out))


def _places_in_class(samples: Samples, seed: int) -> np.ndarray:
    """Each sample's place in a random order of its class."""
    if samples.labels is None:
        raise no_labels("The samples", samples)
    places, generator, labels = np.zeros(len(samples.ids), int), np.random.default_rng(seed), samples.labels.astype(str)
    for name in np.unique(labels):
        places[labels == name] = generator.permutation((labels == name).sum())
    return places


def nearest_scores(model: Embedder, known: Samples, rest: Samples) -> dict[str, float]:
    """Euclidean 1-NN, fused and for each view."""
    train, test = ({"accuracy": model.embed(part), **model.embed_views(part)} for part in (known, rest))
    labels = [np.asarray(part.labels, str) for part in (known, rest)]
    classifiers = {name: KNeighborsClassifier(1).fit(np.nan_to_num(train[name]), labels[0]) for name in train}
    return {
        f"nearest_{name}": float(fitted.score(np.nan_to_num(test[name]), labels[1]))
        for name, fitted in classifiers.items()
    }
