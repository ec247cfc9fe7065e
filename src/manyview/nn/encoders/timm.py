"""Any timm backbone, from scratch or from its pretrained weights, on whole images or on strided crops."""

import math
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Annotated, Any, Self

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from manyview.core.contracts import Batch, Shape
from manyview.core.errors import InputError, is_out_of_memory, optional
from manyview.core.layers import perceptron
from manyview.core.settings import Count, Whole
from manyview.nn.encoders._convolutional import Convolutional, ConvolutionalSettings, Mean

# What lets a transformer take images of any size: the ViT family's options, and Swin's.
ANY_SIZE_OPTIONS = ({"dynamic_img_size": True, "dynamic_img_pad": True}, {"strict_img_size": False})
SIDE_STEP = 32  # the whole stride of most backbones


class Settings(ConvolutionalSettings):
    name: str = "resnet18"
    pretrained: bool = False
    patch: Whole = 0  # above 0, encode crops of this many pixels at half that stride, each as one position
    head: Annotated[tuple[Count, ...], Meta(min_length=1)] = (512, 128)


def _create(name: str, channels: int, **options: Any) -> Any:
    timm = optional("timm", "images", "The timm encoder")
    # Only timm's own architectures: a name with a source, as in hf-hub:, would let a run folder fetch things.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"Unknown timm model {name!r}. See timm.list_models() for the choices.")
    try:
        return timm.create_model(name, in_chans=channels, **options)
    except (OSError, RuntimeError) as error:
        raise InputError(f"timm cannot build {name!r}: {error}. Check the name and the network.") from error


def _build(settings: Settings, shape: Shape) -> tuple[Any, dict[str, Any], int]:
    """An untrained backbone, timm's options for it, and the one side that it takes, or 0 if it takes any."""
    create = partial(_create, settings.name, shape[0], features_only=True)
    for options in ANY_SIZE_OPTIONS:
        with suppress(TypeError):  # a family that does not know them
            return create(**options), options, 0
    backbone, crop = create(), max(SIDE_STEP, settings.patch or shape[-1])
    config, side = backbone.pretrained_cfg, SIDE_STEP * math.ceil(crop / SIDE_STEP)
    # Some that timm marks as bound to a size are not.
    is_marked = config.get("fixed_input_size") or config.get("min_input_size")
    if not is_marked or all(_takes(backbone, shape[0], tried) for tried in (crop, side + SIDE_STEP)):
        return backbone, {}, 0
    if not settings.pretrained:  # whose windows and position embeddings suit only the size that they learned at
        with suppress(TypeError, AssertionError, ValueError):
            if _takes(small := create(img_size=side), shape[0], side):
                return small, {"img_size": side}, side
    return backbone, {}, config["input_size"][-1]


def _takes(backbone: nn.Module, channels: int, side: int) -> bool:
    try:
        with torch.no_grad():
            backbone.eval()(torch.zeros(1, channels, side, side))
    except (RuntimeError, AssertionError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        return False
    finally:
        backbone.train()  # which also drops the attention biases that some models cache for evaluation
    return True


class Timm(Convolutional):
    extractor: Any
    scale: Tensor
    shift: Tensor

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        if settings.patch > shape[-1]:
            raise InputError(f"encoder.patch is {settings.patch} px, and a crop only {shape[-1]}. Lower it.")
        # The weights come in `start`, so that opening a run never downloads any.
        self.extractor, self.options, self.side = _build(settings, shape)
        # Swin takes any size that its patches divide.
        self.multiple = self.extractor.feature_info.reduction()[0] if "strict_img_size" in self.options else 1
        self.in_channels, self.pretrained = shape[0], settings.pretrained
        # Views span -1 to 1. Pretrained RGB weights expect their own statistics.
        config = getattr(self.extractor, "pretrained_cfg", {}) if settings.pretrained and shape[0] == 3 else {}
        mean, spread = (torch.tensor(config.get(key, [0.5]))[:, None, None] for key in ("mean", "std"))
        self.register_buffer("scale", 0.5 / spread)
        self.register_buffer("shift", (0.5 - mean) / spread)
        self.channels = self.extractor.feature_info.channels()
        self.assemble(len(self.channels), nn.Sequential(Mean(), perceptron((self.channels[-1], *settings.head))))

    @classmethod
    def start(cls, encoders: Sequence[Self], overview: Batch) -> None:
        for encoder in dict.fromkeys(encoders):
            if encoder.pretrained:
                options = {"pretrained": True, "features_only": True, **encoder.options}
                encoder.extractor.load_state_dict(
                    _create(encoder.settings.name, encoder.in_channels, **options).state_dict()
                )

    def maps(self, images: Tensor, depth: int) -> list[Tensor]:
        images, patch = images * self.scale + self.shift, self.settings.patch
        if not patch:
            return self._whole(images)[:depth]
        crops = images.unfold(2, patch, max(1, patch // 2)).unfold(3, patch, max(1, patch // 2)).movedim(1, 3)
        stages = self._whole(crops.flatten(0, 2))[:depth]
        return [maps.mean((2, 3)).unflatten(0, crops.shape[:3]).movedim(3, 1) for maps in stages]

    def strides(self, shape: Shape) -> list[tuple[float, float]]:
        if patch := self.settings.patch:
            return [(max(1, patch // 2),) * 2] * self.depth
        down, across = (length / (self._tiles(length) * self.side) if self.side else 1 for length in shape[1:])
        return [(down * stride, across * stride) for stride in self.extractor.feature_info.reduction()]

    def timm_model(self) -> tuple[dict[str, Tensor], dict[str, Any], dict[str, list[float]], list[str]]:
        """A whole timm model: its weights, its arguments, how to normalise its input, and the layers that we lack.

        Those layers follow the last map, as a ViT's final norm does. They are pretrained if the backbone was.
        """
        options = {"num_classes": 0, **self.options}
        whole = _create(self.settings.name, self.in_channels, pretrained=self.pretrained, **options).state_dict()
        # For feature maps, timm wraps a model or flattens its names.
        ours = {
            re.sub(r"^(model|body)\.", "", name).replace(".", "_"): value
            for name, value in self.extractor.state_dict().items()
        }
        if unplaced := ours.keys() - {name.replace(".", "_") for name in whole}:
            raise InputError(f"timm's whole {self.settings.name} has no place for {min(unplaced)}. Export it as .onnx.")
        later = sorted({name.split(".")[0] for name in whole if name.replace(".", "_") not in ours})
        spread = (0.5 / self.scale).flatten()
        inputs = {"mean": 0.5 - self.shift.flatten() * spread, "std": spread}
        return (
            {name: ours.get(name.replace(".", "_"), value) for name, value in whole.items()},
            {"model_name": self.settings.name, "in_chans": self.in_channels, **options},
            {key: [round(number, 4) for number in value.tolist()] for key, value in inputs.items()},
            later,
        )

    def _tiles(self, length: int) -> int:
        return max(1, length // self.side)

    def _whole(self, images: Tensor) -> list[Tensor]:
        """A backbone of one size gets images resized to it. Much larger ones, as in detection, are cut into tiles."""
        if not self.side:
            below, right = (-length % self.multiple for length in images.shape[2:])
            return self._stages(pad(images, (0, right, 0, below)) if below or right else images)
        rows, columns = map(self._tiles, images.shape[2:])
        images = interpolate(images, (rows * self.side, columns * self.side), mode="bilinear")
        tiles = images.unflatten(3, (columns, -1)).unflatten(2, (rows, -1)).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
        return [
            maps.unflatten(0, (-1, rows, columns)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
            for maps in self._stages(tiles)
        ]

    def _stages(self, images: Tensor) -> list[Tensor]:
        # In bfloat16, oneDNN leaves part of a gradient uninitialised where a strided filter meets a map of one pixel.
        is_tiny = torch.is_autocast_enabled("cpu") and min(images.shape[2:]) <= 16
        with torch.autocast("cpu", enabled=False) if is_tiny else nullcontext():
            stages = self.extractor(images.contiguous(memory_format=torch.channels_last))
        is_channels_last = getattr(self.extractor, "output_fmt", "") == "NHWC"
        return [
            maps.movedim(-1, 1) if is_channels_last or maps.shape[1] != count else maps
            for maps, count in zip(stages, self.channels, strict=True)
        ]


ENCODER = Timm
