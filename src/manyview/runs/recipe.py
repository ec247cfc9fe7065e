"""A recipe with every setting checked, and the parts that it names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import msgspec

from manyview import recipes
from manyview.core.contracts import Encoder, Layout, Shape, Term, TermSettings
from manyview.core.errors import InputError, note
from manyview.core.settings import Section, Whole, check, plugin, plugins
from manyview.data import kind_named
from manyview.nn.training.schedule import Schedule
from manyview.nn.training.settings import Training


def _encoder_module(kind: str) -> ModuleType:
    return plugin("manyview.nn.encoders", kind, "encoder.kind")


_REGISTERED: dict[str, SimpleNamespace] = {}


def register_term(name: str, term: type[Term], settings: type[TermSettings] = TermSettings) -> None:
    """Let recipes in this process name a term of your own. A run that used it opens and embeds without it."""
    if not name.isidentifier() or name in plugins("manyview.nn.terms"):
        raise InputError(f"A new term cannot be named {name!r}. Choose a plain word that manyview does not use.")
    _REGISTERED[name] = SimpleNamespace(TERM=term, Settings=settings)


def _term_module(name: str) -> Any:
    return _REGISTERED.get(name) or plugin("manyview.nn.terms", name, "term")


class Growth(Section):
    """Settings, by dotted key, for runs of at least so many steps on at least so many samples."""

    steps: Whole = 0
    samples: Whole = 0
    settings: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it


@dataclass(frozen=True)
class Recipe:
    kind: str
    method: str
    data: Any
    encoder_kind: str
    encoder: Any
    terms: dict[str, Any]
    training: Training
    growth: list[Growth]
    foreign: frozenset[str] = frozenset()  # a saved run's terms that this process does not have

    @classmethod
    def resolve(
        cls,
        kind: str,
        method: str | None = None,
        recipe: recipes.Choice = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """A method's recipe for a kind of data, with `settings` (dotted keys) laid over it."""
        default = kind_named(kind).default_method
        method = (method or default).lower()
        if recipes.is_method(kind, recipe) and not str(recipe).startswith(f"{method}-paper"):
            if method not in (default, recipe):
                raise InputError(f"The recipe {recipe!r} is a method of its own, and not {method!r}. Name one of them.")
            method = str(recipe)
        table = recipes.load(kind, method, recipe)
        base = cls.from_table(kind, method, table)
        resolved = base.changed(settings or {})
        if not resolved.protects_backbone or resolved.training.extractor_rate or resolved.encoder.layer == "high":
            return resolved
        if recipe is None:  # a default length would be spent on heads that the embedding does not use
            resolved = base.changed({"training.steps": 0}).changed(settings or {})
        note(
            "The pretrained backbone stays frozen, as training it without labels can make the embedding worse. "
            "Any training changes only the layer 'high'. To train the backbone, set extractor_rate, such as to 1e-4."
        )
        return resolved

    @classmethod
    def from_table(cls, kind: str, method: str, table: recipes.Table, foreign: Collection[str] = ()) -> Self:
        """`foreign` terms that are not known here keep only their weight."""
        foreign = frozenset(foreign) - {*_REGISTERED, *plugins("manyview.nn.terms")}
        encoder = dict(table["encoder"])
        encoder_kind = str(encoder.pop("kind", ""))
        for name, values in table["terms"].items():
            if not isinstance(values, dict):
                raise InputError(f"terms.{name} is a table of settings. Set one, such as terms.{name}.weight.")
        terms = {
            name: TermSettings(values["weight"])
            if name in foreign
            else check(_term_module(name).Settings, values, f"terms.{name}")
            for name, values in table["terms"].items()
        }
        training = check(Training, table["training"], "training")
        if not any(term.weight for term in terms.values()) and (terms or training.epochs or training.steps):
            raise InputError("No term has a weight above 0, so nothing would be learned. Give one a weight.")
        return cls(
            kind,
            method,
            check(kind_named(kind).settings, table["data"], "data"),
            encoder_kind,
            check(_encoder_module(encoder_kind).Settings, encoder, "encoder"),
            terms,
            training,
            [check(Growth, stage, "growth") for stage in table.get("growth", [])],
            foreign,
        )

    @property
    def protects_backbone(self) -> bool:
        """Whether a new run starts from a pretrained backbone, and has no labels to guide its training."""
        is_supervised = "supervised" in self.terms and self.terms["supervised"].weight
        return getattr(self.encoder, "pretrained", False) and not is_supervised

    @property
    def has_outside_terms(self) -> bool:
        return any(term.weight and name in _REGISTERED for name, term in self.terms.items())

    def table(self) -> recipes.Table:
        """Every setting, defaults included."""
        sections = {section: msgspec.to_builtins(getattr(self, section)) for section in recipes.SECTIONS}
        growth = {"growth": msgspec.to_builtins(self.growth)} if self.growth else {}
        return {**sections, "encoder": {"kind": self.encoder_kind, **sections["encoder"]}, **growth}

    def growth_for(self, samples: int) -> list[Growth]:
        """The stages that so many samples allow, from the smallest, which is the recipe as it stands."""
        stages = [stage for stage in self.growth if stage.samples <= samples and stage.settings]
        return [Growth(), *sorted(stages, key=lambda stage: stage.steps)]

    def grown(self, samples: int) -> Self:
        """With the settings for its length and this much data, which then stay."""
        steps = Schedule(self.training, samples, 0).steps
        stage = [stage for stage in self.growth_for(samples) if stage.steps <= steps][-1]
        return replace(self, growth=[]).changed(stage.settings)

    def changed(self, settings: Mapping[str, Any]) -> Self:
        table = self.table()
        return self.from_table(
            self.kind, self.method, recipes.overlay(table, recipes.nest(settings, table)), self.foreign
        )

    def build_encoders(self, shapes: list[Shape]) -> list[Encoder]:
        build = _encoder_module(self.encoder_kind).ENCODER
        if not self.encoder.shared:
            return [build(self.encoder, shape) for shape in shapes]
        by_shape = {shape: build(self.encoder, shape) for shape in dict.fromkeys(shapes)}
        return [by_shape[shape] for shape in shapes]

    def build_terms(self, layout: Layout) -> dict[str, Term]:
        """The terms that have a weight."""
        unused = self.foreign if not (self.training.epochs or self.training.steps) else ()
        names = [name for name, term in self.terms.items() if term.weight and name not in unused]
        return {name: _term_module(name).TERM(self.terms[name], layout) for name in names}
