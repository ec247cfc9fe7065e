"""MFETCH's feature-level term: the same component in two views is a positive pair."""

from torch import Tensor

from manyview.core.contracts import Step
from manyview.losses import feature_nce
from manyview.terms._pairs import Pair, PairSettings, PairTerm


class Feature(PairTerm):
    def compare(self, pair: Pair, step: Step) -> Tensor:
        return feature_nce(pair.anchors, pair.positives, self.settings.temperature)


Settings, TERM = PairSettings, Feature
