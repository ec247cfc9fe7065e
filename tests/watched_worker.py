"""The command line as a torchrun worker that saves checkpoints often, and says whether it ended its process group."""

import atexit
import os
import sys
import weakref

from torch import distributed as dist

from manyview import cli
from manyview.runs import checkpoints

# While a group lives so do gloo's threads, and on a busy machine one of them aborts the process as it exits.
ENDED = "The process group ended before Python."


def watched(start):
    def start_and_watch(*arguments, **options):
        start(*arguments, **options)
        group = weakref.ref(dist.group.WORLD)
        atexit.register(lambda: group() is None and sys.stderr.write(f"{ENDED}\n"))

    return start_and_watch


if __name__ == "__main__":
    if os.environ["RANK"] == "0":  # as on a node of its own, which does not count a restart for another's failure
        os.environ["TORCHELASTIC_RESTART_COUNT"] = "0"
    checkpoints.LEAST_SECONDS, checkpoints.COST_SHARE = 0, 0.3
    dist.init_process_group = watched(dist.init_process_group)
    cli.program()
