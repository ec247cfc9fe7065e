"""One view's backbone, as weights that timm loads."""

import json
from pathlib import Path

from safetensors.torch import save

from manyview.core.errors import InputError, unknown
from manyview.runs.model import Model


def write_weights(model: Model, path: Path, view: str | None) -> str:
    names = model.inputs.names
    if (view := view or names[0]) not in names:
        raise unknown("view", view, names)
    encoder = model.encoders[names.index(view)]
    if not hasattr(encoder, "timm_model"):
        raise InputError(
            f"The run's encoder is {model.recipe.encoder_kind}, which timm does not have. Export it as .onnx, "
            "or fit with --set encoder.kind=timm."
        )
    weights, arguments, inputs, later = encoder.timm_model()  # type: ignore[operator]
    metadata = {
        "view": view,
        "generator": "manyview",
        "create_model": json.dumps(arguments),
        **{key: json.dumps(value) for key, value in inputs.items()},
    }
    path.write_bytes(save({name: weight.cpu().contiguous().clone() for name, weight in weights.items()}, metadata))
    call = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    usage = (
        f"The view {view}. Load it with timm.create_model({call}, checkpoint_path=FILE). "
        f"Scale the view to between 0 and 1, then normalise it by mean {inputs['mean']} and std {inputs['std']}."
    )
    if encoder.side:
        usage += f" It takes only {encoder.side}x{encoder.side} pixels, so resize images to that (bilinear)."
    if encoder.multiple != 1:
        usage += f" Pad the result with zeros, below and to the right, to a multiple of {encoder.multiple} pixels."
    if later:
        usage += (
            f" The embedding comes from the last map of forward_intermediates. Later layers ({', '.join(later)}) "
            f"{'keep their pretrained weights' if encoder.pretrained else 'are untrained'}."
        )
    return usage
