"""Split-Brain (Zhang et al., 2017), by regression: each view's low-level features predict the other views' inputs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, mse_loss, pixel_shuffle

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.settings import Count


class Settings(TermSettings):
    detail: Count = 2  # of images: each position of the map predicts this many pixels a side


class SplitBrain(Term):
    """Where some views are graphs, they predict the rows, and are not predicted themselves. Without rows it is 0."""

    replayable = True

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        views = range(len(layout.inputs))
        graphs = layout.ragged
        self.targets = {
            view: [other for other in views if other != view and other not in graphs] for view in graphs or views
        }
        self.targets = {view: others for view, others in self.targets.items() if others}
        self.cells = settings.detail**2 if len(layout.low[0]) == 3 else 1
        self.decoders = nn.ModuleList(
            nn.Linear(layout.low[view][0], self.cells * sum(layout.inputs[other][0] for other in others))
            for view, others in self.targets.items()
        )
        for weight in self.decoders.parameters() if graphs else ():
            nn.init.zeros_(weight)  # a fingerprint's counts are small, and random guesses would swamp them

    def forward(self, step: Step) -> Tensor:
        values: list[Tensor] = []
        for decoder, (view, others) in zip(self.decoders, self.targets.items(), strict=True):
            guess = step.through(decoder, step.features[view].low.movedim(1, -1))
            inputs = [step.batch.inputs[other] for other in others]
            if guess.ndim == 2:
                values += map(_unexplained, guess.split([rows.shape[1] for rows in inputs], dim=1), inputs)
            else:
                guess = pixel_shuffle(guess.movedim(-1, 1), self.settings.detail)
                values.append(
                    mse_loss(guess, adaptive_avg_pool2d(torch.cat(inputs, dim=1), (guess.shape[2], guess.shape[3])))
                )
        return sum(values, 0 * step.features[0].high.sum())


def _unexplained(guess: Tensor, rows: Tensor) -> Tensor:
    """As a share of the rows' variance, so that views count alike whatever their width."""
    return mse_loss(guess, rows) / ((rows - rows.mean(0)).square_().mean() + 1e-6)


TERM = SplitBrain
