"""A run's encoders for use without manyview."""

from pathlib import Path

from manyview.core.errors import InputError
from manyview.core.files import staged
from manyview.runs import outputs
from manyview.runs.model import Model

ENDINGS = (".onnx", ".safetensors")


def export(model: Model, path: Path, view: str | None = None) -> str:
    """Write ONNX, or one view's timm weights. Returns how to use the file."""
    outputs.check_output(path, ENDINGS)
    with staged(path) as draft:
        if path.suffix.lower() == ".safetensors":
            from manyview.export.weights import write_weights

            return write_weights(model, draft, view)
        if view:
            raise InputError("An ONNX file holds all the views. Name a view only for timm weights.")
        from manyview.export.onnx import write_onnx

        return write_onnx(model, draft)
