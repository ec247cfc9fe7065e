"""Embeddings and predictions as files."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, reading
from manyview.core.files import check_writable, staged
from manyview.data import parquet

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
        parquet(path)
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


class _Embedding(NamedTuple):
    ids: list[str]
    width: int
    parts: Iterator[np.ndarray]
    run: str


def write_embedding(path: Path, ids: Sequence[Any], parts: Iterable[np.ndarray], run: str = "") -> None:
    """From runs of rows, one at a time. `run` is the model's digest, which a CSV has no place for."""
    first = next(parts := iter(parts))
    with staged(path) as draft:
        _WRITERS[path.suffix.lower()](
            draft, _Embedding(list(map(str, ids)), first.shape[1], chain([first], parts), run)
        )


def is_embedding(path: Path) -> bool:
    """Whether `embed` wrote it."""
    ending = path.suffix.lower()
    if ending not in EMBEDDING_ENDINGS or not path.is_file():
        return False
    with reading(path, f"a {ending} file"):
        if ending == ".parquet":
            names = parquet(path).read_schema(path).names
            return names[:2] == ["id", "z0"]
        with path.open("rb") as file:
            return ending == ".npz" or bool(re.match(rb"id,z0\b", file.read(6)))


def read_embedding(path: str | Path) -> pd.DataFrame:
    """A file that `embed` wrote, indexed by the ids as they were in the input."""
    path = Path(path).expanduser()
    with reading(path, "an embedding"):
        if path.suffix.lower() == ".npz":
            with np.load(path) as arrays:
                ids, values, run = arrays["ids"], arrays["embeddings"], arrays.zip.comment.decode()
            frame = pd.DataFrame(values, pd.Index(ids, name="id"), _headings(values.shape[1]), copy=False)
            frame.attrs["run"] = run
            return frame
        if path.suffix.lower() == ".parquet":
            table = parquet(path).read_table(path)
            frame = table.to_pandas().set_index("id")
            frame.attrs["run"] = (table.schema.metadata or {}).get(b"run", b"").decode()
            return frame
        frame = pd.read_csv(path, converters={"id": lambda text: text[bool(text[:1] == "'" and FORMULA.match(text)) :]})
        return frame.set_index("id").astype(np.float32)


def _headings(width: int) -> list[str]:
    return [f"z{number}" for number in range(width)]


def _write_npz(path: Path, embedding: _Embedding) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(embedding.ids), embedding.width)}
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = embedding.run.encode()
        with archive.open("ids.npy", "w", force_zip64=True) as file:
            np.save(file, np.array(embedding.ids, str))
        with archive.open("embeddings.npy", "w", force_zip64=True) as file:
            np.lib.format.write_array_header_1_0(file, header)
            for part in embedding.parts:
                file.write(np.ascontiguousarray(part, "<f4").data)


def _write_csv(path: Path, embedding: _Embedding) -> None:
    numbers = ",%.9g" * embedding.width + "\n"  # nine digits hold a float32 exactly
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(["id", *_headings(embedding.width)]) + "\n")
        quoted = csv.writer(file, lineterminator="", quoting=csv.QUOTE_ALL)
        for id_, row in zip(_as_text(embedding.ids), chain.from_iterable(embedding.parts), strict=True):
            quoted.writerow([id_])
            file.write(numbers % tuple(row.tolist()))


def _write_parquet(path: Path, embedding: _Embedding) -> None:
    import pyarrow.parquet

    fields = {"id": pyarrow.string(), **dict.fromkeys(_headings(embedding.width), pyarrow.float32())}
    schema, start = pyarrow.schema(fields, {"run": embedding.run}), 0
    # Neither would shrink such numbers, and both take time.
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for part in embedding.parts:
            writer.write(pyarrow.table([embedding.ids[start : start + len(part)], *part.T.copy()], schema=schema))
            start += len(part)


_WRITERS = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
