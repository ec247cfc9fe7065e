"""The fitted parts of a run on tables as named arrays, and back."""

from typing import Any

import numpy as np


def as_arrays(parts: dict[str, dict[str, Any]]) -> dict[str, np.ndarray]:
    """Return each part's fields as arrays, under the name PART.FIELD."""
    return {f"{part}.{key}": np.array(value) for part in parts for key, value in parts[part].items()}


def as_parts(arrays: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """Undo `as_arrays`."""
    parts: dict[str, dict[str, Any]] = {}
    for name, array in arrays.items():
        part, key = name.split(".")
        parts.setdefault(part, {})[key] = array if array.ndim else array.item()
    return parts
