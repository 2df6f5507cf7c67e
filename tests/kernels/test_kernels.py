"""Each CPU kernel against the plain torch function that defines it."""

from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capsgnn.kernels.attention import attend
from capsgnn.kernels.cpu import routing
from capsgnn.kernels.embedding import degree_codes, embed
from capsgnn.kernels.margin import margin
from capsgnn.kernels.messages import sum_messages
from capsgnn.kernels.perceptron import add_perceptron, fused_perceptron
from capsgnn.kernels.propagation import gcn, gcn_layers
from capsgnn.kernels.reconstruction import reconstruction_error
from capsgnn.kernels.routing import pool_votes
from capsgnn.kernels.segments import segment_sum
from capsgnn.kernels.sparse_maps import sparse_conv2d
from capsgnn.kernels.squash import squash
from tests.compare import assert_near, assert_same_function, offsets
from tests.threads import sharing_every_job

# Around the vector widths, the four-row blocks and the 128-row tiles.
widths = st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 24, 33])
graph_sizes = st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 31, 128, 131]), min_size=1, max_size=4)


@pytest.fixture(scope="module", autouse=True, params=[1, 3], ids="{} threads".format)
def threads(request):
    with sharing_every_job(request.param):
        yield


def check(operation, *inputs, constants=(), tolerance=2e-5):
    """In float64 an operation is its plain definition."""

    def function(*leaves):
        return operation(*leaves, *constants)

    assert_same_function(function, function, *inputs, tolerance=tolerance)


@given(st.integers(0, 9), widths)
def test_squash(rows, dim):
    check(squash, torch.randn(2, rows, dim))


@given(graph_sizes, widths)
def test_segment_sum(sizes, width):
    check(segment_sum, torch.randn(sum(sizes), width), constants=[offsets(sizes)])


@pytest.mark.parametrize("large_set", [0, 10**6], ids=["large sets", "small sets"])
@given(
    graph_sizes,
    st.integers(1, 5),
    widths,
    widths,
    widths,
    st.tuples(st.booleans(), st.booleans(), st.sampled_from([0.0, 0.5, 1.0]), st.booleans()),
)
def test_pool_votes(large_set, sizes, channels, dim, out_dim, parents, flags):
    def pool(children, weight, v, bias):
        return pool_votes(children, weight, v, bias, offsets(sizes), *flags)

    children = torch.randn(sum(sizes), channels, dim)
    weight = torch.randn(channels, parents, dim, out_dim) / (dim * out_dim) ** 0.5
    with mock.patch.object(routing, "_LARGE_SET", large_set):
        for most_kept in 0, 10**9:
            with mock.patch.object(routing, "_MOST_KEPT", most_kept):
                check(
                    pool,
                    children,
                    weight,
                    torch.randn(len(sizes), parents, out_dim),
                    weight[..., 0, 0],
                )


def test_pool_votes_takes_huge_logits():
    def pool(children, weight, v):
        return pool_votes(children, weight, v, v[0, :, :2].T, offsets([9]), False, True, 0.0, False)

    check(pool, 1e4 * torch.randn(9, 2, 8), torch.randn(2, 5, 8, 8), torch.randn(1, 5, 8))


@given(graph_sizes, widths, st.sampled_from([1, 5, 8, 16, 20]), widths)
def test_attend(sizes, channels, dim, hidden):
    width = channels * dim
    weights = torch.randn(width, hidden) / width**0.5, torch.randn(hidden)
    scores = torch.randn(hidden, channels) / hidden**0.5
    capsules = torch.randn(sum(sizes), channels, dim)
    check(attend, capsules, *weights, scores, constants=[offsets(sizes)], tolerance=2e-4)


@given(
    st.sampled_from([0, 1, 5, 131, 300]),
    st.integers(0, 6),
    widths,
    st.integers(1, 3),
    st.booleans(),
)
def test_gcn(nodes, degree, width, layers, weighted):
    edge_index = torch.randint(max(nodes, 1), (2, nodes * degree))  # directed, loops, repeats
    edge_weight = torch.randn(nodes * degree) if weighted else None
    weights = torch.randn(layers - 1, width, width) / width**0.5
    inputs = torch.randn(nodes, 11), torch.randn(11, width) / 3, weights, torch.randn(layers, width)
    check(gcn, *inputs, constants=[edge_index, edge_weight])


@pytest.mark.parametrize("size", [1e-30, 1e-6, 1e-2, 1, 30, 1e30])
def test_tanh_keeps_its_relative_precision(size):
    z, no_edges = size * torch.randn(40, 16), torch.empty(2, 0, dtype=torch.long)
    found = gcn(z, torch.eye(16), torch.empty(0, 16, 16), torch.zeros(1, 16), no_edges, None)
    torch.testing.assert_close(found, z.tanh(), rtol=1e-6, atol=0)


@given(st.integers(0, 40), widths, st.booleans())
def test_embed(nodes, width, scaled):
    codes = torch.randint(-2, 6, (nodes, 3))
    scales = torch.rand(nodes, 3) if scaled else None
    check(embed, torch.randn(8, width), constants=[codes, offsets([4, 1, 3]), scales])


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("eager", [False, True])
def test_degree_codes(directed, eager):
    edge_index = torch.tensor([[1, 2, 3, 0, 3], [0, 0, 0, 1, 3]])
    with mock.patch("capsgnn.kernels.embedding.is_eager", return_value=eager):
        codes = degree_codes(edge_index, 5, 2, directed)
    incoming, outgoing = [2, 1, 0, 1, 0], [1, 1, 1, 2, 0]
    assert codes.T.tolist() == [incoming, *[outgoing] * directed, [0] * 5]


@given(st.sampled_from([0, 1, 5, 131, 260]), st.sampled_from([7, 16, 48]), widths)
def test_add_perceptron(nodes, width, sums):
    shapes = (nodes, width), (nodes, sums), (width, width + sums), width, width, (width, width)
    check(add_perceptron, *map(torch.randn, (*shapes, width)))


@given(st.sampled_from([1, 5, 131]), st.integers(0, 6), widths, st.booleans())
def test_sum_messages(nodes, degree, width, gated):
    edges = nodes * degree
    inputs = torch.randn(nodes, width), torch.randn(edges, width * gated)
    check(sum_messages, *inputs, constants=[torch.randn(edges), torch.randint(nodes, (2, edges))])


@given(graph_sizes, st.booleans())
def test_reconstruction_error(sizes, with_features):
    x = torch.cat([torch.randint(2, (sum(sizes), 3)), torch.randn(sum(sizes), 1)], 1)
    constants = x if with_features else None, torch.randint(-1, 6, (sum(sizes), 2))
    present = torch.tensor([0, 1, 1, torch.nan])[torch.randint(4, (len(sizes), 3))]
    bins = 4 * with_features + 12
    inputs = [
        torch.randn(shape) / 3 for shape in [(len(sizes), 3, 5), (5, 19), 19, (19, bins), bins]
    ]
    check(
        reconstruction_error,
        *inputs,
        constants=[present, *constants, offsets([3, 9]), offsets(sizes)],
    )


@given(st.integers(0, 9), widths)
def test_margin(batch, classes):
    present = torch.tensor([0, 1, 0.3, torch.nan])[torch.randint(4, (batch, classes))]
    check(margin, torch.rand(batch, classes), constants=[present, 0.8, 0.2, 0.7])


@given(
    st.tuples(st.integers(0, 3), widths, st.sampled_from([1, 31, 32, 33, 100])),
    st.tuples(*[st.integers(1, 5)] * 4),
    st.tuples(*[st.integers(1, 3)] * 2),
    st.sampled_from([0.0, 0.05, 0.5, 1.0]),
)
def test_sparse_conv2d(counts, sides, stride, density):
    (batch, channels, filters), (height, width, below, beside) = counts, sides
    maps = torch.randn(batch, height + below - 1, width + beside - 1, channels)
    maps *= torch.rand_like(maps) < density
    check(sparse_conv2d, maps, torch.randn(filters, channels, height, width), constants=stride)


def examples():
    def leaves(*shapes):
        return [torch.randn(shape, requires_grad=True) for shape in shapes]

    ptr, codes = offsets([2, 0, 3]), torch.randint(3, (5, 2))
    return {
        squash: leaves((5, 3)),
        segment_sum: [*leaves((5, 3)), ptr],
        pool_votes: [
            *leaves((5, 2, 3), (2, 6, 3, 4), (3, 6, 4), (2, 6)),
            ptr,
            True,
            False,
            1.0,
            True,
        ],
        attend: [*leaves((5, 2, 3), (6, 4), (4,), (4, 2)), ptr],
        gcn_layers: [
            *leaves((5, 3), (3, 16), (1, 16, 16), (2, 16)),
            torch.randint(5, (2, 9)),
            None,
        ],
        embed: [*leaves((6, 4)), codes, offsets([3, 3]), torch.rand(5, 2)],
        reconstruction_error: [
            *leaves((3, 2, 4), (4, 5), (5,), (5, 6), (6,)),
            torch.eye(3, 2),
            None,
            codes,
            offsets([3, 3]),
            ptr,
        ],
        sum_messages: [*leaves((5, 3), (9, 3)), torch.rand(9), torch.randint(5, (2, 9))],
        fused_perceptron: [*leaves((5, 16), (5, 3), (16, 19), (16,), (16,), (16, 16), (16,))],
        sparse_conv2d: [*leaves((2, 6, 5, 3), (4, 3, 3, 2)), 2, 1],
        margin: [*leaves((3, 2)), torch.eye(3, 2), 0.9, 0.1, 0.5],
    }


every_operation = pytest.mark.parametrize("operation", examples(), ids=lambda f: f.__name__)


@every_operation
def test_operators_pass_opcheck(operation):
    operator = getattr(torch.ops.capsgnn, operation.__name__)
    assert set(torch.library.opcheck(operator, examples()[operation]).values()) == {"SUCCESS"}


@every_operation
def test_nan_is_passed_on(operation):
    first, *rest = examples()[operation]
    assert operation(first * torch.nan, *rest).isnan().any()


@every_operation
def test_a_second_backward_pass_gives_the_same_gradient(operation):
    first, *rest = examples()[operation]
    total = operation(first, *rest).square().sum()
    once, again = (torch.autograd.grad(total, first, retain_graph=True)[0] for _ in range(2))
    assert_near(again, once, 1e-6)


@every_operation
def test_changing_an_input_in_place_is_noticed(operation):
    first, *rest = examples()[operation]
    total = operation(first, *rest).sum()
    first.detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@every_operation
def test_second_derivatives_and_torch_func_work(operation):
    first, *rest = examples()[operation]

    def energy(x):
        return operation(x, *rest).square().sum()

    def slope(x):
        return torch.autograd.grad(energy(x), x, create_graph=True)[0]

    assert_same_function(slope, slope, first, tolerance=1e-3)
    assert_near(torch.func.grad(energy)(first), slope(first), 1e-4)


@pytest.mark.parametrize("ptr", [[0, 9], [1, 5], [0, 4, 2, 5], [0, 3], []])
@pytest.mark.parametrize("operation", [segment_sum, pool_votes, attend, reconstruction_error])
def test_a_wrong_ptr_is_refused(operation, ptr):
    arguments = examples()[operation]
    arguments[4 if operation is pool_votes else -1] = torch.tensor(ptr, dtype=torch.long)
    with pytest.raises(ValueError, match="ptr must rise from 0 to the number of nodes, 5"):
        operation(*arguments)


@pytest.mark.parametrize("node", [-1, 5])
def test_an_edge_to_a_missing_node_is_refused(node):
    arguments = examples()[gcn_layers]
    arguments[4][0, 4] = node
    with pytest.raises(IndexError, match="edge_index must hold node numbers from 0 to 4"):
        gcn_layers(*arguments)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_messages_are_checked_and_summed_at_either_index_width(dtype):
    h, gates, edges = torch.eye(3), torch.empty(3, 0), torch.tensor([[0, 1, 2], [1, 2, 0]])
    assert torch.equal(sum_messages(h, gates, torch.ones(3), edges.to(dtype)), h.roll(1, 0))
    with pytest.raises(IndexError, match="from 0 to 2; got -1 to 1"):
        sum_messages(h, gates, torch.ones(3), edges.to(dtype) - 1)


@pytest.mark.parametrize(
    ("bounds", "scales"), [([0, 9, 4], None), ([-9, 2, 4], None), ([0, 2, 4], torch.ones(1, 2))]
)
def test_embed_refuses_what_would_take_it_outside_its_arrays(bounds, scales):
    with pytest.raises(ValueError, match="do not fit"):
        embed(torch.ones(4, 3), torch.ones(5, 2).long(), torch.tensor(bounds), scales)


def test_reconstruction_refuses_features_of_no_nodes():
    arguments = examples()[reconstruction_error]
    arguments[6], arguments[8] = torch.empty(0, 1), torch.zeros_like(arguments[8])
    with pytest.raises(ValueError, match="do not fit"):
        reconstruction_error(*arguments)
