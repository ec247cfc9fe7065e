"""MFETCH's sample-level term, which alone is CMC: NCE(Y^m, Y^v)."""

from torch import Tensor

from manyview.core.contracts import Step
from manyview.losses import info_nce
from manyview.nn.terms._pairs import Pair, PairSettings, PairTerm


class Sample(PairTerm):
    replayable = True

    def compare(self, pair: Pair, step: Step) -> Tensor:
        return info_nce(pair.anchors, pair.positives, self.settings.temperature)


Settings, TERM = PairSettings, Sample
