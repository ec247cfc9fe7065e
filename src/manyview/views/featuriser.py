"""The contract between a view's cells and the fusion: any view becomes one or more matrices."""

from dataclasses import dataclass, replace
from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note
from manyview.io.tables.table import Content, Matrix, Table, as_text
from manyview.io.tables.vocabulary import MISSING

ColumnType = Literal["number", "counts", "category", "date", "text", "image", "smiles", "video"]
TABULAR = frozenset({"number", "counts", "category", "date"})  # the types that may share a view
MANY_CELLS = 10  # if so many cannot be read, and none can, the cause is hardly in each of them


@dataclass(frozen=True)
class RawView(Table):
    """A view that was cut from a table, or that lists a folder. Its values are an array of objects."""

    is_folder: bool = False  # whether it lists a folder's files


class Featuriser(msgspec.Struct, tag_field="featuriser"):
    """What was decided about one view when it was fitted, as plain data. New samples follow it with no new guessing.

    Attributes:
        columns: The view's columns in the user's table.
        types: The type of each.
    """

    columns: list[str]
    types: list[ColumnType]

    def transform(self, table: Table) -> list[Table]:
        """Return the view's matrices, with a row for each of the table's. The first has the table's name.

        Raises:
            InputError: If the cells, or the model that describes them, cannot be used.
        """
        raise NotImplementedError


def texts_of(table: Table, position: int) -> list[str]:
    """Return a column's cells as text, with an empty string for a missing value."""
    return ["" if text in MISSING else text for text in map(as_text, table.column(position))]


def as_view(
    table: Table, values: Matrix, columns: list[str], content: Content, absent: np.ndarray, part: str = ""
) -> Table:
    """Return a matrix that was made from the table as a view, which the `absent` rows lack.

    Args:
        part: A word that is added to the name of each of a view's matrices but the first.
    """
    name = f"{table.name} {part}" if part else table.name
    return replace(
        table, name=name, values=values, columns=pd.Index(columns, dtype=object), content=content, absent=absent
    )


def note_unreadable(table: Table, failures: dict[str, str], total: int) -> None:
    """Count and name the cells that could not be read, whose samples then lack the view.

    Args:
        failures: The cause for each such cell.
        total: How many distinct cells were tried.

    Raises:
        InputError: If many were tried and none could be read.
    """
    causes = pd.Series(list(failures), dtype=object).groupby(list(failures.values())).agg(examples)
    named = "; ".join(f"{cells} ({cause})" for cause, cells in causes.head(5).items())
    if len(failures) == total >= MANY_CELLS:
        raise InputError(f"{table.origin}: none of its {total:,} cell(s) can be read: {named}.")
    if failures:
        note(f"{table.origin}: {len(failures):,} of {total:,} cannot be read, and count as missing: {named}.")
