"""The categories of atoms and bonds. They are the Open Graph Benchmark's codes: carbon is "5"."""

from collections.abc import Collection


def _numbers(first: int, last: int) -> tuple[str, ...]:
    return *map(str, range(first, last + 1)), "other"


# Each column, with what its codes stand for.
ATOM_COLUMNS = {
    "atomic_number": _numbers(1, 118),
    "chirality": ("none", "clockwise", "anticlockwise", "other", "other"),
    "degree": _numbers(0, 10),
    "formal_charge": (*(f"{charge:+}" if charge else "0" for charge in range(-5, 6)), "other"),
    "hydrogens": _numbers(0, 8),
    "radical_electrons": _numbers(0, 4),
    "hybridization": ("sp", "sp2", "sp3", "sp3d", "sp3d2", "other"),
    "aromatic": ("no", "yes"),
    "in_ring": ("no", "yes"),
}
BOND_COLUMNS = {
    "bond_type": ("single", "double", "triple", "aromatic", "other"),
    "stereo": ("none", "Z", "E", "cis", "trans", "any"),
    "conjugated": ("no", "yes"),
}


def meanings(columns: Collection[str]) -> dict[str, dict[str, str]]:
    """What each column's codes stand for. It is empty unless the columns are of atoms or bonds.

    >>> meanings(ATOM_COLUMNS)["atomic_number"]["5"], meanings(["degree"])
    ('6', {})
    """
    return {
        column: {str(code): word for code, word in enumerate(words)}
        for known in (ATOM_COLUMNS, BOND_COLUMNS)
        if known.keys() <= set(columns)
        for column, words in known.items()
    }
