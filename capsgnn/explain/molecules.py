"""Know molecules among graphs, name their atoms, and lay them out with RDKit."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from capsgnn.data import atom_codes
from capsgnn.data.reading import listing
from capsgnn.data.scaffolds import import_rdkit
from capsgnn.data.sets import Features, GraphSet
from capsgnn.errors import InputError

log = logging.getLogger("capsgnn")

Names = Sequence[str] | Mapping[Any, str]

BONDS = atom_codes.BOND_COLUMNS["bond_type"][:4]
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SUPERSCRIPTS = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")
_BOND_LENGTH = 1.5  # RDKit's
_PART_GAP = 1.4


@dataclass(frozen=True)
class Legend:
    """What a set's categories stand for.

    Attributes:
        atom: The node column of elements. `None` unless the graphs are molecules.
        bond: The edge column of bond types, if any.
        meanings: For some node columns, what each value means.
        bonds: Likewise, for the bond types.
    """

    atom: str | None = None
    bond: str | None = None
    meanings: dict[str, dict[str, str]] = field(default_factory=dict)
    bonds: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, graphs: GraphSet, atoms: Names | None, bonds: Names | None) -> "Legend":
        """Molecules have OGB's columns, or else `atoms` and `bonds` say what their labels are."""
        if atoms is not None:
            atom, symbols = _first_column(graphs.nodes, "atoms", atoms, _symbols())
            if bonds is None:
                return cls(atom, None, {atom: symbols})
            bond, orders = _first_column(graphs.edges, "bonds", bonds, BONDS)
            return cls(atom, bond, {atom: symbols}, orders)
        if bonds is not None:
            raise InputError("bonds are given without atoms. Say which elements the nodes are too.")
        if not (meanings := atom_codes.meanings(graphs.nodes.categories)):
            return cls()
        if find_spec("rdkit") is None:
            log.warning("Drawing molecules needs RDKit: pip install 'capsgnn[chem]'.")
            return cls()
        meanings["atomic_number"] = _as_mapping([*_symbols(), "*"])
        return cls("atomic_number", "bond_type", meanings, _as_mapping(BONDS))

    def describe(self, column: str, value: str) -> str:
        """A node label in words."""
        value = self.meanings.get(column, {}).get(value, value)
        return f"element {value}" if column == self.atom else f"{column} {value}"

    def labels(self, nodes: Features, column: str | None = None) -> np.ndarray:
        """Each node's value in a column, by default its element or first label. Else `""`."""
        column = column or self.atom or next(iter(nodes.categories), "")
        return _decoded(nodes, column, self.meanings.get(column, {}))


class Structure(NamedTuple):
    """A molecule as chemists draw it, with bonds 1 long.

    Attributes:
        symbols: Empty for a plain carbon.
        orders: For each bond; 1.5 if it is aromatic and has no Kekulé form.
        centres: For each bond, the middle of its smallest ring, or NaN.
    """

    positions: np.ndarray
    symbols: list[str]
    orders: list[float]
    centres: np.ndarray


def lay_out(legend: Legend, atoms: Features, bonds: Features, ends: np.ndarray) -> Structure:
    """Build the molecule whose bonds join `ends [2, E]`, each listed once."""
    chem = import_rdkit()
    from rdkit import rdBase
    from rdkit.Chem import rdDepictor

    molecule, symbols = chem.RWMol(), []
    columns = (legend.labels(atoms, name) for name in (legend.atom, "formal_charge", "hydrogens"))
    for node, (element, charge, hydrogens) in enumerate(zip(*columns, strict=True)):
        atom = chem.Atom(element)
        atom.SetFormalCharge(_number(charge))
        atom.SetNumExplicitHs(_number(hydrogens))
        molecule.AddAtom(atom)
        symbols.append(_symbol(element, _number(charge), _number(hydrogens), node in ends))
    types = _decoded(bonds, legend.bond or "", legend.bonds)
    for (source, target), name in zip(ends.T.tolist(), types, strict=True):
        order = chem.BondType.names[name.upper() if name in BONDS else "SINGLE"]
        molecule.AddBond(source, target, order)

    flags = chem.SanitizeFlags
    with rdBase.BlockLogs():
        # Valences go unchecked, since many sets leave out charges and hydrogens.
        molecule.UpdatePropertyCache(strict=False)
        chem.SanitizeMol(molecule, flags.SANITIZE_SYMMRINGS | flags.SANITIZE_SETHYBRIDIZATION)
        rdDepictor.Compute2DCoords(molecule)
        with suppress(chem.MolSanitizeException):
            chem.Kekulize(kekule := chem.Mol(molecule), clearAromaticFlags=True)
            molecule = kekule
    positions = molecule.GetConformer().GetPositions()[:, :2] / _BOND_LENGTH
    # RDKit leaves so little room between the parts of a salt that their symbols would overlap.
    left = 0.0
    for part in map(list, chem.GetMolFrags(molecule)):
        positions[part] -= positions[part, 0].min() - left, positions[part, 1].mean()
        left = positions[part, 0].max() + _PART_GAP
    centres, rings = np.full((ends.shape[1], 2), np.nan), molecule.GetRingInfo()
    for ring in sorted(rings.BondRings(), key=len, reverse=True):
        centres[list(ring)] = positions[ends[:, ring]].mean((0, 1))
    orders = [bond.GetBondTypeAsDouble() for bond in molecule.GetBonds()]
    return Structure(positions, symbols, orders, centres)


def _symbol(element: str, charge: int, hydrogens: int, bonded: bool) -> str:
    """
    >>> _symbol("N", 1, 3, True), _symbol("O", -1, 0, True), _symbol("C", 0, 3, True)
    ('NH₃⁺', 'O⁻', '')
    """
    if element == "C" and bonded and not charge:
        return ""
    text = element + "H" * (hydrogens > 0) + str(hydrogens).translate(_SUBSCRIPTS) * (hydrogens > 1)
    sign = str(abs(charge)) * (abs(charge) > 1) + "+" * (charge > 0) + "-" * (charge < 0)
    return text + sign.translate(_SUPERSCRIPTS)


def _number(text: str) -> int:
    return int(text) if text.lstrip("+-").isdecimal() else 0


def _symbols() -> list[str]:
    table = import_rdkit().GetPeriodicTable()
    return [table.GetElementSymbol(number) for number in range(1, 119)]


def _as_mapping(names: Names) -> dict[str, str]:
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    return {str(label): name for label, name in pairs}


def _decoded(features: Features, column: str, meanings: dict[str, str]) -> np.ndarray:
    if column not in features.categories:
        return np.full(len(features.codes), "", object)
    names = np.array([meanings.get(value, value) for value in features.categories[column]], object)
    return names[features.codes[:, list(features.categories).index(column)]]


def _first_column(
    features: Features, option: str, names: Names, valid: Sequence[str]
) -> tuple[str, dict[str, str]]:
    """The first column of labels, and what `names` say that they are. A valid name is its own."""
    if not features.categories:
        raise InputError(f"{option} are given, but the graphs have no labels for them to name.")
    column, values = next(iter(features.categories.items()))
    meanings = {name: name for name in valid} | _as_mapping(names)
    if unknown := sorted(set(meanings.values()) - set(valid)):
        raise InputError(f"{option} has {listing(unknown)}. Give names like {listing(valid, 8)}.")
    if missing := [value for value in values if value not in meanings]:
        raise InputError(f"{option} does not name the labels {listing(missing)}. Name them all.")
    return column, meanings
