"""The embedding that images and clips share: each view's pooled map, side by side and centred."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from manyview.core.contracts import Encoder, Inputs, Source, State
from manyview.data._readout import Parts, SideBySide, distinct_views
from manyview.data._resizing import to_square

# Batches are sized in pixels, so that memory does not depend on the images' size.
EMBED_PIXELS = 128 * 32 * 32
OVERVIEW_PIXELS = 1024 * 32 * 32


@dataclass
class CentredMaps(SideBySide):
    """Features after a ReLU share a large mean, which would blunt cosine similarity."""

    centres: dict[str, np.ndarray] = field(default_factory=dict)  # the mean embedding at each layer

    @classmethod
    def fit(cls, inputs: Inputs, source: Source, encoders: Sequence[Encoder], earlier: Any = None) -> Self:
        totals, count = dict[str, Tensor](), 0
        for rows in source.chunks(source.overview_index()):
            batch = source.plain(rows).inputs
            parts = [encoders[view].embed_layers(batch[view]) for view in distinct_views(inputs, encoders)]
            for layer in parts[0]:
                totals[layer] = totals.get(layer, 0) + torch.cat([part[layer] for part in parts], dim=1).sum(0)
            count += len(batch[0])
        return cls(inputs, centres={layer: (total / count).cpu().numpy() for layer, total in totals.items()})

    def width(self, encoders: Sequence[Encoder]) -> int:
        return len(self.centres[encoders[0].layer])

    def fuse(self, parts: Parts, encoders: Sequence[Encoder]) -> np.ndarray:
        return super().fuse(parts, encoders) - self.centres[encoders[0].layer]

    def embed_views(self, samples: Any, encoders: Sequence[Encoder]) -> Parts:
        parts = super().embed_views(samples, encoders)
        ends = np.cumsum([part.shape[1] for part in parts.values()])
        for part, centre in zip(parts.values(), np.split(self.centres[encoders[0].layer], ends[:-1]), strict=True):
            part -= centre
        return parts

    def state(self) -> State:
        return {}, self.centres

    @classmethod
    def restore(cls, inputs: Inputs, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(inputs, centres=arrays)

    def portable_module(
        self, encoders: Sequence[Encoder], lenses: dict[int, Callable[[Tensor], Tensor]], **resizing: Any
    ) -> nn.Module:
        """The embedding of these views, each a function of the result of `to_square`, which takes `resizing`."""
        views, size = distinct_views(self.inputs, encoders), self.inputs.schema.size
        widths = [
            encoders[view].embed(torch.zeros(1, self.inputs.shapes[view][0], size, size)).shape[1] for view in views
        ]
        centres = torch.from_numpy(self.centres[encoders[0].layer]).split(widths)
        parts = [part for view, part in zip(views, centres, strict=True) if view in lenses]
        resize = partial(to_square, size=size, **resizing)
        return _Portable(resize, [encoders[view] for view in lenses], list(lenses.values()), torch.cat(parts))


class _Portable(nn.Module):
    centre: Tensor

    def __init__(self, resize: Callable, encoders: list[Encoder], lenses: list[Callable], centre: Tensor) -> None:
        super().__init__()
        self.resize, self.encoders, self.lenses = resize, nn.ModuleList(encoders), lenses
        self.register_buffer("centre", centre)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """From channels-last pixels, with any axis after the first averaged over."""
        pixels, encoders = self.resize(inputs[0].flatten(0, -4).permute(0, 3, 1, 2)), cast(list[Encoder], self.encoders)
        joined = torch.cat(
            [encoder.embed(lens(pixels)) for encoder, lens in zip(encoders, self.lenses, strict=True)], 1
        )
        return joined.reshape(inputs[0].shape[0], -1, joined.shape[1]).mean(1) - self.centre
