"""The supervised reference: a linear classifier on the views' vectors. It is the only term that sees labels."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from manyview.core.contracts import UNLABELLED, Layout, Step, Term, TermSettings
from manyview.core.errors import InputError


class Supervised(Term):
    classes: Tensor

    def __init__(self, settings: TermSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        if layout.classes is None or layout.classes.max() < 1:
            raise InputError("The supervised term needs two or more classes. Give class folders or --label-column.")
        self.register_buffer("classes", layout.classes, persistent=False)
        self.classifier = nn.Linear(layout.width * len(layout.inputs), int(layout.classes.max()) + 1)

    def forward(self, step: Step) -> Tensor:
        views, classes = step.high, self.classes[step.batch.index]
        logits = self.classifier(views.transpose(0, 1).flatten(1) * views.shape[-1] ** 0.5)
        total = cross_entropy(logits, classes, ignore_index=UNLABELLED, reduction="sum")
        return total / (classes != UNLABELLED).sum().clamp_min(1)


Settings, TERM = TermSettings, Supervised
