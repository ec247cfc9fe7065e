"""What a fitted model expects of new tables."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Schema:
    columns: dict[str, list[str] | None]  # by view; None where they had no names
    widths: dict[str, int]
    unused: list[str]  # views that the training data had and the recipe left out
    id_columns: dict[str, str] = field(default_factory=dict)  # by view: one view alone may not show which it is
    plans: dict[str, dict[str, Any]] = field(default_factory=dict)  # each saved featuriser, by the view that it takes
    cut_views: dict[str, list[str]] = field(default_factory=dict)  # those that are groups of one table's columns
    folder_views: list[str] = field(default_factory=list)
    turned: list[str] = field(default_factory=list)  # the views whose files had the samples in their columns
    parts: dict[str, str] = field(default_factory=dict)  # for a featuriser's further matrices, the view that each is of
    entries: dict[str, str] = field(default_factory=dict)  # for a view that is a layer or in `obsm`, its `Slot.entry`

    @property
    def names(self) -> list[str]:
        return list(self.widths)

    @property
    def feature_names(self) -> list[str]:
        """The columns of all the views that have names for theirs."""
        sources = (*self.columns.values(), *(plan["columns"] for plan in self.plans.values()))
        return [name for columns in sources for name in columns or ()]

    def types_of(self, view: str) -> list[str]:
        """Return the types of the user's columns that a view was made from."""
        plan = self.plans.get(self.parts.get(view, view))
        return plan["types"] if plan else ["number"]

    def as_given(self) -> "Schema":
        """Return the schema of the views as users give them, before any featuriser."""
        columns = {
            view: self.plans[view]["columns"] if view in self.plans else own
            for view, own in self.columns.items()
            if view not in self.parts
        }
        widths = {view: self.widths[view] if own is None else len(own) for view, own in columns.items()}
        return replace(self, columns=columns, widths=widths)
