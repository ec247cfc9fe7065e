"""Which samples must lie on one side of any split: repeats, replicates, and members of a declared group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from manyview.core.errors import InputWarning, examples
from manyview.core.samples import Samples
from manyview.core.threads import ignoring
from manyview.evaluation.replicates import linked_groups, links_between_equal, replicate_links


class Relatives(NamedTuple):
    """`groups` has a number for each sample, which related samples share. `findings` say why, as sentences."""

    groups: np.ndarray
    findings: list[str]


def find_relatives(parts: Sequence[Samples], checksums: np.ndarray, classes: np.ndarray | None) -> Relatives:
    """Group the samples of one or more sets, which are numbered one set after another.

    Args:
        parts: The sets, such as the training and the test samples.
        checksums: Each whole sample's, or 0 if its values identify nothing.
        classes: Each sample's class or None, if the labels are classes.
    """
    ids = [id_ for part in parts for id_ in part.ids]
    repeats = links_between_equal(np.where(checksums == 0, -1, checksums))
    with ignoring(InputWarning):
        found = [replicate_links(profiles) for profiles in type(parts[0]).profiles(parts)]
    replicates = np.hstack([np.zeros((2, 0), int), *found])
    if classes is not None:
        replicates = _without_whole_classes(replicates, classes)
    distinct = linked_groups(len(ids), repeats)
    replicates = replicates[:, distinct[replicates[0]] != distinct[replicates[1]]]
    links, findings = [repeats, replicates], []
    for pairs, what in (
        (repeats, "repeat each other's values"),
        (replicates, "are so alike that they count as replicates"),
    ):
        if pairs.size:
            named = " and ".join(dict.fromkeys(examples([ids[row]]) for row in sorted(pairs[:, 0])))
            findings.append(
                f"{len(np.unique(pairs)):,} samples, such as {named}, {what}. They are kept on one side of every split."
            )
    if any(part.declared_groups is not None for part in parts):
        declared = np.concatenate([part.declared_groups_or_none() for part in parts])
        # P1 and p1 may well be one patient, and keeping two together costs little.
        numbers, names = pd.factorize(np.array([name and name.casefold() for name in declared], object))
        links.append(links_between_equal(numbers))
        lacking = f" {(numbers < 0).sum():,} samples have no group, so each is its own." if (numbers < 0).any() else ""
        findings.append(f"Each of the {len(names):,} declared groups is kept on one side of every split.{lacking}")
    return Relatives(linked_groups(len(ids), *links), findings)


def _without_whole_classes(links: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Drop the links within a cluster that is most of a class, as a person's photos are if people are the classes."""
    frame = pd.DataFrame({"cluster": linked_groups(len(classes), links), "label": classes}).dropna()
    shares = frame.groupby(["cluster", "label"]).label.transform("size") / frame.groupby("label").label.transform(
        "size"
    )
    is_class = (shares > 0.5) & (frame.groupby("cluster").label.transform("nunique") == 1)
    return links[:, ~np.isin(links, frame.index[is_class]).any(0)]
