"""A molecule's parent: the neutral compound that its salts, solvates and charge forms have in common."""

from functools import cache

from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize

from manyview.views.molecules.stereo import to_smiles

# The largest fragment is not always the parent: pyrantel has 14 heavy atoms, and its counter-ion pamoate has 29.
SOLVENTS = """
    CO CCO CCCO CC(C)O CCCCO CC(C)(C)O OCCO CC(O)CO OCC(O)CO CC(C)=O CC#N CCOCC CCOC(C)=O CS(C)=O CN(C)C=O CC(=O)N(C)C
    ClCCl ClC(Cl)Cl CCCCCC C1CCCCC1 C1CCOC1 C1COCCO1 CN1CCCC1=O c1ccccc1 Cc1ccccc1
"""
ACIDS = """
    OC=O CC(=O)O CCC(=O)O CCCC(=O)O OC(=O)O OC(=O)C(F)(F)F OC(=O)C(Cl)Cl OC(=O)C(Cl)(Cl)Cl OCC(=O)O CC(O)C(=O)O
    CC(=O)C(=O)O CC(C)(C)C(=O)O OC(=O)C(=O)O OC(=O)CC(=O)O OC(=O)CCC(=O)O OC(=O)CCCC(=O)O OC(=O)CCCCC(=O)O
    OC(=O)CCCCCCCCC(=O)O OC(=O)C=CC(=O)O OC(=O)CC(O)C(=O)O OC(=O)C(O)C(O)C(=O)O OC(=O)CC(O)(CC(=O)O)C(=O)O
    OC(=O)CCC(=O)C(=O)O NC(CC(=O)O)C(=O)O NC(CCC(=O)O)C(=O)O CC(=O)NCC(=O)O OC(=O)C1CCC(=O)N1 C#N N#CS N=C=S
    COP(=O)(O)OC N#CN=C=N
    OCC(O)C(O)C(O)C(O)C(=O)O OCC(O)C(O)C(O)C(O)C(O)C(=O)O OC(=O)C(O)C(O)C(O)C(O)C(=O)O O=CC(O)C(O)C(O)C(O)C(=O)O
    OC1OC(C(=O)O)C(O)C(O)C1O OCC(O)C(OC1OC(CO)C(O)C(O)C1O)C(O)C(O)C(=O)O OCC(O)C1OC(=O)C(O)=C1O
    CCCCCC(=O)O CCCCCCCC(=O)O CCCCCCCCCC(=O)O CCCCCCCCCCCC(=O)O CCCCCCCCCCCCCCCC(=O)O CCCCCCCCCCCCCCCCCC(=O)O
    CCCCCCCCC=CCCCCCCCC(=O)O CC1(C)C(C(=O)O)CCC1(C)C(=O)O
    OC(=O)c1ccccc1 OC(=O)c1ccccc1O OC(=O)c1ccc(O)cc1 OC(=O)c1cc(O)ccc1O OC(=O)c1cc(O)c(O)c(O)c1 OC(=O)c1ccccc1C(=O)O
    OC(=O)c1ccc(N)cc1 OC(=O)c1ccc(N)cc1O CC(=O)Nc1ccc(C(=O)O)cc1 OC(=O)c1cccnc1 OC(=O)C(O)c1ccccc1 OC(=O)C=Cc1ccccc1
    OC(=O)CNC(=O)c1ccccc1 OC(=O)c1cc(=O)[nH]c(=O)[nH]1 OC(=O)c1ccc2ccccc2c1O OC(=O)c1cc2ccccc2cc1O
    OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O OC(=O)c1ccccc1C(=O)c1ccc(O)cc1
    OC(=O)c1ccccc1C(=O)c1ccc(O)c(-c2ccccc2)c1 OC(=O)C(c1ccccc1)(c1ccccc1)c1ccccc1
    OC(=O)C(OC(=O)c1ccccc1)C(OC(=O)c1ccccc1)C(=O)O OC(=O)C(OC(=O)c1ccc(C)cc1)C(OC(=O)c1ccc(C)cc1)C(=O)O
    Oc1c([N+](=O)[O-])cc([N+](=O)[O-])cc1[N+](=O)[O-] O=C1NS(=O)(=O)c2ccccc12 CC1=CC(=O)NS(=O)(=O)O1
    Cn1c(=O)c2[nH]c(Cl)nc2n(C)c1=O Cn1c(=O)c2nc(Cl)[nH]c2n(C)c1=O OS(=O)(=O)NC1CCCCC1
    c1ccccc1[B-](c1ccccc1)(c1ccccc1)c1ccccc1 FC(F)(F)S(=O)(=O)NS(=O)(=O)C(F)(F)F
"""
BASES = """
    CN CNC CN(C)C CCN CCNCC CCN(CC)CC CC(C)N CC(C)(C)N NCCN NCCO OCCNCCO OCCN(CCO)CCO CN(C)CCO CCN(CC)CCO C[N+](C)(C)CCO
    C[N+](C)(C)C CC[N+](CC)(CC)CC CCCC[N+](CCCC)(CCCC)CCCC NC(N)=N NC(CO)(CO)CO CNCC(O)C(O)C(O)C(O)CO NCCCCC(N)C(=O)O
    NC(=N)NCCCC(N)C(=O)O NC(N)=NCCCC(N)C(=O)O NC1CCCCC1 C1CCCCC1NC1CCCCC1 C1CCNCC1 C1CNCCN1 C1COCCN1 OCCN1CCCC1
    c1ccncc1 c1c[nH]cn1 NCc1ccccc1 CC(N)c1ccccc1 c1ccccc1CNCCNCc1ccccc1 c1ccccc1CNCCc1ccccc1
    CCN(CC)CCOC(=O)c1ccc(N)cc1 c1ccccc1[P+](c1ccccc1)(c1ccccc1)c1ccccc1
"""
INORGANIC, SOLVENT, ACID, BASE, OTHER = range(5)  # the parent is a fragment of the highest rank
# Sulfonic acids without nitrogen, such as tosylate, besylate, napsylate and camsylate, are too many to list.
SULFONIC_ACID, NITROGEN, CARBON = map(Chem.MolFromSmarts, ("S(=O)(=O)[OH]", "[#7]", "[#6]"))


def parent_smiles(molecule: Chem.Mol) -> str:
    """Return the canonical SMILES of a molecule's parent.

    Args:
        molecule: A sanitised molecule, of any number of fragments.

    Returns:
        Its main fragment, without the charges that protons can remove. An inorganic salt is its own parent.
    """
    smiles = to_smiles(molecule)
    if not any(sign in smiles for sign in (".", "+", "-]", "-2]", "-3]")):
        return smiles
    fragments = Chem.GetMolFrags(molecule, asMols=True, sanitizeFrags=False)
    if not molecule.HasSubstructMatch(CARBON):
        return ".".join(sorted(text for text in map(to_smiles, fragments) if text != "O")) or "O"
    return max((_rank(each), each.GetNumHeavyAtoms(), to_smiles(each)) for each in map(_neutral, fragments))[2]


def _neutral(fragment: Chem.Mol) -> Chem.Mol:
    """An ion stays one if RDKit would make an impossible molecule of it, as of cyclopentadienide."""
    return Chem.MolFromSmiles(to_smiles(rdMolStandardize.Uncharger(force=True).uncharge(fragment))) or fragment


def _rank(fragment: Chem.Mol) -> int:
    if not fragment.HasSubstructMatch(CARBON):
        return INORGANIC
    if fragment.HasSubstructMatch(SULFONIC_ACID) and not fragment.HasSubstructMatch(NITROGEN):
        return ACID
    return _listed_ranks().get(Chem.MolToSmiles(fragment, isomericSmiles=False), OTHER)


@cache
def _listed_ranks() -> dict[str, int]:
    lists = {SOLVENT: SOLVENTS, ACID: ACIDS, BASE: BASES}
    return {Chem.CanonSmiles(smiles): rank for rank, listed in lists.items() for smiles in listed.split()}
