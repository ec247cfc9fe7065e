"""The processes that torchrun starts for one command. Outside `joined`, this process is alone, and leads."""

import gc
import importlib
import os
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from manyview.core.errors import InputError

PATIENCE = timedelta(hours=1)  # for another process, which may be reading or saving


@dataclass
class Team:
    is_joined: bool = False
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    is_restarted: bool = False

    @property
    def leads(self) -> bool:
        return self.rank == 0


team = Team()
_joins = count(1)  # a script may run several commands


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Work with the other processes, if torchrun started this one."""
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield
        return
    store, team.rank, team.size = next(dist.rendezvous("env://", timeout=PATIENCE))
    team.local_rank, team.local_size = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    team.is_joined = True
    # The store outlives a restart, and still holds the addresses of the processes before it.
    attempt = dist.PrefixStore(f"attempt{(number := _attempt_number(store))}", store)
    if gpus := torch.cuda.device_count() if device in ("auto", "cuda") else 0:
        torch.cuda.set_device(team.local_rank % gpus)
    # NCCL needs a GPU for every process. Plain values always go by gloo, so that they never wait for a GPU.
    attempt.set(f"nccl{team.rank}", "yes" if dist.is_nccl_available() and gpus >= team.local_size else "no")
    backend = "cpu:gloo,cuda:nccl" if all(attempt.get(f"nccl{n}") == b"yes" for n in range(team.size)) else "gloo"
    # DistributedDataParallel imports this later, when its default arguments would hold the group for ever.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group(backend, store=attempt, rank=team.rank, world_size=team.size, timeout=PATIENCE)
    try:
        restarts = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))  # which also tells where the store is new
        team.is_restarted = any(from_each(number > next(_joins) or restarts > 0))
        yield
        from_each(None)  # none leaves while another may still need it
    except RuntimeError as error:
        if "by peer" not in str(error):
            raise
        raise SystemExit(f"Process {team.rank} stops, because another has ended.") from error
    except (InputError, OSError, SystemExit, KeyboardInterrupt) as ending:
        # After any other error a message may be under way, and NCCL waits for all: ending the group could hang.
        if backend == "gloo":
            traceback.clear_frames(ending.__traceback__)  # whose trainer holds the group
            _end_group()
        raise
    else:
        _end_group()
    finally:
        vars(team).update(vars(Team()))


def _attempt_number(store: "dist.Store") -> int:
    """A number that all these processes agree on, and that none before them used.

    torchrun's own count will not do, as each node counts only the restarts for failures that it saw itself. So each
    process asks the leader under a new name, and the leader answers until all have heard: a name may be a dead one's.
    """
    if not team.leads:
        store.set(f"asking{team.rank}", name := uuid.uuid4().hex)
        store.set(f"heard{(number := int(store.get(name)))}/{team.rank}", "yes")
        return number
    number, deadline = store.add("attempts", 1), time.monotonic() + PATIENCE.total_seconds()
    while waiting := [rank for rank in range(1, team.size) if not store.check([f"heard{number}/{rank}"])]:
        if time.monotonic() > deadline:
            raise SystemExit(f"Process 0 stops, because process {waiting[0]} has not started.")
        for rank in waiting:
            store.set(store.get(f"asking{rank}").decode(), str(number))
        time.sleep(0.01)
    return number


def _end_group() -> None:
    """Gloo's threads end only once nothing holds the group. One that frees a tensor as Python exits aborts it."""
    gc.collect()  # DistributedDataParallel refers to itself
    dist.destroy_process_group()


def from_each[Item](value: Item) -> list[Item]:
    """Every process's value, in the order of their ranks."""
    values = [value] * team.size
    if team.is_joined:
        dist.all_gather_object(values, value)
    return values


def agreed[Item](value: Item) -> Item:
    """The leader's value, where clocks or hardware could make the processes part ways."""
    return from_each(value)[0]


def check_same(value: object, what: str) -> None:
    if any(other != value for other in from_each(value)):
        raise InputError(f"The processes found different {what}. Give every machine the same files.")


def by_leader[Result](job: Callable[[], Result]) -> Result:
    """Only the leader does the job. Every process gets its result, or stops for its reason."""
    return _outcomes(job if team.leads else lambda: None)[0]


def _outcomes(job: Callable[[], Any]) -> list[Any]:
    try:
        own = job()
    except (InputError, OSError) as error:
        own = error
    for outcome in (outcomes := from_each(own)):
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def dealt[Item, Result](items: Sequence[Item], work: Callable[[Sequence[Item]], Iterable[Result]]) -> Iterator[Result]:
    """A result for each item, in order and on every process, of which each works on its share of them."""
    check_same(len(items), "numbers of samples")
    own = iter(work(items[team.rank :: team.size]))
    for start in range(0, len(items), team.size):
        yield from _outcomes(lambda: next(own, None))[: len(items) - start]
    next(own, None)  # lets the work tidy up


def copy_from_leader(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if team.is_joined else ():
        dist.broadcast(packed := tensor.contiguous(), 0)
        tensor.copy_(packed)


def average(tensors: Sequence[Tensor]) -> None:
    """In place, over the processes."""
    if team.is_joined and tensors:
        dist.all_reduce(joined := torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, total in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / team.size)
