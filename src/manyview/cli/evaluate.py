"""manyview evaluate"""

import json
import sys

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns
from manyview.core.errors import InputError


@with_columns
def evaluate(
    run: options.Run,
    data: options.Data,
    test: options.Test = None,
    labels: options.Labels = None,
    group: options.Group = None,
    metadata: options.Metadata = None,
    as_json: options.Json = False,
    task: options.Task = None,
    split: options.Split = None,
    seed: options.Seed = 0,
    layer: options.Layer = None,
    device: options.Device = "auto",
    *,
    columns: Columns,
) -> None:
    """Score a run's embedding: by linear probes and clustering with labels, and by retrieval without.

    A fine-tuned run is scored by its own predictions.
    """
    from manyview.analysis import scoring
    from manyview.analysis.protocol import Protocol
    from manyview.runs import storing
    from manyview.runs.labels import read_labelled
    from manyview.transfer import finetuning, predicting

    model = storing.load(run, device, layer)
    settings = columns.settings(labels)
    samples, held_out = read_labelled(model, data, test, settings, labels, columns.labels, group, metadata)
    if finetuning.task_of_run(model):
        if task or split or layer:
            raise InputError(
                f"{run}: is fine-tuned, and is scored by its predictions. Leave out --task, --split and --layer."
            )
        protocol = Protocol(samples, held_out, seed, "classify", model=model)
        scores = predicting.score(protocol)
        print(f"Scored {protocol.scorable.sum():,} samples.", file=sys.stderr)
    else:
        protocol = Protocol(samples, held_out, seed, task, split, model)
        scores = scoring.evaluate(protocol)
        if samples.labels is not None:
            print(protocol.describe(), file=sys.stderr)
    lines = [f"{name.replace('_', ' '):<24}{scoring.shown(name, score):>7}" for name, score in scores.items()]
    print(json.dumps({**scores, "findings": protocol.findings}) if as_json else "\n".join(lines) or "No score.")
