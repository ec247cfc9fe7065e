"""The largest table that is read."""

from manyview.core.errors import InputError
from manyview.core.memory import require_memory

MOST_ROWS = 100_000_000
MOST_COLUMNS = 5_000_000


def check_size(origin: object, rows: float, columns: float, needed: float = 0) -> None:
    """Before reading where possible, with low estimates. `needed` is in bytes."""
    for count, most, name in ((rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")):
        if count > most:
            raise InputError(f"{origin}: has more than {most:,} {name}, which is the limit. Give a part of it.")
    require_memory(needed, f"{origin}: reading it", "Give fewer rows or columns, or use a larger machine.")
