"""What RDKit says of molecules: OGB's atom and bond categories, a fingerprint, and descriptors."""

from array import array
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import Atom, Bond, rdFingerprintGenerator
from rdkit.Chem.Scaffolds import MurckoScaffold

from manyview.core.memory import require_memory
from manyview.core.parallel import in_chunks
from manyview.views.molecules.descriptors import describe
from manyview.views.molecules.parents import parent_smiles
from manyview.views.molecules.stereo import normalise_groups, relative_groups, to_smiles

MOST_ATOMS = 2000
CHUNK = 128

# Each feature's getter, and its values in OGB's order. Where None ends them, it stands for any other.
Categories = tuple[tuple[Callable[[Any], Any], Sequence[Any]], ...]
_Chiral, _Hybrid, _Order, _Stereo = Chem.ChiralType, Chem.HybridizationType, Chem.BondType, Chem.BondStereo
_AXES = {_Stereo.STEREOATROPCW: _Stereo.STEREOCIS, _Stereo.STEREOATROPCCW: _Stereo.STEREOTRANS}
ATOM_FEATURES: Categories = (
    (Atom.GetAtomicNum, (*range(1, 119), None)),
    (
        Atom.GetChiralTag,
        (_Chiral.CHI_UNSPECIFIED, _Chiral.CHI_TETRAHEDRAL_CW, _Chiral.CHI_TETRAHEDRAL_CCW, _Chiral.CHI_OTHER, None),
    ),
    (Atom.GetTotalDegree, (*range(11), None)),
    (Atom.GetFormalCharge, (*range(-5, 6), None)),
    (Atom.GetTotalNumHs, (*range(9), None)),
    (Atom.GetNumRadicalElectrons, (*range(5), None)),
    (Atom.GetHybridization, (_Hybrid.SP, _Hybrid.SP2, _Hybrid.SP3, _Hybrid.SP3D, _Hybrid.SP3D2, None)),
    (Atom.GetIsAromatic, (False, True)),
    (Atom.IsInRing, (False, True)),
)


def _bond_stereo(bond: Bond) -> Any:
    """OGB has no category for the axis of an atropisomer, so its two senses count as cis and trans."""
    return _AXES.get(stereo := bond.GetStereo(), stereo)


BOND_FEATURES: Categories = (
    (Bond.GetBondType, (_Order.SINGLE, _Order.DOUBLE, _Order.TRIPLE, _Order.AROMATIC, None)),
    (
        _bond_stereo,
        (
            _Stereo.STEREONONE,
            _Stereo.STEREOZ,
            _Stereo.STEREOE,
            _Stereo.STEREOCIS,
            _Stereo.STEREOTRANS,
            _Stereo.STEREOANY,
        ),
    ),
    (Bond.GetIsConjugated, (False, True)),
)


class Features(NamedTuple):
    """Of the molecules that could be read, one after another. `bond_ends` count from each molecule's first atom."""

    atom_counts: np.ndarray
    atoms: np.ndarray
    bond_counts: np.ndarray
    bonds: np.ndarray
    bond_ends: np.ndarray
    fingerprints: np.ndarray
    descriptors: np.ndarray
    parents: np.ndarray  # the SMILES of each without its counter-ions, solvents and charges
    failures: np.ndarray  # for every molecule given, the cause or ""


def featurise(smiles: Sequence[str], bits: int, descriptors: Sequence[str]) -> Features:
    """On every core. With 0 `bits` there is no fingerprint."""
    # The chunks and their join exist side by side for a moment.
    needed = 2 * (len(smiles) * (bits + 4 * len(descriptors)) + 5 * sum(map(len, smiles)))
    require_memory(needed, f"Describing {len(smiles):,} molecules", "Fit on a part of them, and embed part by part.")
    parts = in_chunks(
        lambda rows: featurise_chunk(smiles[rows.start : rows.stop], bits, descriptors), len(smiles), CHUNK
    )
    return Features(*map(np.concatenate, zip(*parts, strict=True)))


def scaffolds(smiles: Sequence[str]) -> list[str]:
    """Each molecule's Murcko scaffold, with chirality."""
    return list(
        chain.from_iterable(in_chunks(lambda rows: _scaffolds(smiles[rows.start : rows.stop]), len(smiles), CHUNK))
    )


def _scaffolds(smiles: Sequence[str]) -> list[str]:
    with rdBase.BlockLogs():
        return [MurckoScaffold.MurckoScaffoldSmiles(mol=parse(text), includeChirality=True) for text in smiles]


def draw(smiles: str) -> Any:
    from rdkit.Chem import Draw

    with rdBase.BlockLogs():
        return Draw.MolToImage(parse(smiles), (160, 120))


def is_molecule(smiles: str) -> bool:
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(smiles, sanitize=False) is not None


def parse(smiles: str) -> Chem.Mol:
    """The same molecule for every spelling. Raises ValueError with the cause."""
    if not smiles:
        raise ValueError("no structure, or a damaged record")
    if len(smiles) > 20 * MOST_ATOMS:
        raise ValueError(f"more than {MOST_ATOMS:,} atoms")
    if not (smiles.isascii() and smiles.isprintable()):  # RDKit would cut them off in silence
        raise ValueError("not valid SMILES")
    molecule = Chem.MolFromSmiles(smiles)
    if molecule is None or not molecule.GetNumAtoms() or molecule.HasProp("_Name"):
        raise ValueError(_fault(smiles))
    if molecule.GetNumAtoms() > MOST_ATOMS:
        raise ValueError(f"more than {MOST_ATOMS:,} atoms")
    if "@" not in smiles and ":" not in smiles:
        return molecule
    # A chiral tag depends on the order of the atoms, and map numbers change the canonical order.
    for atom in molecule.GetAtoms() if ":" in smiles else ():
        atom.SetAtomMapNum(0)
    if "|" in smiles:
        molecule = normalise_groups(molecule, smiles)
    return Chem.MolFromSmiles(to_smiles(molecule)) or molecule


def _fault(smiles: str) -> str:
    raw = Chem.MolFromSmiles(smiles, sanitize=False)
    if raw is not None and raw.HasProp("_Name"):  # RDKit reads up to a space, and takes the rest for a name
        return "a space within the SMILES"
    if raw is None or not (problems := Chem.DetectChemistryProblems(raw)):
        return "not valid SMILES"
    return "an impossible valence" if "Valence" in problems[0].GetType() else "an impossible aromatic ring"


def featurise_chunk(smiles: Sequence[str], bits: int, descriptors: Sequence[str]) -> Features:
    """Do as `featurise` does, in this process alone."""
    molecules, failures = [], [""] * len(smiles)
    with rdBase.BlockLogs():
        for number, text in enumerate(smiles):
            try:
                molecules.append(parse(text))
            except ValueError as error:
                failures[number] = str(error)
        numbers = (*graph_features(molecules), _fingerprints(molecules, bits), describe(molecules, descriptors))
        return Features(*numbers, np.array(list(map(parent_smiles, molecules)), object), np.array(failures, object))


def graph_features(molecules: Sequence[Chem.Mol]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first five fields of `Features`."""
    # By index, because RDKit's own iterators are written in Python.
    atoms = [molecule.GetAtomWithIdx(n) for molecule in molecules for n in range(molecule.GetNumAtoms())]
    bonds = [molecule.GetBondWithIdx(n) for molecule in molecules for n in range(molecule.GetNumBonds())]
    ends = [array("i", map(getter, bonds)) for getter in (Bond.GetBeginAtomIdx, Bond.GetEndAtomIdx)]
    atom_counts, atom_rows = np.fromiter(map(Chem.Mol.GetNumAtoms, molecules), int), _categories(atoms, ATOM_FEATURES)
    # OGB has no category for a centre whose configuration is only relative, so those take its two spare chiral tags.
    for first, molecule in zip(atom_counts.cumsum() - atom_counts, molecules, strict=True):
        for atom in chain.from_iterable(relative_groups(molecule)):
            atom_rows[first + atom.GetIdx(), 1] = 3 + (atom.GetChiralTag() == _Chiral.CHI_TETRAHEDRAL_CCW)
    return (
        atom_counts,
        atom_rows,
        np.fromiter(map(Chem.Mol.GetNumBonds, molecules), int),
        _categories(bonds, BOND_FEATURES),
        np.stack(ends, axis=1),
    )


def _categories(items: Sequence[Any], features: Categories) -> np.ndarray:
    columns = []
    for getter, values in features:
        found, places = np.unique(array("i", map(getter, items)), return_inverse=True)
        numbers = [values.index(value) if value in values else len(values) - 1 for value in found.tolist()]
        columns.append(np.array(numbers, np.uint8)[places])
    return np.stack(columns, axis=1)


def _fingerprints(molecules: Sequence[Chem.Mol], bits: int) -> np.ndarray:
    """ECFP4 counts, up to 255."""
    counts = np.zeros((len(molecules), bits), np.uint8)
    if bits:
        generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=bits)
        for row, molecule in zip(counts, molecules, strict=True):
            row[:] = generator.GetCountFingerprintAsNumPy(molecule).clip(max=255)
    return counts
