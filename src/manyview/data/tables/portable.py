"""The whole way from raw columns to the embedding as one torch module, for export."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from manyview.core.contracts import Encoder
from manyview.data.tables.space.reduction import Reduction


class PortableView(nn.Module):
    """`Reduction.project` and what follows it, for dense rows. Doubles keep a large mean from swamping the spread."""

    mean: Tensor
    rarity: Tensor
    matrix: Tensor
    rotation: Tensor

    def __init__(self, reduction: Reduction, mixing: np.ndarray, encoder: Encoder, rotation: np.ndarray) -> None:
        super().__init__()
        self.root, self.centred, self.unit, self.encoder = reduction.root, reduction.centred, reduction.unit, encoder
        matrix, folded = reduction.basis @ mixing, encoder.matrix()
        self.is_linear = folded is not None
        matrix = matrix if folded is None else matrix @ folded.numpy()
        for name, array in {"mean": reduction.mean, "rarity": reduction.rarity}.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float64))
        for name, array in {"matrix": matrix, "rotation": rotation}.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, rows: Tensor) -> Tensor:
        gaps, values = rows.isnan(), rows.double()
        if self.root:
            values = values.sign() * values.abs().sqrt()
        if len(self.rarity):
            values = torch.where(gaps, 0, values)
            values = values / (values * self.rarity).square().sum(1, keepdim=True).sqrt().clamp_min(1e-30)
        else:
            values = torch.where(gaps, self.mean, values)
        inputs = ((values - self.mean * self.centred) / self.unit).float() @ self.matrix
        outputs = (inputs if self.is_linear else self.encoder.embed(inputs)) @ self.rotation
        # Filling in a whole view is left to manyview, and must not pass for a view of means.
        return torch.where(gaps.all(1, keepdim=True), torch.nan, outputs)


class PortableTables(nn.Module):
    def __init__(self, views: Sequence[PortableView]) -> None:
        super().__init__()
        self.views = nn.ModuleList(views)

    def forward(self, tables: list[Tensor]) -> Tensor:
        return torch.stack([view(rows) for view, rows in zip(self.views, tables, strict=True)]).sum(0)
