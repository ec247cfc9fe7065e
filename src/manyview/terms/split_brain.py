"""Split-Brain (Zhang et al., 2017), by regression: each view's map predicts the other views' pixels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, mse_loss, pixel_shuffle

from manyview.core.contracts import Layout, Step, Term, TermSettings
from manyview.core.settings import Count


class Settings(TermSettings):
    detail: Count = 2  # each position of the map predicts this many pixels a side


class SplitBrain(Term):
    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__(settings, layout)
        layout.require_maps("split_brain")
        channels = sum(shape[0] for shape in layout.inputs)
        self.decoders = nn.ModuleList(
            nn.Linear(low[0], (channels - own[0]) * settings.detail**2)
            for low, own in zip(layout.low, layout.inputs, strict=True)
        )

    def forward(self, step: Step) -> Tensor:
        inputs, values = step.batch.inputs, []
        for view, (decoder, features) in enumerate(zip(self.decoders, step.features, strict=True)):
            guess = pixel_shuffle(decoder(features.low.float().movedim(1, -1)).movedim(-1, 1), self.settings.detail)
            others = torch.cat(inputs[:view] + inputs[view + 1 :], dim=1)
            values.append(mse_loss(guess, adaptive_avg_pool2d(others, (guess.shape[2], guess.shape[3]))))
        return torch.stack(values).sum()


TERM = SplitBrain
