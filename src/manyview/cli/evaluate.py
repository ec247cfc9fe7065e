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
        Option(metavar="DATA", help="Samples to score on; repeat it for each view. Default: cross-validation."),
    ] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="A table of ids and labels.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON, as fractions.")] = False,
    seed: options.Seed = 0,
    layer: options.Layer = None,
    device: options.Device = "auto",
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    drop: options.Drop = None,
    samples_in: options.SamplesIn = None,
) -> None:
    """Score a run's embedding: by classifiers and clustering with labels, and by retrieval without."""
    from manyview.runs import folder, scoring
    from manyview.runs.model import note_skipped

    model = folder.load(run, device, layer)
    settings = options.table_settings(id_column, None if labels else label_column, drop, samples_in)
    samples = note_skipped(model.read(data, settings))
    held_out = note_skipped(model.read(test, settings)) if test else None
    scoring.attach_labels(samples, held_out, labels, label_column)
    if label_column and model.views.has_feature(label_column):
        note(f"The run was fitted with {label_column!r} as a feature, so the scores are too high. Refit with --drop.")
    scores = scoring.evaluate(model, samples, held_out, seed)
    if samples.labels is not None:
        print(scoring.describe_labels(samples.labels), file=sys.stderr)
    lines = (f"{name.replace('_', ' '):<24}{score:>7.1%}" for name, score in scores.items())
    print(json.dumps(scores) if as_json else "\n".join(lines))
