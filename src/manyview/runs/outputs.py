"""Embeddings and predictions as files."""

import csv
import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, optional, reading
from manyview.core.files import check_writable, staged

TABLE_ENDINGS = (".csv", ".parquet")
EMBEDDING_ENDINGS = (".npz", *TABLE_ENDINGS)
# Text that already starts with apostrophes gets one more, so that taking one off always gives it back.
FORMULA = re.compile(r"'*([=@\t\r]|[-+](?![\d.]+$))")


def check_output(path: Path, endings: Sequence[str], inputs: Iterable[Path] = ()) -> None:
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path}: is also an input, and would be lost. Choose another name for --out.")
    if path.suffix.lower() == ".safetensors" and path.exists() and path.with_name("run.json").exists():
        raise InputError(f"{path}: belongs to a run, and would be lost. Choose another name for --out.")
    if path.suffix.lower() not in endings or path.is_dir():
        raise InputError(f"{path}: the output must be a file whose name ends in {', '.join(endings)}.")
    if path.suffix.lower() == ".parquet":
        optional("pyarrow", "tables", f"{path}: writing Parquet")
    check_writable(path)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """A frame whose `id`, and any column that is not numbers, is users' text."""
    texts = {
        name: frame[name].map(str) for name in frame if not pd.api.types.is_numeric_dtype(frame[name]) or name == "id"
    }
    with staged(path) as draft:
        if path.suffix.lower() == ".parquet":
            frame.assign(**texts).to_parquet(draft, index=False)
        else:
            safe = frame.assign(**{name: _as_text(column.tolist()) for name, column in texts.items()})
            safe.round(6).to_csv(draft, index=False, quoting=csv.QUOTE_NONNUMERIC)


def _as_text(cells: list[str]) -> list[str]:
    if formulas := [cell for cell in cells if FORMULA.match(cell)]:
        note(
            f"A spreadsheet would run text such as {examples(formulas, 2)} as a formula, so it gets a leading '. "
            "The .npz and .parquet formats keep it as it is."
        )
    return [f"'{cell}" if FORMULA.match(cell) else cell for cell in cells]


def write_embedding(path: Path, ids: Sequence[Any], embedding: np.ndarray, run: str = "") -> None:
    """`run` is the model's digest, which a CSV has no place for."""
    with staged(path) as draft:
        _WRITERS[path.suffix.lower()](draft, list(map(str, ids)), embedding, run)


def is_embedding(path: Path) -> bool:
    """Whether `embed` wrote it."""
    ending = path.suffix.lower()
    if ending not in EMBEDDING_ENDINGS or not path.is_file():
        return False
    with reading(path, f"a {ending} file"):
        if ending == ".parquet":
            return optional("pyarrow.parquet", "tables", "Reading Parquet", "pyarrow").read_schema(path).names[:2] == [
                "id",
                "z0",
            ]
        with path.open("rb") as file:
            return ending == ".npz" or bool(re.match(rb"id,z0\b", file.read(6)))


def read_embedding(path: str | Path) -> pd.DataFrame:
    """A file that `embed` wrote, indexed by the ids as they were in the input."""
    path = Path(path).expanduser()
    with reading(path, "an embedding"):
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                ids, values, run = arrays["ids"], arrays["embeddings"], arrays.zip.comment.decode()
            frame = pd.DataFrame(values, pd.Index(ids, name="id"), _headings(values), copy=False)
            frame.attrs["run"] = run
            return frame
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path).set_index("id")
        frame = pd.read_csv(path, converters={"id": lambda text: text[bool(text[:1] == "'" and FORMULA.match(text)) :]})
        return frame.set_index("id").astype(np.float32)


def _headings(embedding: np.ndarray) -> list[str]:
    return [f"z{number}" for number in range(embedding.shape[1])]


def _write_npz(path: Path, ids: list[str], embedding: np.ndarray, run: str) -> None:
    with path.open("wb") as file:
        np.savez(file, ids=np.array(ids, str), embeddings=embedding)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = run.encode()


def _write_csv(path: Path, ids: list[str], embedding: np.ndarray, run: str) -> None:
    numbers = ",%.9g" * embedding.shape[1] + "\n"  # nine digits hold a float32 exactly
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(["id", *_headings(embedding)]) + "\n")
        quoted = csv.writer(file, lineterminator="", quoting=csv.QUOTE_ALL)
        for id_, row in zip(_as_text(ids), embedding, strict=True):
            quoted.writerow([id_])
            file.write(numbers % tuple(row.tolist()))


def _write_parquet(path: Path, ids: list[str], embedding: np.ndarray, run: str) -> None:
    frame = pd.DataFrame(embedding, columns=_headings(embedding), copy=False)
    frame.insert(0, "id", ids)
    frame.attrs["run"] = run
    frame.to_parquet(path, index=False)


_WRITERS = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
