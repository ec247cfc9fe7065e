"""Recognising the outputs of manyview 0.1, which kept no receipts.

Its predictions, ONNX files and demo pictures have nothing that tells them from a user's own, so they are not here.
"""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from manyview.core.files import tensor_metadata
from manyview.data import parquet

DIGEST = re.compile(rb"[0-9a-f]{24}")


def is_old_output(verb: str, path: Path) -> bool:
    """Whether this verb of manyview 0.1 wrote the file."""
    with suppress(Exception):  # parsers raise errors of every type on a file that is something else
        match verb, path.suffix.lower():
            case "embed", ".npz":
                with zipfile.ZipFile(path) as archive:
                    names = archive.namelist()
                    return bool(DIGEST.fullmatch(archive.comment)) and names == ["ids.npy", "embeddings.npy"]
            case "embed", ".parquet":
                # pyarrow keeps the metadata of a table that was edited, but then adds statistics.
                about = parquet(path).read_metadata(path)
                return bool(DIGEST.fullmatch(about.metadata[b"run"])) and not about.row_group(0).column(0).is_stats_set
            case "embed", ".csv":
                return _is_old_embedding(path)
            case "report", _:
                return _head(path).count(b"'unsafe-eval'\">\n<title>manyview report</title>") == 1
            case "export", ".safetensors":
                return tensor_metadata(path).keys() == {"view", "create_model", "mean", "std"}
            case "compare", ending:
                is_old = json.loads(path.with_name("comparison.json").read_text())["format_version"] == 1
                return is_old and (ending == ".png" or _head(path).startswith(b'"method",'))
    return False


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


def _is_old_embedding(path: Path) -> bool:
    """No other program quotes every id but no heading, and writes each number as nine digits of a float32."""
    with path.open(encoding="utf-8", newline="") as file:
        width = (header := file.readline()).count(",")
        if header != "id" + "".join(f",z{number}" for number in range(width)) + "\n":
            return False
        has_fractions = False
        for line in file:
            id_, *cells = line.removesuffix("\n").rsplit(",", width)
            if id_[0] + id_[-1] != '""' or cells != [f"{value:.9g}" for value in np.array(cells, np.float32).tolist()]:
                return False
            has_fractions = has_fractions or max(map(len, cells)) > 9
        return has_fractions
