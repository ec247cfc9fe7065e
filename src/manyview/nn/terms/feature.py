"""MFETCH's feature-level term: the same component in two views is a positive pair."""

from torch import Tensor

from manyview.core.contracts import Step
from manyview.core.settings import Fraction
from manyview.losses import feature_nce
from manyview.nn.terms._pairs import Pair, PairSettings, PairTerm


class Settings(PairSettings):
    floor: Fraction = 0.1  # see `feature_nce`


class Feature(PairTerm):
    replayable = True

    def compare(self, pair: Pair, step: Step) -> Tensor:
        return feature_nce(pair.anchors, pair.positives, self.settings.temperature, self.settings.floor)


TERM = Feature
