"""Barlow Twins (Zbontar et al., 2021): the views' cross-correlation approaches the identity."""

from torch import Tensor

from manyview.core.contracts import Step
from manyview.core.settings import NonNegative
from manyview.losses import barlow_twins
from manyview.nn.terms._pairs import Pair, PairSettings, PairTerm


class Settings(PairSettings):
    off_diagonal: NonNegative = 5e-3


class BarlowTwins(PairTerm):
    replayable = True

    def compare(self, pair: Pair, step: Step) -> Tensor:
        return barlow_twins(pair.anchors, pair.positives, self.settings.off_diagonal)


TERM = BarlowTwins
