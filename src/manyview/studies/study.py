"""What a comparison is to run."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field

from manyview.core.errors import InputError
from manyview.core.settings import Count, NonNegative, Positive, Section

UNTRAINED, BASELINE = "untrained", "PCA"
FINETUNE_PREFIX = "finetune."


class Trial(NamedTuple):
    method: str
    point: dict[str, Any]  # a value for each swept setting
    seed: int


class Study(Section):
    methods: tuple[str, ...] = ()  # if empty, the default for the data
    sweep: dict[str, Annotated[list[Any], Meta(min_length=1)]] = field(default_factory=dict)
    seeds: Count = 1
    minutes: Positive | None = None  # for each run
    epochs: NonNegative | None = None
    recipe: Any = None
    settings: dict[str, Any] = field(default_factory=dict)  # with "finetune." in front, those of fine-tuning
    task: str | None = None
    split: str | None = None
    # MFETCH's protocol: fit on this many samples of each class alone, and classify the rest by their nearest.
    per_class: Count | None = None
    # Fine-tune each run on a share of the labels, and score its predictions.
    finetune: Literal["classify", "detect"] | None = None
    label_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    plots: dict[str, dict[str, Any]] = field(default_factory=dict)  # of `manyview.plots`, with their options

    def points(self) -> list[dict[str, Any]]:
        return [dict(zip(self.sweep, values, strict=True)) for values in product(*self.sweep.values())]

    def trials(self) -> Iterator[Trial]:
        """Seed by seed, so that a comparison that is cut short is still even."""
        for seed, method, point in product(range(self.seeds), self.methods, self.points()):
            yield Trial(method, point, seed)

    def settings_of(self, point: dict[str, Any], finetuning: bool = False) -> dict[str, Any]:
        given = {
            key.removeprefix(FINETUNE_PREFIX): value
            for key, value in (self.settings | point).items()
            if key.startswith(FINETUNE_PREFIX) == finetuning
        }
        if self.epochs is not None and any(key.rpartition(".")[2] in ("epochs", "steps") for key in given):
            raise InputError("Both the epochs and a setting say how long training lasts. Give one of them.")
        return given | ({} if self.epochs is None else {"training.epochs": self.epochs})
