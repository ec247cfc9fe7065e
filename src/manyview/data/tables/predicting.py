"""Predicting a narrow view, such as a panel of proteins, from whichever other views a sample has."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from manyview.data.tables.aligning import ALIGNED_AT_ONCE, Pairs, Sources
from manyview.data.tables.samples import Tables
from manyview.fusion.alignment import Head
from manyview.fusion.prediction import Kernel, Target

MOST_COLUMNS = 512  # the sums for a wider view would cost as much time and space as its principal axes


@dataclass
class Features:
    """A source's principal coordinates, and radial basis functions of its canonical variates, less their `mean`.

    The variates come from the principal axes alone. With further axes they fit the training pairs so much better than
    new samples that a regression on them would be overconfident.
    """

    head: Head
    kernel: Kernel
    mean: np.ndarray

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        return np.hstack([coordinates, self.kernel(self.head(coordinates))]) - self.mean


@dataclass
class Predictor:
    """The sums from which any narrow source is regressed on any set of the others. Sources go by their numbers.

    Attributes:
        gram: The features' sums of squares and products over all the pairs. They are zero where a source is absent.
        subsets: For a target that some pairs lack, the features' mean and centred `gram` over those that have it.
    """

    sources: Sources
    features: list[Features]
    gram: np.ndarray
    targets: dict[int, Target] = field(default_factory=dict)
    subsets: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def fit(cls, pairs: Pairs, heads: list[Head]) -> Self | None:
        """Gather the sums, or return None if no source is narrow."""
        narrow = {
            number: name
            for number, (name, *others) in enumerate(pairs.sources.matrices.values())
            if not others and pairs.samples.tables[name].shape[1] <= MOST_COLUMNS
        }
        if not narrow:
            return None
        features, blocks = [], []
        for coordinates, head, has in zip(pairs.joined(), heads, pairs.present, strict=True):
            features.append(own := Features(head, Kernel.fit(head(coordinates[has])), np.zeros(1, np.float32)))
            block = own(coordinates)
            own.mean = block[has].mean(0)
            blocks.append((block - own.mean) * has[:, None])
        joined = np.hstack(blocks)
        self = cls(pairs.sources, features, joined.T @ joined)
        for number, name in narrow.items():
            values, has = pairs.values(name)
            if not has.all():
                centred = joined[has] - (mean := joined[has].mean(0))
                self.subsets[number] = {"mean": mean, "gram": centred.T @ centred}
            self.targets[number] = Target.fit(joined[has], values.toarray() if sparse.issparse(values) else values)
        return self

    def predict(self, view: str, samples: Tables) -> np.ndarray | None:
        """Return the view's values from the samples' other sources, or None if it is not one of the targets."""
        names = list(self.sources.matrices)
        if view not in names or (number := names.index(view)) not in self.targets:
            return None
        target, owners = self.targets[number], np.repeat(range(len(names)), [len(own.mean) for own in self.features])
        sums = self.subsets.get(number, {"mean": np.zeros(len(owners)), "gram": self.gram})
        predicted = np.zeros((len(samples.ids), len(target.mean)))
        patterns, groups = np.unique(self.sources.present(samples), axis=1, return_inverse=True)
        for group, has in enumerate(patterns.T):
            if not (used := has[owners]).any():
                continue
            slopes, members = target.slopes(sums["gram"], used), np.flatnonzero(groups.ravel() == group)
            for rows in np.split(members, range(ALIGNED_AT_ONCE, len(members), ALIGNED_AT_ONCE)):
                given = [
                    self.features[n](self.sources.coordinates(samples, names[n], rows)) for n in np.flatnonzero(has)
                ]
                predicted[rows] = (np.hstack(given) - sums["mean"][used]) @ slopes
        return target.values(predicted)

    def state(self) -> dict[str, dict[str, Any]]:
        """Return the parts that a run keeps."""
        parts: dict[str, dict[str, Any]] = {"predictor": {"gram": self.gram}}
        for n, own in enumerate(self.features):
            parts |= {
                f"variates{n}": vars(own.head),
                f"kernel{n}": vars(own.kernel),
                f"features{n}": {"mean": own.mean},
            }
        parts |= {f"target{n}": vars(target) for n, target in self.targets.items()}
        return parts | {f"subset{n}": sums for n, sums in self.subsets.items()}

    @classmethod
    def restore(cls, sources: Sources, parts: dict[str, dict[str, Any]]) -> Self | None:
        """Undo `state`. A run that was saved without a predictor gives None."""
        if "predictor" not in parts:
            return None
        numbers = range(len(sources.matrices))
        features = [
            Features(Head(**parts[f"variates{n}"]), Kernel(**parts[f"kernel{n}"]), **parts[f"features{n}"])
            for n in numbers
        ]
        targets = {n: Target(**parts[f"target{n}"]) for n in numbers if f"target{n}" in parts}
        subsets = {n: parts[f"subset{n}"] for n in numbers if f"subset{n}" in parts}
        return cls(sources, features, parts["predictor"]["gram"], targets, subsets)
