"""Opening a run folder as an estimator."""

from pathlib import Path

from manyview.estimators.coconet import CoCoNet
from manyview.estimators.mfetch import MFETCH
from manyview.estimators.trained import TrainedEstimator
from manyview.runs import folder


def load(path: str | Path, device: str = "auto", layer: str | None = None) -> TrainedEstimator:
    """The fitted estimator in a run folder: `MFETCH` for tables unless CoCoNet made it, else `CoCoNet`.

    For images, `layer` takes the embedding from another layer: "high", "low", "conv1", "conv2", ...
    """
    model = folder.load(Path(path).expanduser(), device, layer)
    is_mfetch = model.recipe.kind == "tables" and model.recipe.method != CoCoNet.method
    return (MFETCH if is_mfetch else CoCoNet)._from_model(model, device)
