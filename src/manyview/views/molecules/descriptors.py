"""RDKit's descriptors, without those that cost much and add little."""

import re
from collections.abc import Sequence

import numpy as np
from rdkit import Chem
from rdkit.Chem import Descriptors

from manyview.core.errors import InputError

FUNCTIONS = dict(Descriptors.descList)
# Half of the time on drug-like molecules, and nearly all of it on large ones.
SLOW = re.compile(r"qed|BCUT2D_.*|BertzCT|BalabanJ|(Avg)?Ipc|SPS|Chi[34][nv]|Kappa3")
FAST = [name for name in FUNCTIONS if not SLOW.fullmatch(name)]


def check_available(names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in FUNCTIONS]:
        raise InputError(f"The run uses the descriptor {missing[0]}, which this RDKit lacks. Upgrade RDKit.")


def describe(molecules: Sequence[Chem.Mol], names: Sequence[str]) -> np.ndarray:
    """Through arcsinh, which tames their long tails. NaN where RDKit has no value."""
    values = np.full((len(molecules), len(names)), np.nan)
    for row, molecule in zip(values, molecules, strict=True):
        for column, name in enumerate(names):
            try:
                row[column] = FUNCTIONS[name](molecule) if name in FUNCTIONS else np.nan
            except (ValueError, RuntimeError, ArithmeticError):  # for elements that it has no parameters for
                continue
    return np.where(np.isfinite(values), np.arcsinh(values), np.nan).astype(np.float32)
