"""A model that has learned classes or boxes."""

import time
from pathlib import Path
from typing import Any

import pandas as pd

from manyview.core.errors import InputError
from manyview.core.samples import note_skipped
from manyview.estimators.coconet import CoCoNet
from manyview.estimators.trained import TrainedEstimator
from manyview.runs import budget, claims, storing
from manyview.runs.labels import with_labels
from manyview.transfer import finetuning, predicting


class Finetuned(CoCoNet):
    """What `finetune` returns. It still embeds, and `save` and `load` work as for any model.

    Attributes:
        classes_: The names of the classes.
    """

    @property
    def classes_(self) -> list[str]:
        return finetuning.classes_of(self.model_)

    def fit(self, X: Any, y: Any = None, **folder: Any) -> Any:
        raise InputError("A fine-tuned model is made by `finetune`. To train it further, pass it to that.")

    def predict(self, X: Any) -> pd.DataFrame:
        """`id`, `label` and `score`; for detection a row for each box, with `xmin`, `ymin`, `xmax` and `ymax`."""
        return predicting.predict(self.model_, note_skipped(self._samples(X)))

    def evaluate(self, X: Any, y: Any = None, *, group: Any = None) -> dict[str, float]:  # type: ignore[override]
        """Return top-1 and macro F1 of the predictions, and mAP of boxes. The arguments are as in `CoCoNet.evaluate`.

        Samples that the model was fine-tuned on are left out, with their repeats and their groups. If that leaves none,
        a warning says so and the result is empty.
        """
        from manyview.analysis.protocol import Protocol

        return predicting.score(Protocol(self._labelled(X, y, group), task="classify", model=self.model_))


def finetune(
    model: TrainedEstimator | str | Path,
    X: Any,
    y: Any = None,
    *,
    task: str = "classify",
    settings: dict[str, Any] | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    random_state: int = 0,
    device: str = "auto",
    verbose: bool = True,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Finetuned:
    """Train a copy of a fitted model, or of a run folder, on the samples of `X` that have labels.

    Args:
        y: A label for each sample, with None or NaN where it has none. By default those that come with the data.
        task: "classify", or "detect" for a folder with Pascal VOC or COCO boxes.
        settings, epochs, minutes, random_state, device, verbose: As in `CoCoNet`.
        out, resume, overwrite: As in `CoCoNet.fit`.
    """
    started = time.perf_counter()
    if out and isinstance(model, str | Path):
        finetuning.check_apart(Path(model), Path(out))
    start = (
        model
        if isinstance(model, TrainedEstimator)
        else CoCoNet._from_model(storing.load(Path(model).expanduser(), device), device)
    )
    settings = (settings or {}) | ({} if epochs is None else {"training.epochs": epochs})
    deadline = budget.deadline_for(minutes, settings, started)
    recipe = finetuning.recipe_for(start.fitted_model(), task, settings)
    samples = (
        start._labelled(X, y) if start.column_groups_ else with_labels(finetuning.read_for(start.model_, recipe, X), y)
    )
    options = {"seed": random_state, "minutes": minutes, "start": start.model_.digest()}
    with claims.claimed(out, recipe, overwrite, resume, **options) as claim:
        tuned = finetuning.finetune(start.model_, samples, recipe, random_state, device, deadline, verbose, claim)
    return Finetuned._from_model(tuned, device)
