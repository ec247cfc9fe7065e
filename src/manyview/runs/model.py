"""The one model class: a recipe, its fitted inputs, an encoder for each view, and a readout."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from manyview import data
from manyview.core.contracts import Encoder, Inputs, Readout, State
from manyview.core.files import digest
from manyview.core.hardware import exact_convolutions
from manyview.core.memory import require_memory
from manyview.core.processes import check_same, dealt, team
from manyview.core.samples import Samples, note_skipped
from manyview.core.tensor_files import checksum
from manyview.nn.training.loop import History
from manyview.runs.folder import VIEWS_DIGEST_LENGTH
from manyview.runs.recipe import Recipe
from manyview.runs.roster import Roster

LEARNED = "learned"  # in a training state of format 1: the marks of the samples that were fine-tuned on
EMBEDDED_AT_ONCE = 4096


@dataclass
class Model:
    recipe: Recipe
    inputs: Inputs
    encoders: list[Encoder]
    readout: Readout
    seed: int
    history: History
    training_state: dict[str, torch.Tensor] = field(default_factory=dict)
    trained_on: str = ""  # a digest of the samples' ids
    interface: dict[str, Any] = field(default_factory=dict)  # what an estimator adds, as JSON

    @property
    def width(self) -> int:
        return self.readout.width(self.encoders)

    @property
    def comparable(self) -> bool:
        return self.readout.comparable

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns that the model reads, if it reads any."""
        return getattr(self.inputs.schema, "feature_names", [])

    def views_state(self) -> State:
        """Return what a run folder keeps of the inputs and the readout."""
        before, after = self.inputs.state(), self.readout.state()
        return before[0] | after[0], before[1] | after[1]

    def digest(self) -> str:
        """Differs between models that embed differently. It starts with the digest of format 1, the encoders' own."""
        weights = torch.nn.ModuleList(self.encoders).state_dict()
        return digest(self.encoders[0].layer, checksum(weights)) + self.views_digest

    @cached_property
    def views_digest(self) -> str:
        """Of what decides the embedding beside the weights: the fitted preprocessing, and the encoders' settings."""
        description, arrays = self.views_state()
        settings = {key: value for key, value in self.recipe.table()["encoder"].items() if key != "layer"}
        numbers = checksum({name: torch.from_numpy(array) for name, array in arrays.items()})
        return digest(json.dumps([description, settings]), numbers)[:VIEWS_DIGEST_LENGTH]

    @property
    def rosters(self) -> list[Roster]:
        """The samples that the run was fitted on, and those of each fine-tuning. A run of format 1 has none."""
        return Roster.all_in(self.training_state)

    @property
    def has_learned_labels(self) -> bool:
        """Whether training saw labels, as it does in fine-tuning and in the supervised recipe."""
        return LEARNED in self.training_state or any(roster.taught.any() for roster in self.rosters)

    def recognise(self, samples: Samples, roster: Roster) -> tuple[np.ndarray, np.ndarray]:
        """Return which of the samples, whose roster is given, the run was trained on, and which with their labels."""
        seen, taught = np.zeros((2, len(samples.ids)), bool)
        for found, learned in map(roster.among, self.rosters):
            seen, taught = seen | found, taught | learned
        if LEARNED in self.training_state:
            taught |= np.isin(samples.marks(range(len(seen))), self.training_state[LEARNED])
        if not self.rosters:  # format 1 knows only the whole list of ids
            seen[:] = samples.digest(range(len(seen))) == self.trained_on
        return seen | taught, taught

    def term_state(self, name: str) -> dict[str, torch.Tensor]:
        return under(f"term_state.{name}.", self.training_state)

    def read(self, source: Any, settings: Mapping[str, Any] | None = None, verbose: bool = True) -> Samples:
        """Read new data in the way that the training data was read, but for these settings."""
        recipe = self.recipe.changed(settings) if settings else self.recipe
        return data.read(recipe.kind, source, recipe.data, self.inputs.schema, str(self.encoders[0].device), verbose)

    @torch.no_grad()
    def embed(self, samples: Samples) -> np.ndarray:
        require_memory(
            4 * len(samples.ids) * self.width, "The embedding", "Use `manyview embed`, which writes it in parts."
        )
        with exact_convolutions(self.encoders[0].device):
            return self.readout.embed(samples, self.encoders)

    def embed_in_parts(self, samples: Samples) -> Iterator[np.ndarray]:
        """The embedding's rows in order. Under torchrun, each process computes its share of them."""
        count = len(samples.ids)
        if team.is_joined:
            check_same((self.digest(), samples.digest(range(count))), "runs or samples")
        samples = self.inputs.checked(samples)
        size = min(EMBEDDED_AT_ONCE, -(-count // team.size))
        parts = np.split(np.arange(count), range(size, count, size))
        return dealt(parts, lambda own: (self.embed(samples.take(rows)) for rows in own))

    @torch.no_grad()
    def embed_views(self, samples: Samples, aligned: bool = False) -> dict[str, np.ndarray]:
        """Return each view's embedding. With `aligned`, it is in the aligned space if the run has one."""
        if aligned and self.readout.is_aligned:
            return self.readout.embed_aligned(samples)
        with exact_convolutions(self.encoders[0].device):
            return self.readout.embed_views(samples, self.encoders)


def under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def read_samples(recipe: Recipe, source: Any, device: str = "auto", verbose: bool = True) -> Samples:
    """Read training data. Any pretrained models that describe it run on the `device`."""
    return note_skipped(data.read(recipe.kind, source, recipe.data, None, device, verbose))
