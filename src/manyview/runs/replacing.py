"""The one place that writes a verb's output file, and decides what it may replace.

The formats have no common place for a mark, and a mark would outlast a user's edits. So each output gets a receipt: the
verb with a hash of the bytes. It is kept in the cache, which knows copies too, and as an extended attribute of the
file, which outlasts the cache. Losing both only means that `--overwrite` is needed.
"""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from manyview.core.errors import InputError
from manyview.core.files import cache_folder, check_writable, real_path, staged
from manyview.data import parquet
from manyview.io.cells.writing import ANNOTATED_ENDINGS, check_libraries
from manyview.runs import folder
from manyview.runs.old_outputs import is_old_output

ENDINGS = {
    "embed": (".npz", ".csv", ".parquet", *ANNOTATED_ENDINGS),
    "predict": (".csv", ".parquet"),
    "report": (".html", ".htm"),
    "explain": (".csv",),
    "export": (".onnx", ".safetensors"),
    "demo": (".png", ".svg", ".pdf"),
    "compare": (".csv", ".png"),
}
ATTRIBUTE = "user.manyview"


@dataclass(frozen=True)
class Output:
    """A file that a verb will write. Make it before the work, as it raises InputError if the file cannot be written.

    Attributes:
        path: Where to write.
        verb: A key of `ENDINGS`. This verb's own earlier output is replaced, unless it has been changed since.
        overwrite: Whether any other file is replaced too, except for an input or a part of a run.
        inputs: The files and folders that the command reads.
    """

    path: Path
    verb: str
    overwrite: bool = False
    inputs: Sequence[Path | None] = ()

    def __post_init__(self) -> None:
        check_writable(self.path)
        self._check_replaceable()
        if self.path.suffix.lower() == ".parquet":
            parquet(self.path)
        elif self.path.suffix.lower() in ANNOTATED_ENDINGS:
            check_libraries(self.path)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a path with the same name to write at. The file takes its place once it is whole."""
        with staged(self.path) as draft:
            yield draft
            self._check_replaceable()  # again, as the work may have taken hours
            _keep_receipt(draft, self.verb)

    def _check_replaceable(self) -> None:
        path, target, endings = self.path, real_path(self.path), ENDINGS[self.verb]
        inputs = [real_path(given) for given in self.inputs if given and path.exists() and given.exists()]
        if any(map(path.samefile, inputs)):
            raise InputError(f"{path}: is also an input, and would be lost. Choose another name for --out.")
        if folder.is_part_of_run(path) or folder.is_part_of_run(target):
            raise InputError(f"{path}: belongs to a run, and would be lost. Choose another name for --out.")
        if path.suffix.lower() not in endings or (path.exists() and not path.is_file()):
            raise InputError(f"{path}: the output must be a file whose name ends in {', '.join(endings)}.")
        # A folder of images or clips may also hold their labels or boxes.
        is_among_inputs = any(target.is_relative_to(given) or real_path(path.parent) == given for given in inputs)
        if not path.exists() or (self.overwrite and not is_among_inputs):
            return
        if not path.stat().st_size or is_output_of(self.verb, path):
            return
        if is_among_inputs:
            raise InputError(f"{path}: is in a folder that is an input, and would be lost. Choose another name.")
        raise InputError(
            f"{path}: exists, and is not known as an unchanged output of `{self.verb}`. "
            "Choose another name, or replace it with --overwrite (overwrite=True in Python)."
        )


def is_output_of(verb: str, path: Path) -> bool:
    """Whether this verb wrote the file, and nothing has changed it since."""
    if not path.is_file():
        return False
    receipt = _receipt(path, verb)
    with suppress(OSError):
        if sys.platform == "linux" and os.getxattr(path, ATTRIBUTE) == receipt.encode():
            return True
    with suppress(OSError, InputError):
        if (cache_folder("outputs") / receipt).exists():
            return True
    return is_old_output(verb, path)


def _receipt(path: Path, verb: str) -> str:
    with path.open("rb") as file:
        return f"{verb}-{hashlib.file_digest(file, 'sha256').hexdigest()}"


def _keep_receipt(path: Path, verb: str) -> None:
    receipt = _receipt(path, verb)
    with suppress(OSError):
        if sys.platform == "linux":
            os.setxattr(path, ATTRIBUTE, receipt.encode())
    with suppress(OSError, InputError):
        (cache_folder("outputs") / receipt).touch()
