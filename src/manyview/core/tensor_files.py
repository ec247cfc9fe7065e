"""Tensors as safetensors files, with a checksum, since that format notices no damage to the numbers."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from manyview.core.files import tensor_metadata


def checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(tensors):
        # Torch calls a tensor of one number or none contiguous whatever its stride, and then cannot view its bytes.
        flat = tensors[name].cpu().contiguous().as_strided([tensors[name].numel()], [1])
        total = zlib.crc32(flat.view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def write_tensors(tensors: Mapping[str, Tensor], path: Path, **metadata: str) -> None:
    # Copies, because safetensors refuses tensors that share memory, as a shared encoder's do.
    copies = {key: one.to("cpu", memory_format=torch.contiguous_format, copy=True) for key, one in tensors.items()}
    path.write_bytes(save(copies, {"checksum": checksum(copies), **metadata}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Into memory. Tensors that were mapped from the file would change if it did."""
    tensors = load(path.read_bytes())
    if checksum(tensors) != tensor_metadata(path)["checksum"]:
        raise ValueError("its numbers have changed since it was saved")
    return tensors
