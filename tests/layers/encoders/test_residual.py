import copy

import pytest
import torch
import torch.nn.functional as F

from benchmarks.transcriptions import residual
from capsgnn.layers import NodeCapsules
from capsgnn.layers.encoders.edges import Edges
from capsgnn.layers.encoders.sampling import sample_neighbours
from tests.compare import assert_near

NODES, TYPES = 23, (4, 3)


def random_edges(carried):
    """Degrees on both sides of 6, with repeated edges, loops, an isolated node and unseen types."""
    index = (torch.rand(2, 120) ** 2 * (NODES - 1)).long()
    fields = {
        "edge_weight": torch.randn(120) + 1,
        "edge_attr": torch.randn(120, 3),
        "edge_type": torch.randint(-1, 4, (120, 2)),
    }
    return Edges(index, **{name: fields[name] for name in carried})


def plain(stack, x, edges, samples=None):
    """The equations of the manual, on a dense adjacency `[target, source, channel]`."""
    index, weight, attr, kind = edges
    weight = x.new_ones(index.shape[1]) if weight is None else weight
    gates = x.new_ones(index.shape[1], stack.first.out_features)
    if attr is not None:
        gates = gates + attr @ stack.feature_gates
    if kind is not None:
        hot = [kind[:, [c]] == torch.arange(size) for c, size in enumerate(TYPES)]
        gates = gates + torch.cat(hot, 1).to(x) @ stack.type_gates
    ends = F.one_hot(index, NODES).to(x)
    outgoing, incoming = (6 / (weight.abs() @ ends).clamp(min=6)).sqrt()
    scaled = ends[0] * (outgoing if stack.directed else incoming), ends[1] * incoming
    h = stack.first(x)
    for number, layer in enumerate(stack.layers):
        parts = [h]
        for way, (source, target) in enumerate([scaled, scaled[::-1]][: 1 + stack.directed]):
            factor = weight
            if samples is not None:
                kept, scale = samples[way][number]
                factor = weight * torch.zeros_like(weight).index_add(0, kept, scale.to(x))
            adjacency = torch.einsum("et,es,ec->tsc", target, source, gates * factor[:, None])
            parts.append((adjacency * h).sum(1))
        h = h + layer.output(layer.norm(layer.hidden(torch.cat(parts, 1))).relu())
    return stack.last(h)


def build(edges, capsules=(2, 8), **options):
    carried = {"edge_dim": 3 * (edges.edge_attr is not None)}
    carried["edge_types"] = None if edges.edge_type is None else TYPES
    return NodeCapsules(5, 2, *capsules, encoder="residual", **carried, **options)


def with_gradients(function, layer, x, edges, dtype):
    def leaf(t):
        return (
            t.to(dtype).clone().requires_grad_() if t is not None and t.is_floating_point() else t
        )

    layer, x, edges = copy.deepcopy(layer).to(dtype), leaf(x), Edges(*map(leaf, edges))
    leaves = [x, *layer.parameters(), *[t for t in edges if t is not None and t.requires_grad]]
    torch.manual_seed(1)
    output = function(layer, x, edges).flatten(1)
    direction = torch.arange(output.numel(), dtype=dtype).sin().view_as(output)
    return output, *torch.autograd.grad(output, leaves, direction)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-11)])
@pytest.mark.parametrize("sampler", [None, "neighbours"])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("carried", [(), ("edge_weight",), ("edge_type",), Edges._fields[1:]])
@pytest.mark.parametrize("capsules", [(2, 8), (3, 7)], ids=["fused", "odd width"])
def test_values_and_gradients_match_the_equations(
    capsules, carried, directed, sampler, dtype, tolerance
):
    x, edges = torch.randn(NODES, 5), random_edges(carried)
    layer = build(edges, capsules, directed=directed, sampler=sampler, sample_size=3)

    def reference(layer, x, edges):
        ways = edges, edges.reversed()
        samples = sampler and [sample_neighbours(way, NODES, 3, 2) for way in ways]
        return plain(layer.encoder, x, edges, samples)

    found = with_gradients(lambda layer, x, edges: layer(x, *edges), layer, x, edges, dtype)
    expected = with_gradients(reference, layer, x, edges, torch.float64)
    for a, b in zip(found, expected, strict=True):
        assert_near(a, b, tolerance)


def test_the_benchmarks_time_the_same_equations():
    x, edges = torch.randn(NODES, 5), random_edges(())
    stack = build(edges).encoder
    assert_near(residual(stack, x, edges.edge_index), plain(stack, x, edges), 1e-5)


def test_sampling_by_layers_keeps_a_small_graph_whole():
    x, edges = torch.randn(NODES, 5), random_edges(Edges._fields[1:])
    layer = build(edges, directed=True, sampler="layers", sample_size=NODES)
    assert_near(layer(x, *edges).flatten(1), plain(layer.encoder, x, edges), 1e-5)
