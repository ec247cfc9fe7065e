"""A fine-tuned run's predictions, and their scores."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from manyview.core.contracts import Job
from manyview.core.errors import InputError, InputWarning, examples
from manyview.core.hardware import exact_convolutions
from manyview.core.randomness import seeded
from manyview.core.samples import Samples
from manyview.core.threads import ignoring
from manyview.runs.building import layout_of
from manyview.runs.labels import no_labels, spelled_like
from manyview.runs.model import Model
from manyview.transfer.finetuning import TASKS, classes_of, task_of_run

if TYPE_CHECKING:
    from manyview.analysis.protocol import Protocol


def require_task(model: Model) -> str:
    if (task := task_of_run(model)) is None:
        raise InputError("This run was fitted without labels, so it has no classes to predict. Run `finetune` on it.")
    return task


@torch.no_grad()
def predict(model: Model, samples: Samples, rows: np.ndarray | None = None) -> pd.DataFrame:
    """`id`, `label` and `score`: a row for each sample, or for each box with its corners in the picture's pixels."""
    task, device = TASKS[require_task(model)], model.encoders[0].device
    source = model.inputs.source(samples, model.recipe.data, Job(model.seed, device))
    with seeded(0):
        layout = layout_of(model.encoders, model.inputs, source.plain(torch.arange(1)), source)
        term = model.recipe.build_terms(layout)[task.TERM].to(device).eval()
    term.load_state_dict(model.term_state(task.TERM))
    ids, names, records = list(samples.ids), classes_of(model), []
    with exact_convolutions(device):
        for index in source.chunks(torch.arange(len(source)) if rows is None else torch.from_numpy(rows)):
            batch = source.plain(index)
            features = [encoder(view) for encoder, view in zip(model.encoders, batch.inputs, strict=True)]
            records += [
                (ids[row], names[n], *rest) for row, n, *rest in task.found(term, source, index, batch, features)
            ]
    return pd.DataFrame(records, columns=["id", "label", "score", *task.COLUMNS])


def score(protocol: "Protocol") -> dict[str, float]:
    """Return top-1 and macro F1, and for boxes mAP, of the protocol's run. Empty if it has learned all the labels."""
    from manyview.evaluation.scores import accuracy_and_f1  # which `predict` need not import scikit-learn for

    model, samples = protocol.model, protocol.parts[-1]
    assert model
    if not samples.labelled().any():
        raise no_labels("The samples", samples)
    if not len(rows := np.flatnonzero(protocol.scorable[-len(samples.ids) :])):
        return {}
    with ignoring(InputWarning):  # the protocol has given the notes on these samples
        predicted = predict(model, samples, rows)
    guessed, further = TASKS[require_task(model)].judged(predicted, samples, rows)
    assert samples.labels is not None
    truth = pd.Series(spelled_like(samples.labels[rows], classes_of(model)))
    guesses, truth = guessed.to_numpy(object)[truth.notna()], truth.dropna().to_numpy(object)
    known = classes_of(model)
    if new := sorted(set(truth) - set(known)):
        if len(new) == len(set(truth)):
            raise InputError(
                f"The labels ({examples(new, 3)}) are none of the run's ({examples(known, 3)}). Name them alike."
            )
        protocol.found(f"The run never saw the classes {examples(new)}, so those samples count as wrong.")
    return dict(zip(("top1", "macro_f1"), accuracy_and_f1(truth, guesses), strict=True)) | further
