"""The Open Graph Benchmark's raw files (Hu et al. 2020): `raw/*.csv.gz` and `split/`."""

import logging
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from capsgnn.data.atom_codes import ATOM_COLUMNS, BOND_COLUMNS
from capsgnn.data.catalogue import OGB_SETS, OgbSet
from capsgnn.data.cells import to_objects
from capsgnn.data.grids import check_length, numbered, read_grid, read_integers
from capsgnn.data.labels import SPLITS, Rows, counting_ids
from capsgnn.data.packing import Graphs, owners, pack_graphs
from capsgnn.data.reading import Reading, listing
from capsgnn.data.sets import GraphSet
from capsgnn.data.sources import File, Folder
from capsgnn.data.tables import Table, find_header, read_table
from capsgnn.errors import InputError


def read(reading: Reading, folder: Folder, files: list[File]) -> GraphSet:
    """Read the set whose `num-node-list.csv` is the one file in `files`."""
    sizes = _read_counts(files[0])
    owner = owners(sizes, files[0].where)
    listed, sources, targets = _read_edges(reading, folder, sizes)
    nodes = _read_features(folder, "node", len(owner), tuple(ATOM_COLUMNS))
    edges = _read_features(folder, "edge", len(sources), tuple(BOND_COLUMNS))
    edges = edges if edges.columns else replace(edges, where=listed.where)
    are_molecules = tuple(nodes.columns) == tuple(ATOM_COLUMNS)
    flat = Graphs(
        owner, sources, targets, nodes, edges, "undirected" if are_molecules else "unstated"
    )

    name, known = _identify(folder, files[0], len(sizes))
    rows, smiles = Rows(counting_ids(len(sizes))), None
    if not reading.options.predicting:
        labels = _read_labels(folder, len(sizes))
        smiles = _read_smiles(reading, folder, len(sizes))
        rows = replace(rows, labels=labels, split=_read_split(folder, len(sizes)))
        rows = replace(rows, kind=known.kind if known else None)
        if labels and not known and not reading.options.target:
            reading.options = replace(reading.options, target=tuple(labels.columns))
    graphs = replace(pack_graphs(reading, rows, flat), smiles=smiles)
    if known is None or graphs.targets is None or reading.options.labels:
        return graphs
    if graphs.targets.kind != known.kind:
        return graphs
    is_whole = len(graphs.targets.names) == known.tasks
    return replace(graphs, metric=known.metric, evaluator=name if is_whole else None)


def _find(folder: Folder, name: str) -> File | None:
    return next(iter(folder.matching(f"/{name}.csv")), None)


def _require(folder: Folder, name: str) -> File:
    if (file := _find(folder, name)) is None:
        raise InputError(f"{folder.where} lacks {name}.csv.gz, which an OGB set needs.")
    return file


def _identify(folder: Folder, file: File, count: int) -> tuple[str | None, OgbSet | None]:
    """The published set that has this one's name and size."""
    words = set(re.split(r"[^a-z0-9]+", f"{folder.name} {file.where}".lower()))
    for name, known in OGB_SETS.items():
        if known.graphs in (count, None) and words & {known.download, name.removeprefix("ogbg-")}:
            return name, known
    return None, None


def _read_counts(file: File) -> np.ndarray:
    table, (counts,) = read_integers(file, 1)
    if counts.min() < 0:
        raise InputError(f"{table.where(int(counts.argmin()))}: a count cannot be negative.")
    return counts.astype(np.int64)


def _read_edges(
    reading: Reading, folder: Folder, sizes: np.ndarray
) -> tuple[Table, np.ndarray, np.ndarray]:
    file = _require(folder, "num-edge-list")
    counts = _read_counts(file)
    if len(counts) != len(sizes):
        raise InputError(f"{file.where} has {len(counts):,} rows for {len(sizes):,} graphs.")
    if not counts.any():
        return Table(file.where, {}, str), counts[:0], counts[:0]
    table, ends = read_integers(_require(folder, "edge"), 2)
    check_length(table, int(counts.sum()), "edges")
    graph = np.repeat(np.arange(len(sizes)), counts)
    unknown = (np.minimum(*ends) < 0) | (np.maximum(*ends) >= sizes[graph])
    reading.reject_items(
        unknown,
        graph,
        lambda edge: (
            f"{table.where(edge)}: the edge {ends[0][edge]}, {ends[1][edge]} names an unknown "
            f"node; its graph has nodes 0 to {sizes[graph[edge]] - 1}."
        ),
    )
    first = (np.cumsum(sizes) - sizes)[graph]
    return table, np.where(unknown, -1, ends[0] + first), ends[1] + first


def _read_features(folder: Folder, what: str, count: int, usual: tuple[str, ...]) -> Table:
    """As in OGB's own loader, whole numbers are categories and decimals are amounts."""
    file = _find(folder, f"{what}-feat")
    if file is None or not count:
        return Table(folder.where, {}, str)
    if re.search(rb"[.a-zA-Z]", file.read()):
        return check_length(read_grid(file, "x", pa.float64()), count, f"{what}s")
    table = check_length(read_grid(file, "label", pa.int32()), count, f"{what}s")
    width = len(table.columns)
    names = usual if width == len(usual) else tuple(numbered("label", width))
    columns = dict(zip(names, table.columns.values(), strict=True))
    return replace(table, columns=columns, categorical=names)


def _read_labels(folder: Folder, count: int) -> Table | None:
    if (file := _find(folder, "graph-label")) is None:
        return None
    table = check_length(read_grid(file, "target", gaps=True), count, "graphs")
    # The table of molecules starts with the targets, under their names.
    if mapping := _find(folder, "mapping/mol"):
        headings = find_header(mapping, ["smiles"]).headings
        names = headings[: headings.index("smiles")] if "smiles" in headings else []
        if len(set(names)) == len(names) == len(table.columns):
            return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
    return table


def _read_smiles(reading: Reading, folder: Folder, count: int) -> np.ndarray | None:
    if (file := _find(folder, "mapping/mol")) is None:
        return None
    table = read_table(file, ["smiles"])
    if (heading := table.find(["smiles"])) and len(table.columns[heading]) == count:
        return to_objects(table.columns[heading])
    reading.note(
        f"{file.where} does not have one SMILES for each graph, so folds will mix scaffolds.",
        logging.WARNING,
    )
    return None


def _read_split(folder: Folder, count: int) -> np.ndarray | None:
    files = folder.matching(r"/split/[^/]+/(train|valid|test)\.csv")
    if not files:
        return None
    if len(schemes := {file.path.parent.name for file in files}) > 1:
        raise InputError(
            f"{folder.where} has several splits, {listing(sorted(schemes))}. Keep one."
        )
    split = np.full(count, "", dtype="<U10")
    for file in files:
        table, (rows,) = read_integers(file, 1)
        bad = (rows < 0) | (rows >= count) | (split.take(rows, mode="clip") != "")
        if bad.any():
            raise InputError(
                f"{table.where(int(bad.argmax()))}: graph {rows[bad.argmax()]} does not exist, "
                "or is in another part of the split too."
            )
        split[rows] = SPLITS[file.path.stem.lower()]
    if (split == "").any():
        raise InputError(
            f"{folder.where}: graph {(split == '').argmax()} is in no part of the split."
        )
    return split
