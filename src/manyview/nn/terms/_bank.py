"""A memory bank: a running feature for every training sample, to draw negatives from."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from manyview.core.contracts import Layout, Step, TermSettings
from manyview.core.memory import require_memory
from manyview.core.randomness import drawn
from manyview.core.settings import Fraction, Positive, Whole


class BankSettings(TermSettings):
    temperature: Positive = 0.2
    negatives: Whole = 0  # rows drawn from the bank, beside the batch's own; 0 keeps no bank
    momentum: Fraction = 0.5


class MemoryBank(nn.Module):
    rows: Tensor

    def __init__(self, settings: BankSettings, layout: Layout, *leading: int) -> None:
        super().__init__()
        self.settings = settings
        size = layout.samples if settings.negatives else 0
        self.drawn_samples = -(-settings.negatives // math.prod(leading))  # each gives a row for each view
        require_memory(8 * math.prod(leading) * size * layout.width, "The memory bank", "Set negatives to 0.")
        self.register_buffer("rows", normalize(torch.randn(*leading, size, layout.width), dim=-1))

    @torch.no_grad()
    def exchange(self, features: Tensor, step: Step) -> tuple[Tensor | None, Tensor | None]:
        """Draw negatives for the whole batch to share, then blend `features` into their rows.

        Returns the negatives (..., k, d), and (n, k) which of them are an anchor's own sample.
        """
        if not self.settings.negatives:
            return None, None
        index = step.batch.index
        chosen = drawn(torch.randperm, self.rows.shape[-2], step.generator, index.device)[: self.drawn_samples]
        negatives = self.rows[..., chosen, :]
        blend = normalize(features, dim=-1).lerp(self.rows[..., index, :], self.settings.momentum)
        self.rows[..., index, :] = normalize(blend, dim=-1)
        return negatives, index[:, None] == chosen
