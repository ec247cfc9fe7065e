"""Embeddings as files."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.errors import InputError, examples, note, optional
from manyview.core.files import check_writable, staged

FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.]+$)")


def check_output(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise InputError(f"{path}: the output must be a file whose name ends in {', '.join(_WRITERS)}.")
    if path.suffix.lower() == ".parquet":
        optional("pyarrow", "tables", f"{path}: writing Parquet")
    check_writable(path)


def write_embedding(path: Path, ids: Sequence[Any], embedding: np.ndarray) -> None:
    with staged(path) as draft:
        _WRITERS[path.suffix.lower()](draft, list(map(str, ids)), embedding)


def _headings(embedding: np.ndarray) -> list[str]:
    return [f"z{number}" for number in range(embedding.shape[1])]


def _write_npz(path: Path, ids: list[str], embedding: np.ndarray) -> None:
    with path.open("wb") as file:
        np.savez(file, ids=np.array(ids, str), embeddings=embedding)


def _write_csv(path: Path, ids: list[str], embedding: np.ndarray) -> None:
    if formulas := [id_ for id_ in ids if FORMULA.match(id_)]:
        note(
            f"A spreadsheet would run ids such as {examples(formulas, 2)} as formulas, so they get a leading '. "
            "The .npz and .parquet formats keep them as they are."
        )
    numbers = ",%.9g" * embedding.shape[1] + "\n"  # nine digits hold a float32 exactly
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(["id", *_headings(embedding)]) + "\n")
        quoted = csv.writer(file, lineterminator="", quoting=csv.QUOTE_ALL)
        for id_, row in zip(ids, embedding, strict=True):
            quoted.writerow([f"'{id_}" if FORMULA.match(id_) else id_])
            file.write(numbers % tuple(row.tolist()))


def _write_parquet(path: Path, ids: list[str], embedding: np.ndarray) -> None:
    import pandas as pd

    frame = pd.DataFrame(embedding, columns=_headings(embedding), copy=False)
    frame.insert(0, "id", ids)
    frame.to_parquet(path, index=False)


_WRITERS = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
