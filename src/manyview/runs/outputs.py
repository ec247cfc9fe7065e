"""The formats of embeddings and predictions. `replacing.Output` gives the path to write them at."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from manyview.core.errors import InputError, examples, note, reading
from manyview.core.files import real_path
from manyview.core.samples import Samples, factor_names
from manyview.data import files_of, parquet
from manyview.io.cells.annotating import Results
from manyview.io.cells.writing import ANNOTATED_ENDINGS, write_annotated
from manyview.io.opening import read_npz
from manyview.io.tables.table import names

if TYPE_CHECKING:
    from manyview.runs.model import Model

# Text that already starts with apostrophes gets one more, so that taking one off always gives it back.
FORMULA = re.compile(r"'*([=@\t\r]|[-+](?![\d.]+$))")
# A CSV has no metadata, so its first number names the run, in digits beyond those that any float can hold.
TAGGED = re.compile(r"-?\d\.\d{8}0{10}(\d{12})e[-+]\d+")


def write_table(path: Path, frame: pd.DataFrame, exact: Sequence[str] = ()) -> None:
    """A frame whose `id`, and any column that is not numbers, is users' text. A CSV rounds all but the `exact` ones."""
    texts = {
        name: frame[name].map(str) for name in frame if not pd.api.types.is_numeric_dtype(frame[name]) or name == "id"
    }
    if path.suffix.lower() == ".parquet":
        with path.open("wb") as file:  # pyarrow itself cannot open a path that is not UTF-8
            file.write(frame.assign(**texts).to_parquet(index=False))
    else:
        safe = frame.assign(**{name: _as_text(column.tolist()) for name, column in texts.items()})
        safe = safe.round({name: 6 for name in safe if name not in exact})
        safe.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, errors="backslashreplace")


def _as_text(cells: list[str]) -> list[str]:
    if formulas := [cell for cell in cells if FORMULA.match(cell)]:
        note(
            f"A spreadsheet would run text such as {examples(formulas, 2)} as a formula, so it gets a leading '. "
            "It stays as it is in Python, and in .npz and .parquet files."
        )
    return [f"'{cell}" if FORMULA.match(cell) else cell for cell in cells]


class _Embedding(NamedTuple):
    ids: list[str]
    width: int
    parts: Iterator[np.ndarray]
    run: str


def write_embedding(path: Path, ids: Sequence[Any], parts: Iterable[np.ndarray], run: str = "") -> None:
    """From runs of rows, one at a time. `run` is the model's digest."""
    first = next(parts := iter(parts))
    _WRITERS[path.suffix.lower()](path, _Embedding(list(map(str, ids)), first.shape[1], chain([first], parts), run))


def write_embedded(path: Path, model: "Model", samples: Samples, parts: Iterable[np.ndarray], data: Any) -> None:
    """Write what `embed` writes: the samples' embedding, and in an .h5mu or .h5ad file their `data` too."""
    if path.suffix.lower() in ANNOTATED_ENDINGS:
        write_annotated(path, files_of(data) or [], results_of(model, samples, np.concatenate(list(parts))))
    else:
        write_embedding(path, samples.ids, parts, model.digest())


def results_of(model: "Model", samples: Samples, embedding: np.ndarray) -> Results:
    """Return what goes into an AnnData or a MuData. Only a model of tables has loadings and explained variance."""
    about: dict[str, Any] = {"run": model.digest(), "views": np.array(model.inputs.names, object)}
    loadings: dict[str, pd.DataFrame] = {}
    if explain := getattr(model.readout, "explain", None):
        about["variance_explained"], loadings = explain(samples, embedding)
    return Results(names(samples.ids), embedding, samples.views_as_read(), loadings, about)


def run_tag(run: str) -> str:
    """The twelve digits that stand for a model's digest in a CSV."""
    return f"{int(run, 16) % 10**12:012}"


def is_embedding(path: Path) -> bool:
    """Whether `embed` wrote it."""
    ending = path.suffix.lower()
    if ending not in _WRITERS or not path.is_file():
        return False
    with reading(path, f"a {ending} file"), path.open("rb") as file:
        if ending == ".parquet":
            return parquet(path).read_schema(file).names[:2] == ["id", "z0"]
        return ending == ".npz" or bool(re.match(rb"id,z0\b", file.read(6)))


def read_embedding(path: str | Path) -> pd.DataFrame:
    """A file that `embed` wrote, indexed by the ids as they were in the input."""
    path = Path(path)
    with reading(path, "an embedding"), real_path(path).open("rb") as file:
        if path.suffix.lower() == ".npz":
            return read_npz(path)
        if path.suffix.lower() == ".parquet":
            table = parquet(path).read_table(file)
            frame = table.to_pandas().set_index("id")
            frame.attrs["run"] = (table.schema.metadata or {}).get(b"run", b"").decode()
            return frame
        first = pd.read_csv(file, nrows=1, dtype=str, na_filter=False)
        if list(first) != ["id", *factor_names(max(1, first.shape[1] - 1))]:
            raise InputError(f"{path}: its columns are not id, z0, z1, ..., as `embed` writes them. Embed it anew.")
        tagged = TAGGED.fullmatch("".join(first.z0))
        file.seek(0)
        unescaped = {"id": lambda text: text[bool(text[:1] == "'" and FORMULA.match(text)) :]}
        gaps = {name: ["", "NA", "NaN", "nan"] for name in first.columns[1:]}  # and none among the ids
        frame = pd.read_csv(file, converters=unescaped, keep_default_na=False, na_values=gaps)
        frame = frame.set_index("id").astype(np.float32)
        if len(incomplete := frame.index[~np.isfinite(frame).all(axis=1)]):
            raise InputError(f"{path}: the rows {examples(incomplete)} lack numbers. Remove them, or embed it anew.")
        frame.attrs["run"] = tagged[1] if tagged else ""
        return frame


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
        file.write(",".join(["id", *factor_names(embedding.width)]) + "\n")
        quoted = csv.writer(file, lineterminator="", quoting=csv.QUOTE_ALL)
        rows = zip(_as_text(embedding.ids), chain.from_iterable(embedding.parts), strict=True)
        for number, (id_, row) in enumerate(rows):
            quoted.writerow([id_])
            line = numbers % tuple(row.tolist())
            if number == 0 and embedding.run and np.isfinite(row[0]):
                line = re.sub(r"[^,\n]+", _tagged(float(row[0]), embedding.run), line, count=1)
            file.write(line)


def _tagged(value: float, run: str) -> str:
    digits, exponent = f"{value:.8e}".split("e")
    return f"{digits}{'0' * 10}{run_tag(run)}e{exponent if value else '-99'}"  # a zero must stay a zero


def _write_parquet(path: Path, embedding: _Embedding) -> None:
    import pyarrow.parquet

    fields = {"id": pyarrow.string(), **dict.fromkeys(factor_names(embedding.width), pyarrow.float32())}
    schema, start = pyarrow.schema(fields, {"run": embedding.run}), 0
    # Neither would shrink such numbers, and both take time.
    options = {"use_dictionary": False, "write_statistics": False}
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema, **options) as writer:
        for part in embedding.parts:
            writer.write(pyarrow.table([embedding.ids[start : start + len(part)], *part.T.copy()], schema=schema))
            start += len(part)


_WRITERS = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
