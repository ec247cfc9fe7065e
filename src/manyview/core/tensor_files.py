"""Tensors as safetensors files, with a checksum, since that format notices no damage to the numbers."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor


def checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].cpu().contiguous().view(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def write_tensors(tensors: Mapping[str, Tensor], path: Path, **metadata: str) -> None:
    # Copies, because safetensors refuses tensors that share memory, as a shared encoder's do.
    copies = {key: one.to("cpu", memory_format=torch.contiguous_format, copy=True) for key, one in tensors.items()}
    path.write_bytes(save(copies, {"checksum": checksum(copies), **metadata}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - it is no mapping
        if checksum(tensors) != file.metadata()["checksum"]:
            raise ValueError("its numbers have changed since it was saved")
    return tensors
