"""The contracts of the one machine: samples -> inputs -> an encoder per view -> terms, or a readout."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from manyview.core.errors import InputError
from manyview.core.hardware import autocast
from manyview.core.randomness import CPU, shuffled
from manyview.core.settings import NonNegative, Section

# Of a row, (columns,). Of a graph, (node features, edge features). Of an image, (channels, height, width).
Shape = tuple[int, ...]
UNLABELLED = -1  # the class number of a sample without a label


class Features(NamedTuple):
    """What an encoder makes of a view: a map or vector `low`, and a vector `high`."""

    low: Tensor
    high: Tensor
    # A term gets these only if it `needs` them.
    nodes: Tensor | None = None  # of graphs, the states that `low` sums
    stages: Sequence[Tensor] = ()  # of images, every map up to `low`


@dataclass(frozen=True)
class Batch:
    """The views of some samples.

    Shapes:
        inputs: for each view, a tensor (n, ...) or a `GraphBatch`
        index: (n,), the samples' positions in the data

    From a `paired` source, row i of the second half is a neighbour of row i of the first.
    """

    inputs: list[Any]
    index: Tensor
    boxes: Sequence[tuple[Tensor, Tensor]] = ()  # for detection: each picture's corners (k, 4) and classes (k,)


@dataclass(frozen=True)
class Step:
    """What the terms see of one training step. The generator depends on the seed and step alone."""

    batch: Batch
    features: list[Features]
    generator: torch.Generator
    dtype: torch.dtype = torch.float32  # the encoders'

    def through(self, network: nn.Module, inputs: Tensor) -> Tensor:
        """A term's own network at the encoders' precision, with its output in the precision of `high`."""
        with autocast(inputs.device, self.dtype):
            return network(inputs.to(self.dtype)).to(self.features[0].high.dtype)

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
    stages: Sequence[Sequence[Shape]] = ()
    strides: Sequence[tuple[float, float]] = ()  # see `Encoder.strides`
    ragged: Sequence[int] = ()  # the views whose samples are parts in any number, as a `GraphBatch`, and not one tensor

    def require_maps(self, term: str) -> None:
        if any(len(shape) != 3 for shape in self.low):
            raise InputError(f"The {term} term needs encoders that give feature maps. Use it on images.")


class EncoderSettings(Section):
    shared: bool = False  # one encoder for all the views of one shape


class Encoder(nn.Module, ABC):
    """Built from its settings and the shape of one sample's view."""

    layer: str = "high"
    pretrained: bool = False
    replayable: bool = False  # see `Term`
    scale_free: bool = False  # whether batch norm follows each filter, so that Muon may rescale it

    def __init__(self, settings: Any, shape: Shape) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def start(cls, encoders: Sequence[Self], overview: Batch) -> None:
        """Initialise all the views' encoders from the data."""

    @abstractmethod
    def forward(self, inputs: Any) -> Features: ...

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def embed(self, inputs: Any) -> Tensor:
        """This view's part of the embedding, (n, width)."""
        return self.forward(inputs).high

    def embed_layers(self, inputs: Tensor) -> dict[str, Tensor]:
        """`embed` for every value that `layer` can have."""
        return {self.layer: self.embed(inputs)}

    def strides(self, shape: Shape) -> list[tuple[float, float]]:
        """The pixels between the rows and between the columns of each stage. Empty if all are powers of two."""
        return []

    def matrix(self) -> Tensor | None:
        """M, if `embed(x)` is `x @ M`, so that earlier linear steps can be folded into it."""
        return None


class TermSettings(Section):
    weight: NonNegative = 1.0


class Term(nn.Module, ABC):
    """One summand of the loss. It raises `InputError` when built for a layout that it cannot serve."""

    needs: tuple[str, ...] = ()  # of the fields of `Features` beyond `low` and `high`
    # Whether a GPU may record its kernels once and replay them: fixed shapes, no state but tensors changed in place,
    # no value read by the host, and random numbers only from the step's generator. It is not inherited.
    replayable: bool = False

    def __init__(self, settings: Any, layout: Layout) -> None:
        super().__init__()
        self.settings = settings

    def augment(self, batch: Batch, generator: torch.Generator) -> Batch:
        """Change the views before they are encoded."""
        return batch

    def prepare(self, step: Step) -> None:
        """Update the term's own parameters before the main step. The features come detached."""

    @abstractmethod
    def forward(self, step: Step) -> Tensor: ...

    def joint_parameters(self) -> Iterable[nn.Parameter]:
        """The parameters that the main step trains together with the encoders."""
        return self.parameters()


class Source(ABC):
    """Training batches from one set of samples."""

    job: "Job"
    paired: bool = False
    replayable: bool = False  # see `Term`; `index` then comes on the device
    draws_on: torch.device = CPU  # the device of the generator that `batch` and the terms get
    chunk_size: int = 1024
    overview_size: int = 1024

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        """The augmented views of these samples."""

    def expect(self, index: Tensor) -> None:  # noqa: B027 - most sources have nothing to load
        """Start loading these samples, which the next batch will hold."""

    @abstractmethod
    def plain(self, index: Tensor) -> Batch:
        """Their views without augmentation. A sample may take several rows in a row, as a clip's moments do."""

    def describe(self) -> str:
        """Return a short table of what was read, for `fit` to show, or nothing."""
        return ""

    def chunks(self, index: Tensor) -> Sequence[Tensor]:
        """`index` in parts that are a good size for `plain`."""
        return index.split(self.chunk_size)

    def overview_index(self) -> Tensor:
        return shuffled(len(self), self.job.seed)[: self.overview_size]

    def overview(self) -> Batch:
        """A fixed random sample without augmentation, large enough to take statistics from."""
        return self.plain(self.overview_index())


def primed(names: Sequence[str]) -> list[str]:
    """Views' names, in which each repeat gets one more prime."""
    return [name + "'" * names[:number].count(name) for number, name in enumerate(names)]


class Job(NamedTuple):
    """What fitting the views needs to know of the run."""

    seed: int
    device: torch.device
    components: int = 0  # the embedding's width, if the recipe asks for one


class Portable(NamedTuple):
    """A model as one module, from a list of raw inputs like the `examples` to the embedding."""

    module: nn.Module
    examples: dict[str, Tensor]
    usage: str
    resizes: bool = False  # whether the input is channels-last pictures, which may then have any size
    facts: Mapping[str, Any] = MappingProxyType({})


State = tuple[dict[str, Any], dict[str, np.ndarray]]  # a description that JSON can hold, and arrays


class Inputs(ABC):
    """What comes before the encoders: how samples become each view's input, as fitted on the training samples."""

    names: list[str]
    schema: Any  # what the kind's `read` must know to read new data as it read the training data

    @classmethod
    @abstractmethod
    def fit(cls, samples: Any, settings: Any, job: Job) -> tuple[Self, Source]:
        """Learn the preprocessing. Return it with the batches of these samples."""

    @classmethod
    def adopt(cls, earlier: "Inputs", samples: Any) -> "Inputs":
        """Return the inputs for training a run's encoders further on these samples."""
        return copy.deepcopy(earlier)

    def checked(self, samples: Any) -> Any:
        """Return new samples as the views will take them, or raise InputError if they are unlike the training samples.

        `source` and the readout do this themselves. Call it first to have it done once for several calls.
        """
        return samples

    @abstractmethod
    def source(self, samples: Any, settings: Any, job: Job) -> Source:
        """Return batches of other samples. `settings` is None if they will not be augmented."""

    @property
    @abstractmethod
    def shapes(self) -> list[Shape]:
        """The shape of one sample's input to each encoder."""

    @property
    def contents(self) -> list[str]:
        """What each view shows without augmentation. Two crops of an image are two views with the same content."""
        return self.names

    @abstractmethod
    def state(self) -> State:
        """Return the arguments of `restore`."""

    @classmethod
    @abstractmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Rebuild it from a saved state, which also holds that of the readout."""


class Readout(ABC):
    """What comes after the encoders: how their outputs become one embedding."""

    inputs: Any
    comparable: ClassVar[bool] = False  # whether the views' embeddings lie in one space

    @classmethod
    @abstractmethod
    def fit(cls, inputs: Any, source: Any, encoders: Sequence[Encoder], earlier: Any = None) -> Self:
        """Learn it from the trained encoders. `earlier` is the readout of the run that fine-tuning started from."""

    @classmethod
    def seconds_to_fit(cls, samples: int) -> float:
        """Return about what `fit` costs beyond encoding, for a time budget."""
        return 0

    @abstractmethod
    def width(self, encoders: Sequence[Encoder]) -> int:
        """Return the number of the embedding's components."""

    @abstractmethod
    def embed(self, samples: Any, encoders: Sequence[Encoder]) -> np.ndarray:
        """Return the fused embedding: one float32 row for each sample."""

    @abstractmethod
    def embed_views(self, samples: Any, encoders: Sequence[Encoder]) -> dict[str, np.ndarray]:
        """Return each view's embedding. A sample that lacks the view has a row of NaN."""

    def require_weight(self, views: Sequence[str]) -> None:
        """Raise an `InputError` if all these views have a weight of 0, so that their embedding is constant."""
        return

    def embed_aligned(self, samples: Any) -> dict[str, np.ndarray]:
        """Return each view in the space where a sample's views find each other. It needs `is_aligned`."""
        raise NotImplementedError

    def train_alignment(self, source: Any, train: Any) -> None:
        """Improve that space with the heads that `train` makes, for a kind that has the setting `align`."""
        raise NotImplementedError

    @property
    def is_aligned(self) -> bool:
        """Whether there is such a space."""
        return False

    @abstractmethod
    def state(self) -> State:
        """Return the saved arguments of `restore`."""

    @classmethod
    @abstractmethod
    def restore(cls, inputs: Any, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Rebuild it from a saved state, which also holds that of the inputs."""
