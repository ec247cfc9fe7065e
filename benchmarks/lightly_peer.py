"""SimCLR from lightly's transform, head and loss, on an encoder small enough to learn on a CPU in minutes."""

import time
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from lightly.loss import NTXentLoss
from lightly.models import ResNetGenerator
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from lightly.transforms.utils import IMAGENET_NORMALIZE
from PIL import Image
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d
from torch.utils.data import DataLoader, RandomSampler
from torchvision.transforms.functional import normalize

from manyview.core.hardware import autocast


@dataclass(frozen=True)
class SimCLR:
    """The defaults did best on held-out training images; `images_cifar.py --tune-peer` scores their variants."""

    channels: tuple[int, ...] = (64, 128, 256, 512)
    crop: int = 16
    batch_size: int = 128
    rate: float = 1e-3
    temperature: float = 0.2
    min_scale: float = 0.25
    jitter: float = 0.5
    workers: int = 0
    threads: int = 2
    resnet: bool = False  # lightly's ResNet-18 for CIFAR-10, in place of `channels`
    device: str = "cpu"

    def backbone(self) -> nn.Module:
        if self.resnet:
            return nn.Sequential(*list(ResNetGenerator("resnet-18").children())[:-1])
        layers: list[nn.Module] = []
        for number, (before, after) in enumerate(pairwise((3, *self.channels))):
            pool = [nn.MaxPool2d(2)] if number < 3 else []
            layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), *pool, nn.BatchNorm2d(after), nn.ReLU(True)]
        return nn.Sequential(*layers)

    def train(self, pixels: np.ndarray, seconds: float, dtype: torch.dtype, seed: int = 0) -> tuple[nn.Module, int]:
        """The backbone after `seconds` of training on decoded images, and how many images it saw."""
        torch.manual_seed(seed)
        images = [Image.fromarray(image) for image in pixels.transpose(0, 2, 3, 1)]
        transform = SimCLRTransform(self.crop, cj_strength=self.jitter, min_scale=self.min_scale, gaussian_blur=0)
        device = torch.device(self.device)
        backbone = self.backbone().to(device, memory_format=torch.channels_last)
        head = SimCLRProjectionHead(self.channels[-1], 512, 128).to(device)
        criterion = NTXentLoss(self.temperature)
        optimizer = torch.optim.AdamW([*backbone.parameters(), *head.parameters()], weight_decay=0.02, fused=True)

        def collate(batch: list[Image.Image]) -> torch.Tensor:
            return torch.stack([view for side in zip(*map(transform, batch), strict=True) for view in side])

        endless = RandomSampler(images, num_samples=1000 * len(images))
        loader = DataLoader(
            images,
            self.batch_size,
            sampler=endless,
            collate_fn=collate,
            num_workers=self.workers,
            pin_memory=device.type == "cuda",
        )
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        started, seen = time.perf_counter(), 0
        for both in loader:
            if (done := (time.perf_counter() - started) / seconds) >= 1:
                break
            optimizer.param_groups[0]["lr"] = self.rate * min((done + 0.002) / 0.05, (1 - done) / 0.95)
            with autocast(device, dtype):
                both = both.to(device, non_blocking=True)
                outputs = head(backbone(both.contiguous(memory_format=torch.channels_last)).mean((2, 3)))
            criterion(*outputs.float().chunk(2)).backward()
            optimizer.step()
            optimizer.zero_grad()
            seen += self.batch_size
        torch.set_num_threads(threads)
        return backbone.eval(), seen


@torch.no_grad()
def embed(backbone: nn.Module, pixels: np.ndarray) -> np.ndarray:
    """The last map pooled to 2x2, as manyview's is: it probes far better than the usual mean."""
    parts = []
    for part in torch.from_numpy(pixels).split(256):
        images = normalize(part.to(next(backbone.parameters()).device) / 255, **IMAGENET_NORMALIZE).contiguous(
            memory_format=torch.channels_last
        )
        parts.append(adaptive_avg_pool2d(backbone(images), 2).flatten(1).cpu())
    return torch.cat(parts).numpy()
