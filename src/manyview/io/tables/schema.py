"""What a fitted model expects of new tables."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Schema:
    columns: dict[str, list[str] | None]  # by view; None where they had no names
    widths: dict[str, int]
    unused: list[str]  # views that the training data had and the recipe left out
    id_columns: dict[str, str] = field(default_factory=dict)  # by view: one view alone may not show which it is

    @property
    def names(self) -> list[str]:
        return list(self.widths)

    @property
    def feature_names(self) -> list[str]:
        """The columns of all the views that have names for theirs."""
        return [name for columns in self.columns.values() for name in columns or ()]
