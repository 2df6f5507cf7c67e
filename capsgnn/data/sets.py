"""Packed sets of graphs and of images: what every reader returns and every estimator takes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from capsgnn.data.options import ReadOptions

Kind = Literal["classes", "multilabel", "regression"]
Set = TypeVar("Set", bound="Examples")


@dataclass(frozen=True, eq=False)
class Features:
    """The categories and the numbers on `n` nodes, or on `n` edges.

    Attributes:
        codes: int32 `[n, C]`, indices into each categorical column's values.
        categories: The `C` column names, each with its values as text.
        numbers: float32 `[n, F]`, all finite.
        number_names: The `F` column names.
    """

    codes: np.ndarray
    categories: dict[str, tuple[str, ...]]
    numbers: np.ndarray
    number_names: tuple[str, ...]

    @classmethod
    def none(cls, count: int) -> Features:
        """No columns at all, on `count` rows."""
        return cls(np.zeros((count, 0), np.int32), {}, np.zeros((count, 0), np.float32), ())

    def __getitem__(self, rows: np.ndarray) -> Features:
        return replace(self, codes=self.codes[rows], numbers=self.numbers[rows])


@dataclass(frozen=True, eq=False)
class Targets:
    """What is to be predicted.

    Attributes:
        names: The `T` column names.
        values: `[n, T]`. Classes are one column of class names; the other kinds are floats, with
            NaN for a missing value.
        kind: `"classes"`, `"multilabel"` or `"regression"`.
    """

    names: tuple[str, ...]
    values: np.ndarray
    kind: Kind

    def __getitem__(self, rows: np.ndarray) -> Targets:
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Examples:
    """What sets of graphs and of images share. Indices, a mask or a slice select a subset.

    Attributes:
        source: Where the rows came from, for messages.
        ids: Text that names each row, in input order.
        errors: For each row, why it could not be read, or `""`. Such a row is blank, and its
            targets mean nothing.
        targets: `None` if the rows have no labels.
        split: `"train"`, `"validation"` or `"test"` for each row, if the source says.
        groups: Rows with equal values must stay within one fold.
        smiles: Molecules whose groups are their scaffolds, which are slow to find and so are left
            until the rows are divided.
        metric: The metric that the set's publisher scores it by.
        evaluator: The set's name in the Open Graph Benchmark.
        notes: What was repaired or assumed in reading.
        options: How the source was read.
    """

    source: str
    ids: np.ndarray
    errors: np.ndarray
    targets: Targets | None = None
    split: np.ndarray | None = None
    groups: np.ndarray | None = None
    smiles: np.ndarray | None = None
    metric: str | None = None
    evaluator: str | None = None
    notes: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r}, {len(self)} rows)"

    @property
    def shape(self) -> tuple[int]:
        """`(rows,)`. With it, scikit-learn selects folds as it would from an array."""
        return (len(self),)

    def __getitem__(self: Set, key: Any) -> Set:
        rows = np.atleast_1d(np.arange(len(self))[key])
        columns = {name: getattr(self, name) for name in _ROW_FIELDS}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, **taken, **self._contents(rows))

    def _contents(self, rows: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError


_ROW_FIELDS = ("ids", "errors", "targets", "split", "groups", "smiles")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GraphSet(Examples):
    """Graphs, packed end to end.

    Attributes:
        node_ptr: int64 `[n + 1]`; graph `g` has the nodes from `node_ptr[g]` to `node_ptr[g + 1]`.
        edge_ptr: int64 `[n + 1]`, likewise for edges.
        edge_index: int32 `[2, E]`, sources and targets, counted from 0 within each graph. An
            undirected edge is there in both directions, a self-loop once.
        nodes: The nodes' features.
        edges: The edges' features.
        edge_weight: float32 `[E]`, if the edges have weights.
        directed: Whether an edge's direction means something.
        memo: Only on an estimator's own copy of a set; see `structure.with_memo`.
    """

    node_ptr: np.ndarray
    edge_ptr: np.ndarray
    edge_index: np.ndarray
    nodes: Features
    edges: Features
    edge_weight: np.ndarray | None = None
    directed: bool = False
    memo: dict[bool, np.ndarray] | None = None

    def _contents(self, rows: np.ndarray) -> dict[str, Any]:
        node_ptr, nodes = _segments(self.node_ptr, rows)
        edge_ptr, edges = _segments(self.edge_ptr, rows)
        return {
            "node_ptr": node_ptr,
            "edge_ptr": edge_ptr,
            "edge_index": self.edge_index.take(edges, axis=1),
            "nodes": self.nodes[nodes],
            "edges": self.edges[edges],
            "edge_weight": None if self.edge_weight is None else self.edge_weight[edges],
            "memo": None,
        }


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ImageSet(Examples):
    """Images of one shape.

    Attributes:
        images: `[n, C, H, W]`, uint8 from 0 to 255 or float32.
    """

    images: np.ndarray

    def _contents(self, rows: np.ndarray) -> dict[str, Any]:
        return {"images": self.images[rows]}


def pointers(sizes: Any) -> np.ndarray:
    """Where segments of these sizes start, and where the last one ends.

    >>> pointers([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _segments(ptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pointers of the chosen segments once packed together, and their items' old positions."""
    sizes = ptr[rows + 1] - ptr[rows]
    packed = pointers(sizes)
    positions = np.repeat(ptr[rows] - packed[:-1], sizes)
    positions += np.arange(packed[-1])
    return packed, positions
