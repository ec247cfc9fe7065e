"""A frozen timm model: loading it, and its features at any depth and image size."""

import copy
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from manyview.core.files import digest
from manyview.core.hardware import autocast, choose_dtype, exact_convolutions
from manyview.core.tensor_files import checksum
from manyview.views.frozen import Loaded, downloaded_revision

LARGEST_SIZE = 256  # a transformer that was published for larger images, as DINOv2 was, takes them at the usual size
USUAL_SIZE = 224
TEXTURE_DEPTHS = (1 / 3, 2 / 3, 5 / 6)  # as shares of the network's stages: DINOv2's blocks 4, 8 and 10
# More at once would leave a processor's cache, and fewer would leave a GPU idle.
PIXELS_AT_ONCE = {"cpu": 16 * 140**2, "cuda": 256 * 140**2}
PREPARATION = ("input_size", "mean", "std", "crop_pct", "interpolation")
WEIGHTS_FILE = "model.safetensors"


class Backbone:
    """A timm model without its classifier, with its own normalisation.

    Attributes:
        size: The side of the images that timm would give it.
    """

    def __init__(self, network: Any, device: torch.device) -> None:
        self.network, self.device = network.eval().to(device), device
        self.published_size = network.pretrained_cfg["input_size"][-1]
        is_shrunk = self.published_size > LARGEST_SIZE and hasattr(network, "set_input_size")
        self.size = USUAL_SIZE if is_shrunk else self.published_size
        self.mean, self.spread = (torch.tensor(network.pretrained_cfg[key], device=device) for key in ("mean", "std"))
        self._resized = self.published_size, self.network
        if _ends_in_class_token(network):
            # Of the last block, only the class token is used. Skipping the patches' MLP saves 5% of the time.
            network.blocks[-1].mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])

    @cached_property
    def cropped(self) -> Any:
        """timm's own resizing and central crop, from a Pillow image to one of `size`."""
        from timm.data import create_transform, resolve_data_config

        config = resolve_data_config({"img_size": self.size}, model=self.network)
        steps = create_transform(**config, use_prefetcher=True)
        steps.transforms.pop()  # the last step makes an array, channels first
        return steps

    def nearest_size(self, size: int) -> int:
        """Return the side closest to `size` that the model can take."""
        if not hasattr(self.network, "set_input_size"):
            return self.size if self.network.pretrained_cfg.get("fixed_input_size") else size
        stride = max(stage["reduction"] for stage in self.network.feature_info)
        return stride * max(1, round(size / stride))

    @torch.no_grad()
    def features(self, samples: Sequence[np.ndarray], with_texture: bool = False) -> list[np.ndarray]:
        """Return, for each sample, the mean of its frames' features.

        Args:
            samples: Each is (frames, side, side, 3) as uint8, with one side from `nearest_size` for all.
            with_texture: Whether the pooled output is followed by the mean and the standard deviation of each channel
                of some earlier feature maps. A model that cannot give those has the pooled output alone.
        """
        if not samples:
            return []
        frames = torch.from_numpy(np.concatenate(samples))
        network, outputs = self._for_size(side := frames.shape[1]), []
        for batch in frames.split(max(4, PIXELS_AT_ONCE.get(self.device.type, 0) // side**2)):
            inputs = ((batch.to(self.device) / 255 - self.mean) / self.spread).movedim(-1, 1)
            with autocast(self.device, choose_dtype("auto", self.device)), exact_convolutions(self.device):
                outputs.append((_with_texture(network, inputs) if with_texture else network(inputs)).float())
        ends = np.cumsum([len(sample) for sample in samples])
        return [own.mean(0) for own in np.split(torch.cat(outputs).cpu().numpy(), ends[:-1])]

    def _for_size(self, size: int) -> Any:
        """A transformer's position embeddings are resampled for each size, always from the published ones."""
        if size != self._resized[0] and hasattr(self.network, "set_input_size"):
            shared = {id(weight): weight for weight in self.network.parameters()}  # so that no weights are copied
            self._resized = size, copy.deepcopy(self.network, shared)
            self._resized[1].set_input_size((size, size))
        return self._resized[1]


def _ends_in_class_token(network: Any) -> bool:
    """Return whether it is a plain vision transformer, whose last block serves nothing but the class token."""
    from timm.models.vision_transformer import Block, VisionTransformer

    if type(network) is not VisionTransformer or network.global_pool != "token":
        return False
    return type(network.blocks[-1]) is Block and len(network.blocks) - 1 not in _texture_depths(network)


def _texture_depths(network: Any) -> list[int]:
    return sorted({max(0, round(depth * len(network.feature_info)) - 1) for depth in TEXTURE_DEPTHS})


def _with_texture(network: Any, images: Tensor) -> Tensor:
    if not hasattr(network, "forward_intermediates"):
        return network(images)
    final, maps = network.forward_intermediates(images, indices=_texture_depths(network), norm=True)
    statistics = [moment for own in maps for moment in _moments(own.float().flatten(2))]
    return torch.cat([network.forward_head(final).float(), *statistics], dim=1)


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and standard deviation. torch's own `std` is several times slower."""
    mean = maps.mean(2, keepdim=True)
    return mean[..., 0], (maps - mean).square_().mean(2).sqrt_()


def load_backbone(source: str, revision: str, device: torch.device) -> Loaded:
    """Load a timm model by its name or folder, from safetensors only."""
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
