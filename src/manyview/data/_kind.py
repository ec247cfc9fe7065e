"""What a kind of data says of itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from importlib import import_module
from pathlib import Path
from typing import Any

from manyview.core.errors import InputError


class Evidence(IntEnum):
    """How strongly some data looks like a kind. The strongest wins."""

    NONE = 0
    FALLBACK = 1
    FORM = 2  # a folder, a file's ending, an array's shape
    CONTENT = 3
    MIXED = 4  # sources of several kinds


@dataclass(frozen=True)
class Kind:
    """The `KIND` of a folder's `__init__.py`, which imports no reader, since every kind is asked about the data.

    Beside it, `settings.py` defines `Settings`, `reading.py` defines `read`, and `inputs.py` defines `INPUTS`,
    `READOUT` and, if a run can be exported, `portable`.
    """

    package: str
    default_method: str
    takes: Callable[[list[Path]], bool]  # whether `read` can try files of these names
    evidence: Callable[[list[Path]], Evidence]
    evidence_in_memory: Callable[[Any], Evidence] = lambda data: Evidence.NONE
    is_text_sample: Callable[[Any], bool] = lambda data: False  # where text is a sample itself, and no path
    # From a search's query, a run's schema and any view named for it, to what `read` takes and a lone cell's view.
    as_query: Callable[[Any, Any, str | None], tuple[Any, str | None]] = lambda query, schema, view: (query, None)
    # Whether `fit`, given no method, describes these files with a pretrained model and fuses that as it does tables.
    suits_pretrained: Callable[[list[Path]], bool] = lambda paths: False
    # From such files, the settings and a deadline, to the changes with which describing them ends in time.
    settings_within: Callable[[list[Path], Any, float], dict[str, Any]] = lambda paths, settings, deadline: {}
    # A method that trains nothing, and whether it takes the place of the default for this data.
    untrained_method: str | None = None
    suits_untrained: Callable[[Any], bool] = lambda data: False
    augmenting: tuple[str, ...] = ()  # the settings that only training uses
    own_settings: tuple[str, ...] = ()  # a user who sets one of these means this kind
    own_methods: tuple[str, ...] = ()  # likewise
    after_reading: tuple[str, ...] = ()  # the settings that `read` ignores
    plain: Mapping[str, Any] = field(default_factory=dict)  # the settings of the plain baseline
    format_1: Mapping[str, Any] = field(default_factory=dict)  # the settings with which a format 1 checkpoint resumes
    has_closed_forms: bool = False  # whether the CCA family can fit it

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]

    @property
    def settings(self) -> Any:
        return import_module(f"{self.package}.settings").Settings

    @property
    def read(self) -> Any:
        return import_module(f"{self.package}.reading").read

    @property
    def inputs(self) -> Any:
        return import_module(f"{self.package}.inputs").INPUTS

    @property
    def readout(self) -> Any:
        return import_module(f"{self.package}.inputs").READOUT

    def portable(self, readout: Any, encoders: Any) -> Any:
        """Return the model for export, or raise an InputError that says why there is none."""
        if not hasattr(module := import_module(f"{self.package}.inputs"), "portable"):
            raise InputError("A run on this kind of data cannot be exported. Use `manyview embed`.")
        return module.portable(readout, encoders)
