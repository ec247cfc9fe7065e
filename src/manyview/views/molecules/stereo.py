"""Stereochemistry that plain SMILES cannot hold: racemates, relative configurations and atropisomers."""

import re

from rdkit import Chem

STEREO_FIELDS = Chem.CXSmilesFields.CX_ENHANCEDSTEREO | Chem.CXSmilesFields.CX_BOND_ATROPISOMER
RELATIVE_FLAG = re.compile(r" \|(.*,)?r[,|]")


def to_smiles(molecule: Chem.Mol) -> str:
    """Return a molecule's canonical SMILES, with a CXSMILES extension only if its stereochemistry needs one."""
    return Chem.MolToCXSmiles(molecule, Chem.SmilesWriteParams(), STEREO_FIELDS)


def relative_groups(molecule: Chem.Mol) -> list[list[Chem.Atom]]:
    """Return the groups of stereocentres that may all be inverted together, as in a racemate."""
    groups = molecule.GetStereoGroups()
    return [list(group.GetAtoms()) for group in groups if group.GetGroupType() != Chem.StereoGroupType.STEREO_ABSOLUTE]


def normalise_groups(molecule: Chem.Mol, smiles: str) -> Chem.Mol:
    """Give the ways of writing one racemate a single form.

    Args:
        molecule: The molecule that RDKit read from `smiles`. It is changed.
        smiles: Its CXSMILES, whose flag `r` RDKit ignores.

    Returns:
        The molecule with only the groups that relate two or more centres. A racemic centre on its own is unspecified.
    """
    if RELATIVE_FLAG.search(smiles) and not molecule.GetStereoGroups():
        molecule.SetIntProp("_MolFileChiralFlag", 0)
        Chem.TranslateChiralFlagToStereoGroups(molecule)
    editable, kept = Chem.RWMol(molecule), []
    for group in editable.GetStereoGroups():
        if group.GetGroupType() == Chem.StereoGroupType.STEREO_ABSOLUTE:
            continue
        if len(group.GetAtoms()) + len(group.GetBonds()) > 1:
            kept.append(group)
            continue
        for atom in group.GetAtoms():
            atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
        for bond in group.GetBonds():
            bond.SetStereo(Chem.BondStereo.STEREONONE)
    editable.SetStereoGroups(kept)
    return editable.GetMol()
