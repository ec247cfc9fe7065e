"""Any timm backbone, from scratch or from its pretrained weights, on whole images or on strided crops."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self

import torch
from msgspec import Meta
from torch import Tensor, nn

from manyview.core.contracts import Batch, Shape
from manyview.core.errors import InputError, optional
from manyview.core.layers import perceptron
from manyview.core.settings import Count, Whole
from manyview.encoders._convolutional import Convolutional, ConvolutionalSettings, Mean


class Settings(ConvolutionalSettings):
    name: str = "resnet18"
    pretrained: bool = False
    patch: Whole = 0  # above 0, encode crops of this many pixels at half that stride, each as one position
    head: Annotated[tuple[Count, ...], Meta(min_length=1)] = (512, 128)


def _create(settings: Settings, channels: int, pretrained: bool) -> nn.Module:
    timm = optional("timm", "images", "The timm encoder")
    # Only timm's own architectures: a name with a source, as in hf-hub:, would let a run folder fetch things.
    if ":" in settings.name or not timm.is_model(settings.name):
        raise InputError(f"Unknown timm model {settings.name!r}. See timm.list_models() for the choices.")
    create = partial(timm.create_model, settings.name, pretrained, features_only=True, in_chans=channels)
    try:
        with suppress(TypeError):  # only the transformers that can take other sizes know these options
            return create(dynamic_img_size=True, dynamic_img_pad=True)
        return create()
    except (OSError, RuntimeError) as error:
        raise InputError(f"timm cannot build {settings.name!r}: {error}. Check the name and the network.") from error


class Timm(Convolutional):
    scale: Tensor
    shift: Tensor

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__(settings, shape)
        if settings.patch > shape[-1]:
            raise InputError(f"encoder.patch is {settings.patch} px, and a crop only {shape[-1]}. Lower it.")
        # The weights come in `start`, so that opening a run never downloads any.
        self.extractor, self.pretrained = _create(settings, shape[0], pretrained=False), settings.pretrained
        self.in_channels = shape[0]
        # Views span -1 to 1. Pretrained RGB weights expect their own statistics.
        config = getattr(self.extractor, "pretrained_cfg", {}) if settings.pretrained and shape[0] == 3 else {}
        mean, spread = (torch.tensor(config.get(key, [0.5]))[:, None, None] for key in ("mean", "std"))
        self.register_buffer("scale", 0.5 / spread)
        self.register_buffer("shift", (0.5 - mean) / spread)
        self.channels = self.extractor.feature_info.channels()  # type: ignore[union-attr, operator]
        self.assemble(len(self.channels), nn.Sequential(Mean(), perceptron((self.channels[-1], *settings.head))))

    @classmethod
    def start(cls, encoders: Sequence[Self], overview: Batch) -> None:
        for encoder, inputs in dict(zip(encoders, overview.inputs, strict=True)).items():
            if encoder.settings.pretrained:
                encoder.extractor.load_state_dict(_create(encoder.settings, inputs.shape[1], True).state_dict())

    def maps(self, images: Tensor, depth: int) -> list[Tensor]:
        images, patch = images * self.scale + self.shift, self.settings.patch
        if not patch:
            return self._whole(images)[:depth]
        crops = images.unfold(2, patch, max(1, patch // 2)).unfold(3, patch, max(1, patch // 2)).movedim(1, 3)
        stages = self._whole(crops.flatten(0, 2))[:depth]
        return [maps.mean((2, 3)).unflatten(0, crops.shape[:3]).movedim(3, 1) for maps in stages]

    def timm_model(self) -> tuple[dict[str, Tensor], dict[str, Any], dict[str, list[float]], list[str]]:
        """A whole timm model: its weights, its arguments, how to normalise its input, and its untrained layers."""
        arguments = {"model_name": self.settings.name, "num_classes": 0, "in_chans": self.in_channels}
        whole = optional("timm", "images", "Exporting").create_model(pretrained=False, **arguments).state_dict()
        # For feature maps, timm wraps a model or flattens its names. What follows the last map stays as it starts.
        ours = {
            name.removeprefix("model.").replace(".", "_"): value for name, value in self.extractor.state_dict().items()
        }
        if unplaced := ours.keys() - {name.replace(".", "_") for name in whole}:
            raise InputError(f"timm's whole {self.settings.name} has no place for {min(unplaced)}. Export it as .onnx.")
        untrained = sorted({name.split(".")[0] for name in whole if name.replace(".", "_") not in ours})
        spread = (0.5 / self.scale).flatten()
        inputs = {"mean": 0.5 - self.shift.flatten() * spread, "std": spread}
        weights = {name: ours.get(name.replace(".", "_"), value) for name, value in whole.items()}
        return (
            weights,
            arguments,
            {key: [round(number, 4) for number in value.tolist()] for key, value in inputs.items()},
            untrained,
        )

    def _whole(self, images: Tensor) -> list[Tensor]:
        stages = self.extractor(images.contiguous(memory_format=torch.channels_last))
        # Some transformers give their maps with the channels last.
        return [m if m.shape[1] == count else m.movedim(-1, 1) for m, count in zip(stages, self.channels, strict=True)]


ENCODER = Timm
