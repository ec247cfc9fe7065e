"""Learn one embedding from several views of the same samples, without labels."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Lets torch use huge pages. Without them, page faults take a third of a large step on a CPU.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# Batches of graphs differ in size, and oneDNN would keep a kernel for each size: a gigabyte at its usual 1,024.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
os.environ.setdefault("LRU_CACHE_CAPACITY", "256")

# NumPy's idle threads otherwise spin for 25 ms after each product, on the cores that torch needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "fit": "estimators.fitting",
    "MFETCH": "estimators.mfetch",
    "CoCoNet": "estimators.coconet",
    **dict.fromkeys(("PCA", "CCA", "MCCA", "LPCCA", "ALPCCA", "GDMCCA", "KMSA"), "estimators.baselines"),
    **dict.fromkeys(("finetune", "Finetuned"), "estimators.finetuned"),
    "compare": "studies.comparing",
    "reproduce": "studies.reproducing",
    "read_embedding": "runs.outputs",
    "register_term": "runs.recipe",
    **dict.fromkeys(("Term", "TermSettings"), "core.contracts"),
    "TensorBoard": "nn.training.tensorboard",
    "main": "cli",
    "load": "estimators.loading",
    "InputError": "core.errors",
    "InputWarning": "core.errors",
}
__all__ = [*_HOMES, "losses", "plots"]


def __getattr__(name: str) -> Any:
    if name in ("losses", "plots"):
        return import_module(f"manyview.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'manyview' has no attribute {name!r}")
    return getattr(import_module(f"manyview.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
