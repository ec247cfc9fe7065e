"""Images, as the features of a frozen timm backbone."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from manyview.core.errors import or_cause
from manyview.core.files import digest
from manyview.core.hardware import autocast, choose_dtype, exact_convolutions
from manyview.core.tensor_files import checksum
from manyview.io.endings import HEIF_ENDINGS
from manyview.io.tables.table import Content, Table
from manyview.views.featuriser import ColumnType, Featuriser, as_view, note_unreadable, texts_of
from manyview.views.frozen import Loaded, Weights, described, downloaded_revision, stacked
from manyview.views.images.decoding import decode_picture
from manyview.views.images.folders import enable_heif

LARGEST_SIZE = 256  # a transformer that was published for larger images, as DINOv2 was, takes them at the usual size
USUAL_SIZE = 224
LONGEST_SIDE = 8  # times the shorter one
AT_ONCE = 32
PREPARATION = ("input_size", "mean", "std", "crop_pct", "interpolation")
WEIGHTS_FILE = "model.safetensors"


class Pictures(Featuriser, tag=True):
    """The backbone's pooled output for each image, cropped as timm crops it. Several columns lie side by side.

    Attributes:
        backbone: The timm model.
    """

    backbone: Weights

    @classmethod
    def fit(cls, table: Table, columns: list[str], types: list[ColumnType], model: str) -> Self:
        """Identify the backbone, which `model` names."""
        return cls(columns, types, Weights.named(model, _load))

    def frames(self, path: str, backbone: "Backbone") -> np.ndarray:
        """Return what the backbone sees of a file, (frames, size, size, 3), as uint8."""
        if path.lower().endswith(HEIF_ENDINGS):
            enable_heif(path)
        picture = decode_picture(path, 2 * backbone.size)[0]
        # timm's own steps, on no more of a long strip than they could use.
        (width, height), side = picture.size, LONGEST_SIDE * min(picture.size)
        left, top = max(0, width - side) // 2, max(0, height - side) // 2
        return np.asarray(backbone.cropped(picture.crop((left, top, width - left, height - top))))[None]

    def transform(self, table: Table) -> list[Table]:
        columns = [paths_in(table, position) for position in range(table.shape[1])]
        files, key = [file for column in columns for file in column], self.backbone.key(type(self).__name__)
        found, failures = described(files, key, _content, self._describe, AT_ONCE, table.origin)
        note_unreadable(table, failures, len(found) + len(failures))
        values = np.hstack([stacked(column, found, self.backbone.width) for column in columns])
        names = [f"{column} feature {number}" for column in self.columns for number in range(self.backbone.width)]
        return [as_view(table, values, names, Content.FEATURES, np.isnan(values).all(1))]

    def _describe(self, files: list[str]) -> list[np.ndarray | str]:
        model = self.backbone.model(_load)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            decoded = list(pool.map(partial(or_cause, partial(self.frames, backbone=model)), files))
        readable = [frames for frames in decoded if not isinstance(frames, str)]
        features = iter(model.features(readable))
        return [frames if isinstance(frames, str) else next(features) for frames in decoded]


def paths_in(table: Table, position: int) -> list[str]:
    """Return a column's paths, joined to the folder that they are relative to. Windows' backslashes are read too."""
    folder = table.folder

    def located(cell: str) -> str:
        is_from_windows = "\\" in cell and not (folder / cell).is_file()
        return cell and str(folder / (cell.replace("\\", "/") if is_from_windows else cell))

    return list(map(located, texts_of(table, position)))


def _content(path: str) -> bytes:
    """Return a hash of a file's bytes, which need not fit in memory."""
    if Path(path).exists() and not Path(path).is_file():  # reading a pipe would never end
        raise ValueError("it is not a file")
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class Backbone:
    """A timm model without its classifier, with its own normalisation."""

    def __init__(self, network: Any, device: torch.device) -> None:
        self.size = network.pretrained_cfg["input_size"][-1]
        if self.size > LARGEST_SIZE and hasattr(network, "set_input_size"):
            network.set_input_size((USUAL_SIZE, USUAL_SIZE))
            self.size = USUAL_SIZE
        from timm.data import create_transform, resolve_data_config

        config = resolve_data_config({"img_size": self.size}, model=network)
        self.cropped = create_transform(**config, use_prefetcher=True)
        self.cropped.transforms.pop()  # the last step makes an array, channels first
        self.network, self.device = network.eval().to(device), device
        self.mean, self.spread = (torch.tensor(network.pretrained_cfg[key], device=device) for key in ("mean", "std"))

    @torch.no_grad()
    def features(self, samples: list[np.ndarray]) -> list[np.ndarray]:
        """Return, for each sample, the mean of its frames' features."""
        frames, outputs = [frame for sample in samples for frame in sample], []
        for start in range(0, len(frames), AT_ONCE):
            scaled = [frame / np.float32(255) for frame in frames[start : start + AT_ONCE]]
            inputs = ((torch.from_numpy(np.stack(scaled)).to(self.device) - self.mean) / self.spread).movedim(-1, 1)
            with autocast(self.device, choose_dtype("auto", self.device)), exact_convolutions(self.device):
                outputs += list(self.network(inputs).float().cpu().numpy())
        ends = np.cumsum([len(sample) for sample in samples])
        return [
            np.mean(outputs[end - len(sample) : end], 0, np.float32) for sample, end in zip(samples, ends, strict=True)
        ]


def _load(source: str, revision: str, device: torch.device) -> Loaded:
    import timm

    folder, repository, wanted = Path(source.removeprefix("local-dir:")), "", {}
    if folder.is_dir():
        (folder / WEIGHTS_FILE).stat()  # without it, timm would unpickle another file
        source = f"local-dir:{folder}"
    elif ":" in source:
        repository = source.partition(":")[2]
    elif published := timm.models.get_pretrained_cfg(source):
        repository = published.hf_hub_id or ""
    if repository:
        wanted = {"hf_hub_filename": WEIGHTS_FILE} | ({"hf_hub_id": f"{repository}@{revision}"} if revision else {})
    network: Any = timm.create_model(source, pretrained=True, num_classes=0, pretrained_cfg_overlay=wanted)
    if repository and "@" not in repository:
        revision = revision or downloaded_revision(repository, WEIGHTS_FILE)
    weights = checksum(network.state_dict())  # before its positions are resampled, which rounds by the processor
    preparation = json.dumps([network.pretrained_cfg.get(key) for key in PREPARATION])
    return Loaded(Backbone(network, device), digest(weights, preparation), revision, network.head_hidden_size)
