"""MFETCH's encoder: one projection matrix for each view."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from manyview.core.algebra import leading_eigenvectors
from manyview.core.contracts import Batch, Encoder, EncoderSettings, Features, Shape
from manyview.core.errors import InputError
from manyview.core.settings import Count


class Settings(EncoderSettings):
    n_components: Count = 32
    start: Literal["pca", "random"] = "pca"


class Linear(Encoder):
    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        if len(shape) != 1:
            raise InputError("The linear encoder takes rows of a table. Choose another encoder.kind.")
        self.projection = nn.Parameter(torch.randn(shape[0], settings.n_components) / shape[0] ** 0.5)

    @classmethod
    @torch.no_grad()
    def start(cls, encoders: Sequence[Self], overview: Batch) -> None:
        """Make the sum of the views' projections the PCA of the joined views, at unit mean square."""
        settings = encoders[0].settings
        if settings.start == "random":
            return
        if settings.shared and len(set(encoders)) > 1:
            raise InputError("Views of unequal widths cannot share one projection. Set encoder.shared=false.")
        inputs = [torch.stack(overview.inputs).sum(0)] if settings.shared else overview.inputs
        joined = torch.cat(inputs, dim=1)
        energies, vectors = leading_eigenvectors(
            (joined.T @ joined).double().cpu().numpy() / len(joined), settings.n_components
        )
        axes, count = torch.from_numpy(vectors / energies.sum() ** 0.5), len(energies)
        for encoder, part in zip(dict.fromkeys(encoders), axes.split([view.shape[1] for view in inputs]), strict=True):
            encoder.projection.zero_()[:, :count] = part

    def forward(self, inputs: Tensor) -> Features:
        return Features(inputs, inputs @ self.projection)

    def matrix(self) -> Tensor:
        return self.projection.detach()


ENCODER = Linear
