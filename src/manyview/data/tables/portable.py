"""The whole way from raw columns to the embedding as one torch module, for export."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from manyview.core.contracts import Encoder, Portable
from manyview.core.errors import examples
from manyview.data.tables.readout import TableReadout
from manyview.data.tables.space.extremes import Screen
from manyview.data.tables.space.reduction import Reduction


class PortableScreen(nn.Module):
    """`Screen.apply` for dense rows. A row that is mostly missing-value codes becomes all NaN."""

    low: Tensor
    high: Tensor
    lowest: Tensor
    highest: Tensor
    codes: Tensor
    ends: Tensor

    def __init__(self, screen: Screen) -> None:
        super().__init__()
        self.most_far, self.drops_isolated = screen.most_far, screen.drops_isolated
        arrays = {name: getattr(screen, name) for name in ("low", "high", "lowest", "highest", "codes")}
        for name, array in (arrays | {"ends": np.array(screen.tail_ends())}).items():
            self.register_buffer(name, torch.tensor(array).float())

    def forward(self, rows: Tensor) -> Tensor:
        far = (rows < self.low) | (rows > self.high)
        coded = far & (rows[..., None] == self.codes).any(2)
        isolated = (rows < self.lowest) | (rows > self.highest)
        coded = coded | isolated if self.drops_isolated else coded
        is_outlying = (far & ~coded).sum(1, keepdim=True) > self.most_far
        low, high = (torch.where(is_outlying, *pair) for pair in zip((self.low, self.high), self.ends, strict=True))
        rows = torch.where(far & (is_outlying | isolated), torch.where(rows < self.low, low, high), rows)
        return torch.where(coded | (coded.sum(1, keepdim=True) > len(self.low) / 2), torch.nan, rows)


class PortableView(nn.Module):
    """`Reduction.project` and what follows it, for dense rows. Doubles keep a large mean from swamping the spread."""

    mean: Tensor
    rarity: Tensor
    matrix: Tensor
    rotation: Tensor

    def __init__(
        self, screen: Screen | None, reduction: Reduction, mixing: np.ndarray, encoder: Encoder, rotation: np.ndarray
    ) -> None:
        super().__init__()
        self.screen = PortableScreen(screen) if screen else nn.Identity()
        self.root, self.centred, self.unit, self.encoder = reduction.root, reduction.centred, reduction.unit, encoder
        matrix, folded = reduction.basis @ mixing, encoder.matrix()
        self.is_linear = folded is not None
        matrix = matrix if folded is None else matrix @ folded.numpy()
        for name, array in {"mean": reduction.mean, "rarity": reduction.rarity}.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float64))
        for name, array in {"matrix": matrix, "rotation": rotation}.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))

    def forward(self, rows: Tensor) -> Tensor:
        rows = self.screen(rows)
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


def portable(readout: TableReadout, encoders: Sequence[Encoder]) -> Portable:
    """Return the model for export, from each view's raw columns to the embedding."""
    schema, before = readout.inputs.schema, readout.before
    parts = zip(map(readout.inputs.screens.get, readout.names), before.reductions, before.mixing, encoders, strict=True)
    inputs = {name: torch.ones(2, width) for name, width in schema.widths.items()}
    usage = (
        "Each view is an input of its name: float32 rows, with the columns in the order that the file's metadata "
        "lists, and NaN for a gap. A sample that lacks a whole view gets NaN."
    )
    if schema.plans:
        usage += (
            f" ONNX cannot hold how {examples(schema.plans)} become numbers, so their inputs are those "
            "numbers: features, counts or indicators, with the names that the metadata lists."
        )
    if before.batches:
        usage += (
            f" ONNX cannot hold the correction for the batches in {before.batches.column!r}, so the output equals "
            f"manyview's only for the batch {next(iter(before.batches.correction.maps))!r}, onto which the others "
            "are moved."
        )
    module = PortableTables([PortableView(*part, readout.rotation) for part in parts])
    return Portable(module, inputs, usage, facts={"columns": schema.columns})
