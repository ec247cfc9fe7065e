"""Verbs under torchrun."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO

from manyview.core.errors import InputError, InputWarning

SHARED_VERBS = ("fit", "finetune", "embed")


def check_alone(verb: str | None) -> None:
    if verb not in SHARED_VERBS and "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError(
            f"`{verb}` runs in one process. Start it without torchrun, which serves {', '.join(SHARED_VERBS)}."
        )


@contextmanager
def together(device: str) -> Iterator[None]:
    """With the other processes, if there are any. Only the leader speaks."""
    from manyview.core.processes import joined, team

    with joined(device), ExitStack() as stack:
        if not team.leads:
            stack.enter_context(redirect_stdout(StringIO()))
            stack.enter_context(warnings.catch_warnings(action="ignore", category=InputWarning))
        yield
