"""LoCo's cross-view term: a sample's views against all the views of other samples."""

from torch import Tensor

from manyview.core.contracts import Layout, Step, Term
from manyview.losses import cross_view_nce
from manyview.nn.terms._bank import BankSettings, MemoryBank


class CrossView(Term):
    replayable = True

    def __init__(self, settings: BankSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.bank = MemoryBank(settings, layout, len(layout.inputs))

    def forward(self, step: Step) -> Tensor:
        views = step.high
        negatives, own = self.bank.exchange(views, step)
        return cross_view_nce(views, self.settings.temperature, negatives, own)


Settings, TERM = BankSettings, CrossView
