from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

from capsgnn.data import as_graphs
from capsgnn.data.structure import structure, with_logarithms
from capsgnn.kernels.cpu.walks import MOST_NODES
from tests.threads import sharing_every_job
from tests.training.samples import random_graphs

SIZES = [0, 1, 2, 15, 0, 16, 17, 31, 32, 33, 70, 0]


def dense_structure(graph):
    """From powers of the random walk's matrix."""
    size = graph.node_ptr[-1]
    adjacency = np.zeros((size, size))
    np.add.at(adjacency, tuple(graph.edge_index), 1)
    if graph.directed:
        adjacency = adjacency + adjacency.T
    degree = adjacency.sum(1)
    walk = adjacency / degree.clip(1)[:, None]
    returns = [np.linalg.matrix_power(walk, steps).diagonal() for steps in range(2, 13)]
    return np.column_stack([np.log1p(degree), np.log(np.full(size, size)), *returns])


def undirected_graphs():
    graphs = [nx.gnp_random_graph(size, 0.1, seed=size) for size in SIZES]
    for graph in graphs:
        graph.add_edges_from((node, node) for node in list(graph)[::7])
    return as_graphs(graphs)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("make", [undirected_graphs, lambda: random_graphs(SIZES)])
def test_structure_is_that_of_dense_matrix_powers(make, threads):
    graphs = make()
    expected = np.concatenate([dense_structure(graphs[row]) for row in range(len(graphs))])
    has_loops = (graphs.edge_index[0] == graphs.edge_index[1]).any()
    assert (has_loops, (expected[:, 0] == 0).any()) == (True, True)
    with sharing_every_job(threads):
        np.testing.assert_allclose(structure(graphs), expected, atol=1e-5)


def test_empty_graphs_and_lone_nodes_have_only_a_size():
    assert structure(random_graphs([0, 0])).size == 0
    found = structure(as_graphs([nx.empty_graph(3)]))
    np.testing.assert_allclose(found, [[0, np.log(3)] + [0] * 11] * 3, rtol=1e-6)


@pytest.mark.parametrize("make", [undirected_graphs, lambda: random_graphs(SIZES)])
def test_structure_ignores_how_nodes_and_edges_are_numbered(make):
    graph = make()[SIZES.index(70)]
    order = np.random.default_rng(0).permutation(70)
    edge_index = order.argsort().astype(np.int32)[graph.edge_index][:, ::-1]
    found = structure(replace(graph, edge_index=edge_index))
    np.testing.assert_allclose(found, structure(graph)[order], atol=1e-6)


def test_walks_stop_above_8192_nodes_while_degrees_and_sizes_go_on():
    graphs = [nx.empty_graph(size) for size in (MOST_NODES + 1, MOST_NODES, 4)]
    for graph in graphs:
        graph.add_edge(0, len(graph) - 1)
    packed = as_graphs(graphs)
    ends = structure(packed)[packed.node_ptr[1:] - 1]
    np.testing.assert_allclose(ends[:, :2], np.log([[2, 8193], [2, 8192], [2, 4]]), rtol=1e-6)
    assert ends[:, 2:].tolist() == [[0] * 11, *[[1, 0] * 5 + [1]] * 2]


def test_logarithms_keep_the_sign():
    graphs = random_graphs([3], ([], ["charge"]))
    graphs.nodes.numbers[:, 0] = 1 - np.e, 0, np.e**2 - 1
    np.testing.assert_allclose(with_logarithms(graphs).nodes.numbers[:, 0], [-1, 0, 2], rtol=1e-6)
