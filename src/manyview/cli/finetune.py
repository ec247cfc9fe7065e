"""manyview finetune"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns
from manyview.cli._processes import together


@with_columns
def finetune(
    run: options.Run,
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN2", help="The run folder to make.")],
    task: Annotated[
        str, Option(metavar="classify|detect", help="Classes of samples, or boxes in pictures.")
    ] = "classify",
    labels: options.Labels = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    changes: options.Changes = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    *,
    columns: Columns,
) -> None:
    """Train a run further on the samples that have labels, to classify or to detect."""
    started = time.perf_counter()
    settings = options.parse_changes(changes) | options.given({"training.epochs": epochs})
    settings |= columns.settings(labels)

    from manyview.runs import budget, claims, storing
    from manyview.runs.labels import attach_labels
    from manyview.transfer import finetuning

    finetuning.check_apart(run, out)
    deadline = budget.deadline_for(minutes, settings, started)
    with together(device):
        start = storing.load(run, device)
        recipe = finetuning.recipe_for(start, task, settings)
        with claims.claimed(out, recipe, overwrite, resume, seed=seed, minutes=minutes, start=start.digest()) as claim:
            samples = finetuning.read_for(start, recipe, data)
            attach_labels(samples, None, labels, columns.labels)
            model = finetuning.finetune(start, samples, recipe, seed, device, deadline, True, claim)
        outcome = options.outcome(out, bool(claim and claim.is_finished))
        print(
            f"{outcome}: {len(samples.taught()):,} labelled samples, {len(samples.class_names())} "
            f"classes, {model.history.steps:,} steps, {time.perf_counter() - started:.1f} s."
        )
