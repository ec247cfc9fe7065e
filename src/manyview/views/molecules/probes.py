"""Checks that the installed RDKit gives a run the features that it was fitted on.

Releases of RDKit redefine descriptors and change how they perceive unusual structures. A run therefore keeps a summary
of each feature on some fixed molecules. None of them comes from the user's data, which may be confidential.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manyview.core.errors import InputError, examples, note, optional

# Made up to hold every functional group that a descriptor counts, with stereochemistry, charges, radicals and metals.
SMILES = """
    Cc1ccc(S(N)(=O)=O)cc1NS(C)(=O)=O OCc1coc(Cn2cccc2)c1 NCCc1cn2c(n1)cccc2 Cn1c(=O)c2[nH]cnc2n(C)c1=O
    O=c1cc(-c2nn[nH]n2)oc2cc(O)ccc12 c1csc(-c2ncc(-c3cnco3)s2)c1 C[n+]1ccc(-c2cc[n+]([O-])cc2)cc1.[I-]
    C1=CC2=CC=CC=CC2=C1 O=C1C=CC(=O)C(c2cc[o+]cc2)=C1 CC1(C)S[C@@H]2[C@H](NC(=O)COc3ccccc3)C(=O)N2[C@H]1C(=O)[O-]
    C[C@H]1CC[C@@H](/C=C/C=C\\C#C)CC1 C[S@](=O)CC[C@H]([NH3+])C(=O)O C1C[C@H]2C[C@@H]1C1(CO1)C(=O)O2
    CN1C(=O)CN=C(c2ccccc2F)c2cc(Cl)ccc21 CCC1(CC=O)C(=O)NC(=O)NC1=O CC1=C(C(=O)OC)CC(C#N)=C(C)N1
    [N-]=[N+]=NCC(N=C=O)C(N=C=S)CSC#N O=[N+]([O-])c1ccc(N=Nc2ccc(C(=O)O)c(N)c2)cc1 N#[N+]c1ccc(C(N)=N)cc1
    CC(=NO)CC(=NN)C(=O)NO O=NN(C)C(=O)NCCNNC(=N)N COP(=O)(O)OCCP(=S)(OC)OC CS(=O)(=O)CCSSCC(S)C(N)=S
    CC(C)(C)OC(=O)N1CCC(N2CCOCC2)CC1 CN1CCN(CC(O)C(C)(C)O)CC1 FC(F)(F)CCCCCCCC(Br)C(C)=O C[N+](C)(C)CCOS(=O)(=O)[O-]
    C1CCCC/C=C/CCCC1 C12C3C4C1C1C2C3C41 CC1(C)CCCC(C)(C)N1[O] [2H]C([2H])([13CH3])[Se]c1ccc[se]1 C[Si](C)(C)OB(O)O
    O[Fe]=O.[Co+2].[Ni].[Cu+].[Zn+2].[Mn+2].[Cr+3] N#C[SH+][Co-4](N)(N)(N)(N)N N->[Pt](Cl)(Cl)<-N [Na+].[Cl-]
    CNC(=O)OC(C)C1CCC(=O)OC1CC(N)=O
    CC[Sn](C)(C)O[Hg]C O=[As](O)(O)c1ccccc1 [O-][Cl+3]([O-])([O-])[O-].F[P-](F)(F)(F)(F)F [Fe+2].c1cc[cH-]c1 *CC=C=C
"""
TOLERANCE = 1e-4  # processors round a little differently


@dataclass
class Probes:
    """What one version of RDKit said of the probe molecules."""

    rdkit: str
    smiles: list[str]  # saved too, so that the list above may change
    summaries: dict[str, float]  # one for each feature that the run uses


def record(has_graph: bool, bits: int, descriptors: Sequence[str], smiles: Sequence[str] = ()) -> Probes:
    """Describe the probe molecules with the installed RDKit.

    Args:
        has_graph: Whether the run uses atom and bond features.
        bits: The length of its fingerprint, or 0 for none.
        descriptors: The names of its descriptors.
        smiles: The probe molecules, if not the current ones.

    Returns:
        The record to save with the run.

    Raises:
        InputError: If RDKit is not installed.
    """
    rdkit = optional("rdkit", "molecules", "A run on molecules")
    from manyview.views.molecules.chemistry import featurise_chunk

    smiles = list(smiles or SMILES.split())
    found = featurise_chunk(smiles, bits, descriptors)
    weights = np.linspace(1, 2, len(found.descriptors))  # unequal, so that two changes do not cancel
    summaries = dict(zip(descriptors, (weights @ np.nan_to_num(found.descriptors, nan=-10)).tolist(), strict=True))
    if bits:
        summaries["fingerprint"] = zlib.crc32(found.fingerprints.tobytes())
    if has_graph:
        for name, rows in (("atom features", found.atoms), ("bond features", found.bonds)):
            summaries[name] = zlib.crc32(rows[np.lexsort(rows.T)].tobytes())  # their order does not matter
    return Probes(rdkit.__version__, smiles, summaries)


def check(saved: Probes | None, has_graph: bool, bits: int, descriptors: Sequence[str]) -> None:
    """Compare a run's record with what the installed RDKit gives.

    Args:
        saved: The record, or None for a run that was saved without one.
        has_graph: Whether the run uses atom and bond features.
        bits: The length of its fingerprint, or 0 for none.
        descriptors: The names of its descriptors.

    Raises:
        InputError: If any feature differs.
    """
    if saved is None:
        note(
            "The run does not record its version of RDKit. If that has changed since it was fitted, some molecules "
            "may embed differently. A run that is fitted anew checks this."
        )
        return
    now = record(has_graph, bits, descriptors, saved.smiles)
    versions = f"The run was fitted with RDKit {saved.rdkit}, and the installed RDKit {now.rdkit}"
    remedy = f"`pip install rdkit=={saved.rdkit}`"
    if changed := [name for name, value in saved.summaries.items() if abs(now.summaries[name] - value) > TOLERANCE]:
        raise InputError(
            f"{versions} computes {examples(changed)} differently, so molecules would get other embeddings. "
            f"Run {remedy}, or fit the run again."
        )
    if now.rdkit != saved.rdkit:
        note(f"{versions} agrees with it on {len(now.smiles)} test molecules. To be sure of all others, run {remedy}.")
