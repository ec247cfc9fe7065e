"""From a time allowed to the size at which a pretrained model sees a folder's images."""

import time
from pathlib import Path
from typing import Any

from manyview.core.errors import note
from manyview.core.processes import agreed, team
from manyview.data.tables.folders import folder_view
from manyview.data.tables.planning import plan_for
from manyview.data.tables.settings import Settings
from manyview.views.images.featuriser import Pictures

SIZES = range(56, 225, 28)
TIMED_FILES = 8
DESCRIBING_SHARE = 0.75  # of the time; the rest is for the fusion, and for images that take longer than those timed


def settings_within(paths: list[Path], settings: Settings, deadline: float) -> dict[str, Any]:
    """Return the largest image size at which the files can be described by `deadline`, on `time.perf_counter`."""
    view = folder_view(paths, None, settings.split, None)
    featuriser, files = plan_for(view, settings), view.values[:, 0].tolist()
    assert isinstance(featuriser, Pictures)
    featuriser.describe(files[:1])  # which loads the model
    started, timed = time.perf_counter(), files[:: 1 + len(files) // TIMED_FILES]
    featuriser.describe(timed)
    seconds = (time.perf_counter() - started) * len(files) / len(timed) / team.size
    allowed = DESCRIBING_SHARE * (deadline - time.perf_counter())
    fitting = [size for size in SIZES if seconds * (size / settings.image_size) ** 2 <= allowed]
    if not (fitting := agreed(fitting)):
        note(f"Even at {SIZES[0]} pixels, describing the {len(files):,} files will take longer than the time allowed.")
    else:
        note(f"To end in time, images are seen at {max(fitting)} pixels.")
    return {"data.image_size": max(fitting, default=SIZES[0])}
