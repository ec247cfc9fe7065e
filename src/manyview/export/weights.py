"""One view's backbone, as weights that timm loads."""

import json
from pathlib import Path

from safetensors.torch import save

from manyview.core.errors import InputError, unknown
from manyview.runs.model import Model


def write_weights(model: Model, path: Path, view: str | None) -> str:
    names = model.views.names
    if (view := view or names[0]) not in names:
        raise unknown("view", view, names)
    encoder = model.encoders[names.index(view)]
    if not hasattr(encoder, "timm_model"):
        raise InputError(
            f"The run's encoder is {model.recipe.encoder_kind}, which timm does not have. Export it as .onnx, "
            "or fit with --set encoder.kind=timm."
        )
    weights, arguments, inputs, untrained = encoder.timm_model()  # type: ignore[operator]
    metadata = {
        "view": view,
        "create_model": json.dumps(arguments),
        **{key: json.dumps(value) for key, value in inputs.items()},
    }
    path.write_bytes(save({name: weight.cpu().contiguous() for name, weight in weights.items()}, metadata))
    call = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return (
        f"The view {view}. Load it with timm.create_model({call}, checkpoint_path=FILE). "
        f"Scale the view to between 0 and 1, then normalise it by mean {inputs['mean']} and std {inputs['std']}."
        + (
            f" Take its maps from forward_intermediates: {', '.join(untrained)} come after them, untrained."
            * bool(untrained)
        )
    )
