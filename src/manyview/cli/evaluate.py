"""manyview evaluate"""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options
from manyview.core.errors import note


def evaluate(
    run: options.Run,
    data: options.Data,
    test: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="Samples to score on; repeat it for each view. Default: held-out parts of DATA."),
    ] = None,
    labels: options.Labels = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON, as fractions.")] = False,
    task: options.Task = None,
    split: options.Split = None,
    seed: options.Seed = 0,
    layer: options.Layer = None,
    device: options.Device = "auto",
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    drop: options.Drop = None,
    samples_in: options.SamplesIn = None,
    smiles_column: options.SmilesColumn = None,
) -> None:
    """Score a run's embedding: by linear probes and clustering with labels, and by retrieval without.

    A fine-tuned run is scored by its own predictions.
    """
    from manyview.runs import folder, scoring
    from manyview.runs.model import note_skipped
    from manyview.transfer import finetuning, predicting

    model = folder.load(run, device, layer)
    settings = options.column_settings(id_column, None if labels else label_column, drop, samples_in, smiles_column)
    samples = note_skipped(model.read(data, settings))
    held_out = note_skipped(model.read(test, settings)) if test else None
    scoring.attach_labels(samples, held_out, labels, label_column or [])
    for column in filter(model.views.has_feature, label_column or []):
        note(f"The run was fitted with {column!r} as a feature, so the scores are too high. Refit with --drop.")
    if finetuning.task_of_run(model):
        scores = predicting.score(model, held_out or samples)
        print(f"Scored {len(predicting.scored_rows(held_out or samples)):,} samples.", file=sys.stderr)
    else:
        protocol = scoring.Protocol(samples, held_out, seed, task, split)
        scores = protocol.score(model)
        if samples.labels is not None:
            print(protocol.describe(), file=sys.stderr)
    lines = (f"{name.replace('_', ' '):<24}{scoring.shown(name, score):>7}" for name, score in scores.items())
    print(json.dumps(scores) if as_json else "\n".join(lines))
