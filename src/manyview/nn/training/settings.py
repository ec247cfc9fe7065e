"""The `[training]` table of a recipe."""

from typing import Annotated, Literal

from msgspec import Meta

from manyview.core.hardware import Precision
from manyview.core.settings import Fraction, NonNegative, Positive, Section, Whole

Momentum = Annotated[float, Meta(ge=0, lt=1)]


class Training(Section):
    # Training lasts for the longer of these two.
    epochs: NonNegative = 0
    steps: Whole = 0
    steps_if_changed: Whole = 0  # the steps that a recipe without training takes if a change needs them
    tolerance: NonNegative = 0  # if above 0, stop once a step changes the loss by no more than this
    batch_size: Annotated[int, Meta(ge=2)] | Literal["all"] = 256
    optimizer: Literal["adamw", "sgd", "muon"] = "adamw"  # muon takes the filters, and AdamW the rest
    rate: Positive = 1e-3
    # In place of `rate`, for the encoders' extractors, their heads, and the terms' networks (the CF network).
    # Without labels, a pretrained backbone is trained only if `extractor_rate` is set.
    extractor_rate: Positive | None = None
    head_rate: Positive | None = None
    term_rate: Positive | None = None
    momentum: Momentum = 0.9
    weight_decay: NonNegative = 0
    clip: NonNegative = 0  # if above 0, the largest norm of a step's gradient
    muon_rate: Positive = 0.1
    muon_momentum: Momentum = 0.8
    schedule: Literal["linear", "constant"] = "linear"
    warmup: Fraction = 0.05
    precision: Precision = "auto"
