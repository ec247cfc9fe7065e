"""A run's encoders for use without manyview."""

from pathlib import Path

from manyview.core.errors import InputError
from manyview.core.hardware import default_cudnn_precision
from manyview.core.randomness import seeded
from manyview.runs.model import Model
from manyview.runs.replacing import Output


def export(model: Model, path: Path, view: str | None = None, overwrite: bool = False) -> str:
    """Write ONNX, or one view's timm weights. Returns how to use the file."""
    with Output(path, "export", overwrite).writing() as draft:
        if path.suffix.lower() == ".safetensors":
            from manyview.export.weights import write_weights

            with seeded(0):  # timm builds a whole model, with random weights
                return write_weights(model, draft, view)
        if view:
            raise InputError("An ONNX file holds all the views. Name a view only for timm weights.")
        from manyview.export.onnx import write_onnx

        with default_cudnn_precision():
            return write_onnx(model, draft)
