"""Predicting a narrow view, such as a panel of proteins, from whichever other views a sample has."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from manyview.data.tables.aligning import ALIGNED_AT_ONCE, Pairs, Sources
from manyview.data.tables.samples import Tables
from manyview.fusion.alignment import Head
from manyview.fusion.prediction import RadialBasis, Spectrum, Target

MOST_COLUMNS = 512  # the sums for a wider view would cost as much time and space as its principal axes
MOST_FEATURES = 640  # of all sources together, as each target may keep a square matrix of this size
LANDMARKS, MOST_SQUARES = 64, 64


@dataclass
class Features:
    """A source's principal coordinates, and radial basis functions of its canonical variates, less their `mean`.

    The variates come from the principal axes alone. With further axes they fit the training pairs so much better than
    new samples that a regression on them would be overconfident.

    Attributes:
        roots: For a narrow source that is taken by its square roots, the map back to them. Their squares follow the
            coordinates, as a relation that is linear in the source's own units is not linear in its roots.
        columns: Which of the coordinates and squares are features, if there is no room for all.
    """

    head: Head
    kernel: RadialBasis
    roots: Head | None
    mean: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def fit(cls, coordinates: np.ndarray, head: Head, roots: Head | None, count: int) -> Self:
        """Choose at most `count` features. Where that is too few, landmarks get a third and the largest the rest."""
        variances = _with_squares(coordinates, roots).var(0)
        landmarks = min(LANDMARKS, max(count // 3, count - len(variances)))
        self = cls(head, RadialBasis.fit(head(coordinates), landmarks), roots)
        if count - landmarks < len(variances):
            self.columns = np.argsort(-variances, kind="stable")[: count - landmarks]
        return self

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        linear = _with_squares(coordinates, self.roots)
        linear = linear[:, self.columns] if self.columns.size else linear
        return np.hstack([linear, self.kernel(self.head(coordinates))]) - self.mean


def _with_squares(coordinates: np.ndarray, roots: Head | None) -> np.ndarray:
    return np.hstack([coordinates, np.square(roots(coordinates))]) if roots else coordinates


def _roots(pairs: Pairs, names: list[str]) -> Head | None:
    """Return a source's `Features.roots`, scaled so that the squares have a total variance of 1 as coordinates do."""
    reduction = pairs.sources.reductions[names[0]]
    if len(names) > 1 or not reduction.root or len(reduction.rarity) or len(reduction.basis) > MOST_SQUARES:
        return None
    linear, offset = np.linalg.pinv(reduction.basis.astype(float)), reduction.mean / reduction.unit
    size = np.square(pairs.coordinates[names[0]] @ linear + offset).var(0).sum() ** 0.25 or 1
    return Head((linear / size).astype(np.float32), (offset / size).astype(np.float32))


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
        roots = [_roots(pairs, names) for names in pairs.sources.matrices.values()]
        wanted = [len(head.linear) + (len(own.offset) if own else 0) for head, own in zip(heads, roots, strict=True)]
        features, blocks, most = [], [], _share(np.add(wanted, LANDMARKS))
        for coordinates, head, back, has in zip(pairs.joined(), heads, roots, pairs.present, strict=True):
            features.append(own := Features.fit(coordinates[has], head, back, most))
            block = own(coordinates)
            own.mean = block[has].mean(0)
            blocks.append((block - own.mean) * has[:, None])
        joined = np.hstack(blocks)
        self = cls(pairs.sources, features, joined.T @ joined)
        for number, name in narrow.items():
            values, has = pairs.values(name)
            values, centred, gram = values.toarray() if sparse.issparse(values) else values, joined, self.gram
            if not has.all():
                centred = joined[has] - (mean := joined[has].mean(0))
                self.subsets[number] = {"mean": mean, "gram": (gram := centred.T @ centred)}
            self.targets[number] = Target.fit(centred, values, gram, self.owners != number)
        return self

    @property
    def owners(self) -> np.ndarray:
        """The source of each feature."""
        return np.repeat(range(len(self.features)), [len(own.mean) for own in self.features])

    def predict(self, view: str, samples: Tables) -> np.ndarray | None:
        """Return the view's values from the samples' other sources, or None if it is not one of the targets."""
        names = list(self.sources.matrices)
        if view not in names or (number := names.index(view)) not in self.targets:
            return None
        target, owners = self.targets[number], self.owners
        sums = self.subsets.get(number, {"mean": np.zeros(len(owners)), "gram": self.gram})
        predicted = np.tile(target.values(np.zeros(1), target.spread**2), (len(samples.ids), 1))  # with no other view
        patterns, groups = np.unique(self.sources.present(samples), axis=1, return_inverse=True)
        for group, has in enumerate(patterns.T):
            if not (used := has[owners]).any():
                continue
            slopes, variances, _ = target.regression(Spectrum.of(sums["gram"], used))
            members = np.flatnonzero(groups.ravel() == group)
            for rows in np.split(members, range(ALIGNED_AT_ONCE, len(members), ALIGNED_AT_ONCE)):
                given = [
                    self.features[n](self.sources.coordinates(samples, names[n], rows)) for n in np.flatnonzero(has)
                ]
                predicted[rows] = target.values((np.hstack(given) - sums["mean"][used]) @ slopes, variances)
        return predicted

    def state(self) -> dict[str, dict[str, Any]]:
        """Return the parts that a run keeps."""
        parts: dict[str, dict[str, Any]] = {"predictor": {"gram": self.gram}}
        for n, own in enumerate(self.features):
            parts |= {
                f"variates{n}": vars(own.head),
                f"kernel{n}": vars(own.kernel),
                f"features{n}": {"mean": own.mean, "columns": own.columns},
            } | ({f"roots{n}": vars(own.roots)} if own.roots else {})
        parts |= {f"target{n}": vars(target) for n, target in self.targets.items()}
        return parts | {f"subset{n}": sums for n, sums in self.subsets.items()}

    @classmethod
    def restore(cls, sources: Sources, parts: dict[str, dict[str, Any]]) -> Self | None:
        """Undo `state`. A run that was saved without a predictor gives None."""
        if "predictor" not in parts:
            return None
        numbers = range(len(sources.matrices))
        features = [
            Features(
                Head(**parts[f"variates{n}"]),
                RadialBasis(**parts[f"kernel{n}"]),
                Head(**parts[f"roots{n}"]) if f"roots{n}" in parts else None,
                **parts[f"features{n}"],
            )
            for n in numbers
        ]
        targets = {n: Target(**parts[f"target{n}"]) for n in numbers if f"target{n}" in parts}
        subsets = {n: parts[f"subset{n}"] for n in numbers if f"subset{n}" in parts}
        return cls(sources, features, parts["predictor"]["gram"], targets, subsets)


def _share(wanted: np.ndarray) -> int:
    """Return the most features that any source may have. What the narrow ones leave goes to the others."""
    shares = np.arange(3, MOST_FEATURES + 1)  # with fewer there would be no landmark
    return int(shares[np.minimum(shares[:, None], wanted).sum(1) <= MOST_FEATURES].max(initial=3))
