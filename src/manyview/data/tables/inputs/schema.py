"""What a fitted model expects of new tables."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schema:
    columns: dict[str, list[str] | None]  # by view; None where they had no names
    widths: dict[str, int]
    unused: list[str]  # views that the training data had and the recipe left out

    @property
    def names(self) -> list[str]:
        return list(self.widths)
