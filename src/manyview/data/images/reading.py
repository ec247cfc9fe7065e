"""Folders, published sets, arrays and datasets, as decoded images."""

import os
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from manyview.core.errors import InputError, examples, note, or_cause
from manyview.core.samples import SUMMARIES, Samples
from manyview.core.threads import ignoring
from manyview.data.images.pixels import convert, decode_all, describe
from manyview.data.images.published import packed_files, read_packed, validation_labels
from manyview.data.images.settings import Settings
from manyview.data.images.storage import blocks, rows_of
from manyview.io.folders import folder_labels, folder_split
from manyview.views.images.decoding import Decoded, decode, shorter_side
from manyview.views.images.folders import find_images, match_folders

SIZE_SAMPLE = 64
PROFILE_GRID = 8
BYTES_AT_ONCE = 2**19  # of files, for one core: enough to repay handing them over


@dataclass
class Images(Samples):
    """Square images: `pixels` is (n, channels, size, size), and holds RGB unless `is_bands`.

    With parallel `folders`, each folder's RGB follows the last's.
    """

    pixels: np.ndarray
    folders: list[str] = field(default_factory=list)
    is_bands: bool = False
    whole: bool = True  # whether each is a whole image, and not its central square
    format_1: bool = False  # whether they were decoded as version 0.1 did

    @property
    def schema(self) -> "Schema":
        is_bands = None if self.format_1 else self.is_bands
        return Schema(self.pixels.shape[2], self.pixels.shape[1], self.folders, is_bands, self.whole)

    def arrays(self) -> Iterable[np.ndarray]:
        return blocks(self.pixels)

    def brightest(self) -> int:
        return max(int(block.max()) for block in self.arrays())

    def levels(self) -> list[int]:
        """Each channel's largest possible value as it was decoded, or nothing for floats."""
        if self.pixels.dtype != np.uint16:
            return [255] * self.pixels.shape[1] if self.pixels.dtype == np.uint8 else []
        # Beside a parallel folder of 16 bits, 8-bit values are stored times 257.
        return np.where((next(blocks(self.pixels)) % 257).any((0, 2, 3)), 65535, 255).tolist()

    def identity(self, row: int) -> bytes:
        return rows_of(self.pixels, np.array([row])).tobytes()

    def summaries(self) -> np.ndarray:
        return self._grid(2).mean(1).reshape(-1, 1, SUMMARIES)

    @classmethod
    def profiles(cls, parts: Sequence["Images"]) -> Iterable[np.ndarray]:
        """A resized, recompressed or mirrored copy of a picture has nearly the same means on a coarse grid."""
        left, right = np.split(np.concatenate([part._grid(PROFILE_GRID) for part in parts]), 2, axis=3)
        folded = np.stack([left + right[..., ::-1], np.abs(left - right[..., ::-1])], axis=1)
        return [folded.reshape(len(folded), -1)]

    def _grid(self, side: int) -> np.ndarray:
        """Return each channel's means on a grid, (n, channels, side, side)."""
        from torch import from_numpy, nn

        pool = nn.AdaptiveAvgPool2d(side)
        return np.concatenate([pool(from_numpy(block.astype(np.float32))).numpy() for block in self.arrays()])

    def content(self, rows: np.ndarray) -> dict[str, Any]:
        return {"pixels": rows_of(self.pixels, rows)}

    def picture(self, row: int) -> Image.Image:
        """Of bands, the first three, stretched to be seen."""
        values = self.pixels[row, np.arange(3) % self.pixels.shape[1]].transpose(1, 2, 0)
        if values.dtype != np.uint8:
            values = (255 * ((values - values.min()) / (np.ptp(values) or 1))).astype(np.uint8)
        return Image.fromarray(values)


@dataclass
class Schema:
    """What a fitted model expects of new images."""

    size: int
    channels: int
    folders: list[str]
    is_bands: bool | None = None  # None in runs of format 1, which took any three channels for RGB
    whole: bool = False  # a run that does not record this was fitted on central squares


@dataclass
class _Listing:
    """Images before decoding: one sequence of them, or one for each parallel folder."""

    ids: list[Any]
    sequences: list[Any]
    labels: list[str | None]
    folders: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def read(data: Any, settings: Settings, schema: Schema | None) -> Images:
    from_files = isinstance(data, list) and bool(data) and isinstance(data[0], Path)
    listing = _list_files(data, schema) if from_files else _list_memory(data)
    first = listing.sequences[0]
    size = schema.size if schema else max(settings.min_size, _typical_size(first, settings.max_size))

    format_1 = schema.is_bands is None if schema else settings.format_1
    whole = schema.whole if schema else settings.whole
    decode_square = partial(decode, size=size, format_1=format_1, whole=whole)

    def decode_sample(number: int) -> Decoded:
        if not listing.folders:
            item = _picture(first[number])
            # An array cannot say that its three channels are a stack's planes, so the model does.
            as_bands = settings.bands or (schema and schema.is_bands and hasattr(item, "shape"))
            return decode_square(item, as_bands=bool(as_bands))
        parts, _, remarks = zip(
            *(_decode_parallel(files[number], decode_square) for files in listing.sequences), strict=True
        )
        joined = np.concatenate([convert(part, np.result_type(*parts)) for part in parts], axis=2)
        return Decoded(joined, True, max(remarks))

    pixels, is_bands, failures = decode_all(listing.ids, decode_sample, _files_at_once(first) if from_files else 0)
    if failures and not (from_files and len(pixels)):
        name, cause = next((listing.ids[number], cause) for number, cause in failures.items())
        where = f"{data[0]}: none of the images can be read. For example, {name}" if from_files else f"Image {name}"
        raise InputError(f"{where}: {cause}.")
    if schema and (pixels.shape[1] != schema.channels or schema.is_bands not in (None, is_bands)):
        if schema.folders:
            raise InputError(f"The model takes the folders {examples(schema.folders)} together. Give one for each.")
        if listing.folders:
            raise InputError("The model takes one folder. To score on a second, pass it as --test.")
        taken = describe(schema.channels, schema.is_bands or schema.channels != 3)
        raise InputError(
            f"{data[0] if from_files else 'The images'}: the model takes {taken}, and got "
            f"{describe(pixels.shape[1], is_bands)}. Give images like those that it was fitted on, or fit a new run."
        )
    labels = np.array(listing.labels, object) if any(listing.labels) else None
    images = Images(
        listing.ids,
        pixels,
        listing.folders,
        is_bands,
        whole,
        format_1,
        labels=labels,
        skipped=listing.skipped,
        numbered=not from_files,
    )
    images.held_out = folder_split(listing.ids) if from_files else None
    return images.without(failures)


def are_ordinary_pictures(paths: list[Path]) -> bool:
    """Return whether the paths hold files of 8-bit pictures, as pretrained backbones know them.

    Stacks, bands, deeper pixels, parallel folders and packed sets such as CIFAR's do not.
    """
    if packed_files(paths) or sum(path.is_dir() for path in paths) > 1:
        return False
    with ignoring():  # reading gives the notes on these files
        files = list(find_images(paths).values())
        tried = [or_cause(lambda file: decode(file, 16), file) for file in files[:: 1 + len(files) // 4]]
    return all(isinstance(own, str) or (own.pixels.dtype == np.uint8 and not own.is_bands) for own in tried)


def _decode_parallel(file: str, decode_square: Callable[[str], Decoded]) -> Decoded:
    """A failure names the file, since the sample's id is only that of the first folder's."""
    try:
        picture = decode_square(file)
    except InputError:
        raise
    except Exception as error:
        raise ValueError(f"{file}: {error}") from error
    if picture.pixels.shape[2] != 3:
        raise ValueError(f"{file}: parallel folders hold pictures, and this has {picture.pixels.shape[2]} bands")
    return picture


def _list_files(paths: list[Path], schema: Schema | None) -> _Listing:
    if packed := packed_files(paths):
        ids, images, labels = read_packed(packed)
        return _Listing(ids, [images], labels)
    if len(paths) > 1 and all(path.is_dir() for path in paths):
        by_name = {path.resolve().name: path for path in paths}
        if schema and sorted(by_name) == sorted(schema.folders):
            paths = [by_name[name] for name in schema.folders]
        elif schema and len(schema.folders) == len(paths):
            note(f"The folders have new names, so they are taken as the views {examples(schema.folders)}, in order.")
        ids, files, skipped = match_folders(paths)
        names = list(by_name) if len(by_name) == len(paths) else list(map(str, paths))
        return _Listing(ids, files, folder_labels(ids), names, skipped)
    found = find_images(paths)
    listed = validation_labels(paths[0])
    labels = [listed.get(Path(id_).stem) for id_ in found] if listed else []
    return _Listing(list(found), [list(found.values())], labels if any(labels) else folder_labels(list(found)))


def _list_memory(data: Any) -> _Listing:
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if isinstance(data, Image.Image) or (len(shape) == 3 and shape[2] in (3, 4)):
        data = [data]  # one picture, and not a stack of strips three pixels wide
    if not hasattr(data, "__len__") or not hasattr(data, "__getitem__") or isinstance(data, dict):
        raise InputError(f"Expected a folder, an array of images or a torch Dataset; got {type(data).__name__}.")
    if not len(data):
        raise InputError("No images were given.")
    return _Listing(list(range(len(data))), [data], [])


def images_in_memory(data: Any) -> Iterator[Any]:
    """Yield each image of an array, a list or a dataset, or the one image. Raises InputError for other data."""
    (items,) = _list_memory(data).sequences
    return (_picture(items[number]) for number in range(len(items)))


def _picture(item: Any) -> Any:
    """A dataset's item may be (image, label)."""
    return item[0] if isinstance(item, tuple) else item


def _spread(items: Sequence[Any]) -> list[Any]:
    return [_picture(items[number]) for number in range(0, len(items), max(1, len(items) // SIZE_SAMPLE))]


def _files_at_once(items: Sequence[Any]) -> int:
    sizes = [os.lstat(item).st_size for item in _spread(items) if isinstance(item, str)]
    return 1 + int(BYTES_AT_ONCE // (1 + statistics.mean(sizes))) if sizes else 0


def _typical_size(items: Sequence[Any], largest: int) -> int:
    sides = []
    for item in _spread(items):
        with suppress(Exception):  # decoding reports what is wrong with it
            sides.append(shorter_side(item))
    return min(statistics.median_low(sides or [0]), largest)
