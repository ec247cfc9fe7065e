"""Opening a run folder as an estimator."""

from pathlib import Path

from manyview.data import kind_named
from manyview.estimators.coconet import CoCoNet
from manyview.estimators.finetuned import Finetuned
from manyview.estimators.mfetch import MFETCH
from manyview.estimators.trained import TrainedEstimator
from manyview.runs import storing
from manyview.runs.model import Model
from manyview.transfer.finetuning import task_of_run


def load(path: str | Path, device: str = "auto", layer: str | None = None) -> TrainedEstimator:
    """The fitted estimator in a run folder: `MFETCH` for tables unless CoCoNet made it, `CoCoNet`, or `Finetuned`.

    For images, `layer` takes the embedding from another layer: "high", "low", "conv1", "conv2", ...
    """
    return estimator_of(storing.load(Path(path).expanduser(), device, layer), device)


def estimator_of(model: Model, device: str) -> TrainedEstimator:
    """Return a fitted estimator of the class that suits the model."""
    if task_of_run(model):
        return Finetuned._from_model(model, device)
    is_mfetch = MFETCH.method == kind_named(model.recipe.kind).default_method and model.recipe.method != CoCoNet.method
    return (MFETCH if is_mfetch else CoCoNet)._from_model(model, device)
