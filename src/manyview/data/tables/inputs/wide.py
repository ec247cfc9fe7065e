"""Very wide text tables. pandas works column by column, which takes ever longer for each as rows outgrow the cache."""

import io
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from manyview.data.tables.inputs.layout import Layout
from manyview.data.tables.inputs.row_names import EDGE

CELLS_AT_ONCE = 2**18


def read_wide(
    lines: Iterable[str], count: int, layout: Layout, textual: Collection[int], parse: Callable[..., pd.DataFrame]
) -> pd.DataFrame | None:
    """`parse` takes the cells between the edges as one long column. None unless they are all numbers or gaps.

    There are `count` lines, full or blank, whose quotes hold no separator. `textual` are the columns to keep as text.
    """
    separator, inner = layout.separator, range(EDGE, layout.width - EDGE)
    if separator == " " or any(position in inner for position in textual):
        return None
    rows, matrix, edges = _rows(lines, layout), np.empty((count, layout.width)), []
    while batch := list(islice(rows, 1 + CELLS_AT_ONCE // layout.width)):
        cells = []
        for row in batch:
            *first, rest = row.split(separator, EDGE)
            middle, *last = rest.rsplit(separator, EDGE)
            edges.append(separator.join([*first, *last]) + "\n")
            cells += [middle.encode().replace(separator.encode(), b"\n"), b"\n"]
        numbers = parse(io.BytesIO(b"".join(cells)), names=[0], skip_blank_lines=False)[0].to_numpy()
        if numbers.dtype.kind not in "if":
            return None
        matrix[len(edges) - len(batch) : len(edges), EDGE:-EDGE] = numbers.reshape(len(batch), len(inner))
    outer = [*range(inner.start), *range(inner.stop, layout.width)]
    ends = parse(io.StringIO("".join(edges)), names=outer, converters=dict.fromkeys(textual, str.strip))
    return _filled_in(matrix[: len(edges)], ends)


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
