"""manyview fit"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options
from manyview.cli._columns import Columns, with_columns
from manyview.cli._processes import together
from manyview.core.errors import InputError, note
from manyview.core.files import real_path


@with_columns
def fit(
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to make.")],
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="By default, the one that suits the data. coconet trains from scratch."),
    ] = None,
    views: Annotated[str | None, Option(metavar="A,B", help="The views to use.")] = None,
    view_columns: options.ViewColumns = None,
    types: options.Types = None,
    weights: Annotated[
        list[str] | None,
        Option("--weight", metavar="VIEW=W", help="A view's weight: 1 is average, and 0 leaves it out. Repeatable."),
    ] = None,
    align: Annotated[
        bool, Option("--align", help="Also train heads with which a sample's views find each other better.")
    ] = False,
    batch: Annotated[
        str | None, Option(metavar="COLUMN", help="Remove the effects of the batches, such as donors, in this column.")
    ] = None,
    metadata: options.Metadata = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    recipe: options.Recipe = None,
    changes: options.Changes = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    tensorboard: Annotated[Path | None, Option(metavar="DIR", help="Also log to TensorBoard there.")] = None,
    *,
    columns: Columns,
) -> None:
    """Learn an embedding, without labels, and save it as a run folder."""
    started = time.perf_counter()
    settings = options.parse_changes(changes) | columns.settings() | options.parse_views(view_columns, types)
    settings |= options.given({"training.epochs": epochs, "data.views": options.names(views), "data.batch": batch})
    settings |= options.parse_weights(weights)
    settings |= {"data.align": True} if align else {}

    from manyview.nn.training.tensorboard import TensorBoard
    from manyview.runs.fitting import NOT_CONVERGED
    from manyview.runs.from_data import fit_data

    if metadata and not (batch or recipe or changes):
        raise InputError("`fit` reads only the batches from --metadata. Name their column with --batch.")
    if tensorboard and real_path(tensorboard).is_relative_to(real_path(out)):
        raise InputError(f"{tensorboard}: lies within the run's folder, which must stay empty. Log beside it.")
    callback = TensorBoard(tensorboard) if tensorboard else None
    with together(device):
        model, count, was_finished = fit_data(
            data, method=method, recipe=recipe, settings=settings, seed=seed, minutes=minutes, started=started,
            device=device, out=out, resume=resume, overwrite=overwrite, verbose=True, callback=callback,
            metadata=metadata,
        )  # fmt: skip
        if model.history.converged is False:
            note(NOT_CONVERGED)
        print(
            f"{options.outcome(out, was_finished)}: {count:,} samples, views {', '.join(model.inputs.names)}, "
            f"{model.history.steps:,} steps, {model.width:,} components, {time.perf_counter() - started:.1f} s."
        )
