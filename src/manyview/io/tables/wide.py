"""Very wide text tables. pandas works column by column, which takes ever longer for each as rows outgrow the cache."""

import io
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from manyview.io.tables.id_columns import EDGE
from manyview.io.tables.layout import Layout
from manyview.io.tables.vocabulary import MISSING

CELLS_AT_ONCE = 2**18
EXACT_BELOW = 2**53  # larger whole numbers, which may be codes, do not survive as floats


def read_wide(
    body: Callable[[], Iterable[str]], layout: Layout, textual: Collection[int], parse: Callable[..., pd.DataFrame]
) -> pd.DataFrame | None:
    """`parse` takes the cells between the edges as one long column. None unless they are all numbers or gaps.

    `body` gives the lines, each full or blank, whose quotes hold no separator. `textual` columns stay text.
    """
    separator, inner = layout.separator, range(EDGE, layout.width - EDGE)
    if separator == " " or any(position in inner for position in textual):
        return None
    matrix = np.empty((sum(separator in line for line in body()), layout.width))
    rows, edges = _rows(body(), layout), []
    while batch := list(islice(rows, 1 + CELLS_AT_ONCE // layout.width)):
        cells = []
        for row in batch:
            *first, rest = row.split(separator, EDGE)
            middle, *last = rest.rsplit(separator, EDGE)
            edges.append(separator.join([*first, *last]) + "\n")
            cells += [middle.encode().replace(separator.encode(), b"\n"), b"\n"]
        numbers = parse(io.BytesIO(b"".join(cells)), names=[0], skip_blank_lines=False)[0].to_numpy()
        if numbers.dtype.kind not in "if" or (np.abs(numbers) >= EXACT_BELOW).any():
            return None
        matrix[len(edges) - len(batch) : len(edges), EDGE:-EDGE] = numbers.reshape(len(batch), len(inner))
    outer = [*range(inner.start), *range(inner.stop, layout.width)]
    ends = parse(io.StringIO("".join(edges)), names=outer, **text_options(outer, textual))
    return _filled_in(matrix, ends)


def text_options(columns: Iterable[int], textual: Collection[int]) -> dict[str, Any]:
    """Return the options of `read_csv` that keep the `textual` columns as they are, and find the gaps in the others.

    Gaps are named for each column, since pandas 3.1 would otherwise take an id such as NA for one.
    """
    gaps = {column: MISSING for column in columns if column not in textual}
    return {"converters": dict.fromkeys(textual, str.strip), "na_values": gaps}


def _rows(lines: Iterable[str], layout: Layout) -> Iterator[str]:
    """As pandas has it, a line of separators alone is a row of gaps, however long, and an empty line is no row."""
    for line in lines:
        if line.lstrip(layout.separator + " \t\n"):
            yield line.removesuffix("\n")
        elif layout.separator in line:
            yield layout.separator * (layout.width - 1)


def _filled_in(matrix: np.ndarray, ends: pd.DataFrame) -> pd.DataFrame:
    """Floats join the matrix, which can then leave the frame without a copy. Other columns keep their types."""
    floats = ends.select_dtypes(float)
    matrix[:, floats.columns] = floats
    frame = pd.DataFrame(matrix, copy=False)
    for position in ends.columns.difference(floats.columns):
        frame.isetitem(position, ends[position])
    return frame
