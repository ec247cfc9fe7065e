"""A fine-tuned run's predictions, and their scores."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score

from manyview.core.contracts import Job
from manyview.core.errors import InputError, examples, note
from manyview.core.hardware import seeded
from manyview.core.samples import Samples
from manyview.evaluation.boxes import CORNERS, mean_average_precision
from manyview.runs.building import layout_of
from manyview.runs.labels import no_labels
from manyview.runs.model import LEARNED, Model
from manyview.transfer.finetuning import TERMS, task_of_run


def require_task(model: Model) -> str:
    if (task := task_of_run(model)) is None:
        raise InputError("This run was fitted without labels, so it has no classes to predict. Run `finetune` on it.")
    return task


@torch.no_grad()
def predict(model: Model, samples: Samples, rows: np.ndarray | None = None) -> pd.DataFrame:
    """`id`, `label` and `score`: a row for each sample, or for each box with its corners in the picture's pixels."""
    task, device = require_task(model), model.encoders[0].device
    source: Any = model.views.source(samples, model.recipe.data, Job(model.seed, device))
    with seeded(0):
        layout = layout_of(model.encoders, model.views, source.plain(torch.arange(1)), source)
        term: Any = model.recipe.build_terms(layout)[TERMS[task]].to(device).eval()
    term.load_state_dict(model.term_state(TERMS[task]))
    names, records = term.settings.classes, []
    for index in source.chunks(torch.arange(len(source)) if rows is None else torch.from_numpy(rows)):
        batch = source.plain(index)
        features = [encoder(view) for encoder, view in zip(model.encoders, batch.inputs, strict=True)]
        if task == "classify":
            scores, classes = term.logits(features).softmax(1).view(len(index), -1, len(names)).mean(1).max(1)
            found = zip(index.tolist(), classes.tolist(), scores.tolist(), strict=True)
            records += [(samples.ids[row], names[class_], score) for row, class_, score in found]
            continue
        for row, (corners, classes, scores) in zip(index.tolist(), term.detect(batch, features), strict=True):
            boxes = zip(
                source.in_own_pixels(row, corners.cpu().numpy()), classes.tolist(), scores.tolist(), strict=True
            )
            records += [
                (samples.ids[row], names[n], score, *box) for box, n, score in boxes if (box[2:] > box[:2]).all()
            ]
    return pd.DataFrame(records, columns=["id", "label", "score", *(CORNERS if task == "detect" else [])])


def scored_rows(samples: Samples) -> np.ndarray:
    """The labelled samples; of those, the test part if the data has one."""
    rows = np.flatnonzero(samples.labelled() & (np.asarray(samples.held_out) if samples.has_own_split() else True))
    if not len(rows):
        raise no_labels("The samples", samples)
    return rows


def score(model: Model, samples: Samples) -> dict[str, float]:
    """Top-1 and macro F1, and for boxes mAP. A picture's class is that of its largest box, and its best found."""
    rows = scored_rows(samples)
    if (seen := np.isin(samples.marks(rows), model.training_state[LEARNED]).sum()) > len(rows) / 50:
        note(f"The run was fine-tuned on {seen:,} of these {len(rows):,} samples, so the scores are too high.")
    found, ids = predict(model, samples, rows), [samples.ids[row] for row in rows]
    assert samples.labels is not None
    truth = pd.Series(samples.labels[rows])
    guesses = found.label if not samples.boxes else found.groupby("id").label.first().reindex(ids).fillna("")
    guesses, truth = guesses.to_numpy(object)[truth.notna()], truth.dropna().to_numpy(object)
    known = model.recipe.terms[TERMS[model.recipe.method]].classes
    if new := sorted(set(truth) - set(known)):
        if len(new) == len(set(truth)):
            raise InputError(
                f"The labels ({examples(new, 3)}) are none of the run's ({examples(known, 3)}). Name them alike."
            )
        note(f"The run never saw the classes {examples(new)}, so those samples count as wrong.")
    scores = {"top1": float(np.mean(guesses == truth)), "macro_f1": float(f1_score(truth, guesses, average="macro"))}
    return scores | (
        mean_average_precision(found, {samples.ids[row]: samples.boxes[row] for row in rows}) if samples.boxes else {}
    )
