"""From a time allowed to a number of steps."""

import math
import time
from collections.abc import Iterable
from numbers import Real

from manyview.core.errors import InputError, note
from manyview.core.processes import agreed
from manyview.data import kind_named
from manyview.nn.training.loop import seconds_per_step
from manyview.runs.building import Setup
from manyview.runs.recipe import Recipe

TIMING_SHARE = 0.02  # of a time budget, spent on timing the first steps
SAFETY_SHARE = 0.05  # of a time budget, kept for saving and for steps that run slower
FINISHING_STEPS = 12  # the passes over the overview after training cost about this many


def deadline_for(minutes: float | None, settings: Iterable[str], started: float) -> float | None:
    """When a fit must end, if it is given minutes. `settings` are the keys that the user has set."""
    lengths = [key for key in settings if key.rpartition(".")[2] in ("epochs", "steps")]
    lengths += [] if minutes is None else ["minutes"]
    if len(lengths) > 1:
        raise InputError(f"Both {lengths[0]} and {lengths[1]} set how long training lasts. Give one of them.")
    if minutes is None:
        return None
    if not (isinstance(minutes, Real) and 0 < minutes < math.inf):
        raise InputError(f"The minutes must be a number above 0; got {minutes!r}.")
    return started + 60 * minutes


def steps_within(setup: Setup, recipe: Recipe, deadline: float) -> int:
    """The most steps that end in time, given that more steps may call for a larger model."""
    count, paces = len(setup.samples.ids), dict[int, float]()
    starts = [stage.steps for stage in recipe.growth_for(count)]
    ends = [*starts[1:], math.inf]

    def affordable(stage: int) -> int:
        if stage not in paces:
            steps = starts[stage] or min(1000, ends[stage] - 1)
            trial = setup.trainer(recipe.changed({"training.steps": steps}).grown(count))
            paces[stage] = seconds_per_step(trial, TIMING_SHARE * (deadline - time.perf_counter()))
        # Building again and finishing also repeat some of what preparing has cost.
        left = deadline - time.perf_counter() - setup.seconds - kind_named(recipe.kind).readout.seconds_to_fit(count)
        return agreed(int((1 - SAFETY_SHARE) * left / paces[stage]) - FINISHING_STEPS)

    # Bisect for the last stage that can be reached. A larger model is no faster, which rules out some unseen.
    reached, beyond = 0, len(starts)
    while (beyond := min(beyond, sum(start <= affordable(reached) for start in starts))) > reached + 1:
        middle = (reached + beyond) // 2
        reached, beyond = (middle, beyond) if affordable(middle) >= starts[middle] else (reached, middle)
    steps = int(min(max(affordable(reached), starts[reached]), ends[reached] - 1))
    if steps < 1:
        note("Reading and preparing the data used up the time allowed, so training takes a single step.")
    return max(1, steps)
