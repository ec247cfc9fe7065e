"""NNCLR (Dwibedi et al., 2021): an anchor's nearest neighbour among recent features takes its place."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from manyview.core.contracts import Layout, Step
from manyview.core.settings import Count
from manyview.losses import info_nce
from manyview.nn.terms._pairs import Pair, PairSettings, PairTerm


class Settings(PairSettings):
    support: Count = 4096  # recent features kept for each view


class NNCLR(PairTerm):
    replayable = True
    queue: Tensor
    owners: Tensor

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        size = min(settings.support, layout.samples)
        self.register_buffer("queue", torch.zeros(len(layout.inputs), size, layout.width))
        self.register_buffer("owners", torch.full((size,), -1))

    def prepare(self, step: Step) -> None:
        size = len(self.owners)
        self.queue.copy_(torch.cat([normalize(step.high, dim=-1), self.queue], dim=1)[:, :size])
        self.owners.copy_(torch.cat([step.batch.index, self.owners])[:size])

    def compare(self, pair: Pair, step: Step) -> Tensor:
        support = normalize(self.queue.sum(0)) if pair.view is None else self.queue[pair.view]
        # In a small set the nearest entry would always be the sample itself.
        unfit = (step.batch.index[: len(pair.anchors), None] == self.owners) | (self.owners < 0)
        nearest = (pair.anchors.detach() @ support.T).masked_fill_(unfit, -torch.inf).argmax(1)
        return info_nce(support[nearest], pair.positives, self.settings.temperature)


TERM = NNCLR
