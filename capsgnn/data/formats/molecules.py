"""Molecules from a table of SMILES or an SD file, through RDKit, with OGB's features."""

import logging
import re
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from capsgnn.data.atom_codes import ATOM_COLUMNS, BOND_COLUMNS
from capsgnn.data.cells import is_blank, text_cells, to_objects
from capsgnn.data.labels import ID_NAMES, Rows, check_unique, counting_ids, id_names
from capsgnn.data.limits import MAX_ATOMS, MAX_SMILES_LENGTH
from capsgnn.data.ogb_import import import_ogb
from capsgnn.data.packing import Graphs, owners, pack_graphs
from capsgnn.data.reading import Reading, listing, quoted
from capsgnn.data.scaffolds import import_rdkit, scaffold, scaffold_groups
from capsgnn.data.sets import GraphSet
from capsgnn.data.sources import File, Folder
from capsgnn.data.tables import Table, key, read_table
from capsgnn.errors import InputError

SMILES_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles", "smiles_string", "smi", "mol")
_COUNTS_LINE = re.compile(r"(?m)^.*V[23]000[ \t]*$")


def read_smiles(reading: Reading, folder: Folder, files: list[File]) -> GraphSet:
    """Read the one table in `files`."""
    named = reading.options.smiles
    usual = () if reading.options.requires("smiles") else SMILES_NAMES
    names = (named, *usual) if named else usual
    table = read_table(files[0], (*names, *id_names(reading)))
    return _pack_smiles(reading, table, table.require(names, "Name its SMILES with --smiles."))


def from_smiles(reading: Reading, smiles: list[str]) -> GraphSet:
    """Molecules from a list of SMILES."""
    table = Table(reading.source, {"smiles": text_cells(smiles)}, lambda row: f"X, item {row}")
    return _pack_smiles(reading, table, "smiles")


def _pack_smiles(reading: Reading, table: Table, heading: str) -> GraphSet:
    chem = import_rdkit()
    settings = chem.SmilesParserParams()
    settings.parseName = False  # or "CC O" would be read as ethane

    def parse(row: int) -> Any:
        smiles = table.columns[heading][row].as_py()
        if len(smiles) > MAX_SMILES_LENGTH:
            raise ValueError(f"the SMILES is over the limit of {MAX_SMILES_LENGTH:,} characters")
        molecule = chem.MolFromSmiles(smiles, settings) if smiles.isascii() else None
        if molecule is None or not molecule.GetNumAtoms():
            raise ValueError(f"{quoted(smiles)} is not a valid SMILES")
        return molecule

    return _pack(reading, table.without(heading), len(table.columns[heading]), parse)


def read_sdf(reading: Reading, folder: Folder, files: list[File]) -> GraphSet:
    """Read the one SD file in `files`. Its records' titles and fields are the table."""
    where, supplier = files[0].where, import_rdkit().SDMolSupplier()
    records, starts, line = [], [], 1
    for text in re.split(r"(?m)^\$\$\$\$.*\n?", files[0].text()):
        if text.strip():
            # Three lines, which may be blank, come before the counts; any more are padding.
            counts = _COUNTS_LINE.search(text)
            padding = max(text.count("\n", 0, counts.start()) - 3, 0) if counts else 0
            records.append(text.split("\n", padding)[-1])
            starts.append(line + padding)
        line += text.count("\n") + 1
    fields = [_fields(record) for record in records]
    names = dict.fromkeys(name for record in fields for name in record)
    columns = {name: text_cells(record.get(name) for record in fields) for name in names}
    table = Table(where, columns, lambda row: f"{where}, line {starts[row]}")
    titles = text_cells(record.split("\n", 1)[0] for record in records)
    if not table.find(id_names(reading)) and len(titles.unique()) == len(titles):
        table = replace(table, columns=columns | {"name": titles})

    def parse(row: int) -> Any:
        supplier.SetData(f"{records[row]}\n$$$$\n")
        molecule = next(supplier, None)
        if molecule is None or not molecule.GetNumAtoms():
            raise ValueError("the record is not a valid molecule, or is cut off")
        return molecule

    return _pack(reading, table.without(table.find(SMILES_NAMES)), len(records), parse)


def _fields(record: str) -> dict[str, str]:
    """A record's data fields, which are needed even if its molecule is not valid."""
    data = record.partition("M  END")[2]
    return dict(re.findall(r"(?m)^>[^<\n]*<(.+)>.*\n?((?:(?!>[^<\n]*<.+>).*\S.*\n?)*)", data))


def _pack(reading: Reading, table: Table, count: int, parse: Callable[[int], Any]) -> GraphSet:
    from rdkit import rdBase

    features = import_ogb("ogb.utils.features")
    atoms, bonds, ends = array("i"), array("i"), array("i")
    sizes, structures, scaffolds = [0] * count, [""] * count, [""] * count
    faults = {}
    with rdBase.BlockLogs():
        for row in range(count):
            try:
                molecule = parse(row)
                own_atoms, own_bonds, own_ends = _to_graph(molecule, features)
            except ValueError as error:
                faults[row] = f"{table.where(row)}: {error}."
                continue
            ends.extend(len(atoms) // len(ATOM_COLUMNS) + end for end in own_ends)
            atoms.extend(own_atoms)
            bonds.extend(own_bonds)
            sizes[row] = molecule.GetNumAtoms()
            if not reading.options.predicting:
                structures[row] = import_rdkit().MolToSmiles(molecule)
                scaffolds[row] = scaffold(molecule)
    dropped = _report(reading, table, faults, count)

    owner = owners(sizes, table.source)
    sources, targets = np.array(ends, np.int32).reshape(-1, 2).T
    extra = _named_features(reading, table).take(owner)
    nodes = _coded(extra, atoms, tuple(ATOM_COLUMNS))
    edges = _coded(Table(table.source, {}, str), bonds, tuple(BOND_COLUMNS))
    rows = _rows(reading, table.without(*extra.columns), count)
    if not reading.options.predicting:
        rows = replace(rows, groups=scaffold_groups(scaffolds))
    graphs = pack_graphs(reading, rows, Graphs(owner, sources, targets, nodes, edges, "undirected"))
    _note_duplicates(reading, graphs, structures)
    graphs = graphs[np.delete(np.arange(count), dropped)] if dropped else graphs
    return replace(graphs, notes=tuple(reading.notes))


def _report(reading: Reading, table: Table, faults: dict[int, str], count: int) -> list[int]:
    """Name every invalid molecule in one message, and give the rows that are to be left out."""
    if reading.options.for_a_model or not faults:
        reading.errors.update(faults)
        return []
    first, *others = faults
    places = [table.where(row).rpartition(", ")[2] for row in others]
    message = faults[first] + (f" Likewise {listing(places, 30)}." if others else "")
    if len(faults) == count:
        raise InputError(f"{message} No molecule is valid: check the file, and --smiles.")
    share = f"{len(faults):,} of the {count:,} molecules"
    if not reading.options.drop_invalid:
        raise InputError(
            f"{message} Correct the source or, to leave out {share}, pass --drop-invalid "
            "(in Python, read_graphs(path, drop_invalid=True))."
        )
    reading.note(f"Left out: {share}. {message}", logging.WARNING)
    return list(faults)


def _to_graph(molecule: Any, features: Any) -> tuple[list[int], list[int], list[int]]:
    """The atoms' codes, the bonds' codes and the bonds' ends, each as one flat list."""
    if molecule.GetNumAtoms() > MAX_ATOMS:
        raise ValueError(f"the molecule is over the limit of {MAX_ATOMS:,} atoms")
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    bonds = list(molecule.GetBonds())
    return (
        [code for atom in atoms for code in features.atom_to_feature_vector(atom)],
        [code for bond in bonds for code in features.bond_to_feature_vector(bond)],
        [end for bond in bonds for end in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())],
    )


def _coded(table: Table, codes: array, names: tuple[str, ...]) -> Table:
    columns = map(pa.array, np.array(codes, np.int32).reshape(-1, len(names)).T)
    coded = dict(zip(names, columns, strict=True))
    return replace(table, columns=table.columns | coded, categorical=names, always=names)


def _named_features(reading: Reading, table: Table) -> Table:
    """The table columns that the user wants on every atom."""
    options = reading.options
    targets, own = set(map(key, options.target)), (*ATOM_COLUMNS, *BOND_COLUMNS)
    if clashes := [name for name in options.features if key(name) in (*targets, *own)]:
        raise InputError(
            f"--features cannot name {listing(clashes)}: it is a target, or an atom or bond "
            "column that molecules have already."
        )
    headings = [table.require([name], "Check --features.") for name in options.features]
    return replace(table, columns={heading: table.columns[heading] for heading in headings})


def _rows(reading: Reading, table: Table, count: int) -> Rows:
    options = reading.options
    usual = [name for name in ID_NAMES if name not in map(key, options.target)]
    if options.id and options.requires("id"):
        table.require([options.id], "Check --id.")
    heading = table.find(id_names(reading, tuple(usual)))
    if heading is None or is_blank(table.columns[heading]).all():
        return Rows(counting_ids(count), table)
    if not options.predicting and (options.id or key(heading) != "name"):  # names may repeat
        check_unique(table, heading)
    return Rows(to_objects(table.columns[heading]), table.without(heading))


def _note_duplicates(reading: Reading, graphs: GraphSet, structures: list[str]) -> None:
    copies = defaultdict(list)
    for row, structure in enumerate(structures):
        copies[structure].append(row)
    repeated = [rows for structure, rows in copies.items() if structure and len(rows) > 1]

    def conflicts(values: np.ndarray) -> bool:
        return any(len({v for v in column if v == v}) > 1 for column in values.T.tolist())

    def examples(found: list[list[int]]) -> str:
        return "; ".join(listing(graphs.ids[rows], 4) for rows in found[:3])

    if repeated:
        reading.note(
            f"Duplicate molecules: {len(repeated):,} occur more than once, such as the ids "
            f"{examples(repeated)}. All copies are kept."
        )
    targets = graphs.targets
    if targets and (clashing := [rows for rows in repeated if conflicts(targets.values[rows])]):
        reading.note(
            f"Conflicting labels: {len(clashing):,} of the duplicate molecules have copies that "
            f"disagree, such as the ids {examples(clashing)}.",
            logging.WARNING,
        )
