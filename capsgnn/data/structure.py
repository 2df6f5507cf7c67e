"""Node features that are computed from a graph's shape alone."""

from dataclasses import replace

import numpy as np

from capsgnn.data.sets import GraphSet
from capsgnn.kernels.cpu.walks import STEPS, describe_nodes

NAMES = "log degree", "log graph size", *[f"return in {steps} steps" for steps in STEPS]


def structure(graphs: GraphSet) -> np.ndarray:
    """`[N, len(NAMES)]`, the same for any numbering of the nodes. Direction is ignored."""
    memo, directed = {} if graphs.memo is None else graphs.memo, bool(graphs.directed)
    if directed not in memo:
        packed = graphs.node_ptr, graphs.edge_ptr, graphs.edge_index
        node_ptr, edge_ptr, edge_index = map(np.ascontiguousarray, packed)
        memo[directed] = describe_nodes(node_ptr, edge_ptr, edge_index, directed)
    return memo[directed]


def with_memo(graphs: GraphSet) -> GraphSet:
    """A copy whose `structure` is computed at most once, however many folds and members ask.

    Copies of the copy share the result, so its edges must not be changed.
    """
    return replace(graphs, memo={}) if graphs.memo is None else graphs


def with_logarithms(graphs: GraphSet) -> GraphSet:
    """Replace the nodes' numbers by their signed logarithms, which tames heavy tails."""
    numbers = graphs.nodes.numbers
    logarithms = np.copysign(np.log1p(np.abs(numbers)), numbers)
    return replace(graphs, nodes=replace(graphs.nodes, numbers=logarithms))
