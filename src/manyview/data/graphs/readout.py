"""The graph encoders' outputs as one embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from manyview.core.contracts import Encoder, Source, State
from manyview.core.randomness import shuffled
from manyview.data._readout import Parts, SideBySide, encoded, gathered
from manyview.fusion.kernel import KernelFusion

FUSED_SAMPLES = 6000
SECONDS_PER_SAMPLE = 1e-3


@dataclass
class GraphReadout(SideBySide):
    """Kernel PCA of the views' features. If the recipe asks for no number of components, they stay side by side."""

    fusion: KernelFusion | None = None

    @classmethod
    def fit(cls, inputs: Any, source: Source, encoders: Sequence[Encoder], earlier: Any = None) -> Self:
        if not inputs.components:
            return super().fit(inputs, source, encoders)
        parts = gathered(encoded(inputs, source, shuffled(len(source), source.job.seed)[:FUSED_SAMPLES], encoders))
        shares = list(_linear_shares(inputs, parts).values())
        fusion = KernelFusion.fit(*_dense_and_linear(inputs, parts), shares, inputs.components, source.job.seed)
        return cls(inputs, fusion.axes.shape[1], fusion)

    @classmethod
    def seconds_to_fit(cls, samples: int) -> float:
        return min(samples, FUSED_SAMPLES) * SECONDS_PER_SAMPLE

    def fuse(self, parts: Parts, encoders: Sequence[Encoder]) -> np.ndarray:
        return self.fusion(*_dense_and_linear(self.inputs, parts)) if self.fusion else super().fuse(parts, encoders)

    def state(self) -> State:
        return {"width": self.columns}, vars(self.fusion) if self.fusion else {}

    @classmethod
    def restore(cls, inputs: Any, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(inputs, description["width"], KernelFusion(**arrays) if arrays else None)


def _linear_shares(inputs: Any, parts: Parts) -> dict[str, float]:
    contents = dict(zip(inputs.names, inputs.contents, strict=True))
    return {name: inputs.linear_views[contents[name]] for name in parts if contents[name] in inputs.linear_views}


def _dense_and_linear(inputs: Any, parts: Parts) -> tuple[list[np.ndarray], list[np.ndarray]]:
    linear = _linear_shares(inputs, parts)
    return [part for name, part in parts.items() if name not in linear], [parts[name] for name in linear]
