"""The contracts of the one machine: data -> views -> an encoder per view -> Features -> terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from manyview.core.errors import InputError
from manyview.core.settings import NonNegative, Section

Shape = tuple[int, ...]
UNLABELLED = -1  # the class number of a sample without a label


class Features(NamedTuple):
    """What an encoder makes of a view: a map or vector `low`, and a vector `high`."""

    low: Tensor
    high: Tensor


@dataclass(frozen=True)
class Batch:
    """The views of some samples.

    Shapes:
        inputs: one (n, ...) for each view
        index: (n,), the samples' positions in the data

    From a `paired` source, row i of the second half is a neighbour of row i of the first.
    """

    inputs: list[Tensor]
    index: Tensor


@dataclass(frozen=True)
class Step:
    """What the terms see of one training step. The generator depends on the seed and step alone."""

    batch: Batch
    features: list[Features]
    generator: torch.Generator

    @property
    def high(self) -> Tensor:
        """The views' high-level features, (views, n, width)."""
        return torch.stack([features.high for features in self.features])


@dataclass(frozen=True)
class Layout:
    """What a term is built for. Shapes are those of one sample, for each view."""

    samples: int
    inputs: list[Shape]
    low: list[Shape]
    width: int
    paired: bool
    classes: Tensor | None = None  # of all the samples, numbered from 0, or UNLABELLED

    def require_maps(self, term: str) -> None:
        if any(len(shape) != 3 for shape in self.low):
            raise InputError(f"The {term} term needs encoders that give feature maps. Use it on images.")


class EncoderSettings(Section):
    shared: bool = False  # one encoder for all the views


class Encoder(nn.Module, ABC):
    """Built from its settings and the shape of one sample's view."""

    layer: str = "high"
    pretrained: bool = False
    scale_free: bool = False  # whether batch norm follows each filter, so that Muon may rescale it

    def __init__(self, settings: Any, shape: Shape) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def start(cls, encoders: Sequence[Self], overview: Batch) -> None:
        """Initialise all the views' encoders from the data."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Features: ...

    def embed(self, inputs: Tensor) -> Tensor:
        """This view's part of the embedding, (n, width)."""
        return self.forward(inputs).high

    def embed_layers(self, inputs: Tensor) -> dict[str, Tensor]:
        """`embed` for every value that `layer` can have."""
        return {self.layer: self.embed(inputs)}

    def matrix(self) -> Tensor | None:
        """M, if `embed(x)` is `x @ M`, so that earlier linear steps can be folded into it."""
        return None


class TermSettings(Section):
    weight: NonNegative = 1.0


class Term(nn.Module, ABC):
    """One summand of the loss. It raises `InputError` when built for a layout that it cannot serve."""

    def __init__(self, settings: Any, layout: Layout) -> None:
        super().__init__()
        self.settings = settings

    def prepare(self, step: Step) -> None:
        """Update the term's own parameters before the main step. The features come detached."""

    @abstractmethod
    def forward(self, step: Step) -> Tensor: ...

    def joint_parameters(self) -> Iterable[nn.Parameter]:
        """The parameters that the main step trains together with the encoders."""
        return self.parameters()


@dataclass
class Samples:
    """Data as it was read. Each kind of data extends this with its content.

    `labels` holds None for a sample without one. `skipped` maps an unreadable sample's id to the cause.
    """

    kind: ClassVar[str]
    ids: Sequence[Any]
    labels: np.ndarray | None = field(default=None, kw_only=True)
    skipped: dict[str, str] = field(default_factory=dict, kw_only=True)
    numbered: bool = field(default=False, kw_only=True)  # whether the ids are only positions, as in an array


class Source(ABC):
    """Training batches from one set of samples."""

    paired: bool = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        """The augmented views of these samples."""

    @abstractmethod
    def overview(self) -> Batch:
        """A fixed random sample without augmentation, large enough to take statistics from."""


class Job(NamedTuple):
    """What fitting the views needs to know of the run."""

    seed: int
    device: torch.device
    components: int = 0  # the embedding's width, if the recipe asks for one


class Views(ABC):
    """What a run knows of its data: how samples become the encoders' inputs, and outputs an embedding."""

    names: list[str]
    schema: Any  # what the kind's `read` must know to read new data as it read the training data
    comparable: ClassVar[bool] = False  # whether the views' embeddings lie in one space

    @classmethod
    @abstractmethod
    def fit(cls, samples: Any, settings: Any, job: Job) -> tuple[Self, Source]: ...

    @classmethod
    @abstractmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self: ...

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The arguments of `restore`: a description that JSON can hold, and arrays."""

    @property
    @abstractmethod
    def shapes(self) -> list[Shape]:
        """The shape of one sample's input to each encoder."""

    @abstractmethod
    def finish(self, source: Any, encoders: Sequence[Encoder]) -> None:
        """Fit whatever follows the trained encoders."""

    @abstractmethod
    def embedding_width(self, encoders: Sequence[Encoder]) -> int: ...

    @abstractmethod
    def embed(self, samples: Any, encoders: Sequence[Encoder]) -> np.ndarray:
        """The fused embedding: one float32 row for each sample."""

    @abstractmethod
    def embed_views(self, samples: Any, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        """Each view's embedding. A sample that lacks the view has a row of NaN."""

    def has_feature(self, name: str) -> bool:
        """Whether the model reads a column of this name."""
        return False
