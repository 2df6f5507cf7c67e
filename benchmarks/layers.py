"""Every layer and routing rule, forward and backward, against its plain transcription."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.generated import random_batch
from benchmarks.measure import apart, side_by_side
from benchmarks.page import Row, versus
from benchmarks.transcriptions import TRANSCRIPTIONS, residual, squash
from capsgnn import layers
from capsgnn.kernels.attention import attend
from capsgnn.kernels.propagation import gcn_layers

# The layer's name, its rule, the input's size, the layer, its input, and the two ways to call it.
Case = tuple[str, str, str, nn.Module, Tensor, Callable[..., Tensor], Callable[..., Tensor]]


def _graph_cases(graphs: int, nodes: int, device: str) -> Iterator[Case]:
    data, size = random_batch(graphs, nodes).to(device), f"{graphs} x {nodes} nodes"
    batch = torch.arange(graphs, device=device).repeat_interleave(nodes)
    sets = {"batch": batch, "num_graphs": graphs}
    capsules = torch.randn(graphs * nodes, 10, 8) / 6
    routed = [(layers.GraphCapsules, rule) for rule in TRANSCRIPTIONS]
    for kind, rule in [*routed, (layers.CoordinateCapsules, "dynamic")]:
        layer = kind(10, 8, 16, 8, rule)
        plain = partial(TRANSCRIPTIONS[rule], layer, **sets)
        yield kind.__name__, rule, size, layer, capsules, plain, partial(layer, **sets)

    readout = layers.CapsuleAggregation(80, 16, 8)
    inner = next(m for m in readout.modules() if isinstance(m, layers.GraphCapsules))
    yield (
        "CapsuleAggregation", "dynamic", size, readout, capsules.flatten(1),
        lambda x: TRANSCRIPTIONS["dynamic"](inner, x.unsqueeze(1), **sets).flatten(1),
        partial(readout, index=batch, dim_size=graphs),
    )  # fmt: skip

    attention = layers.NodeAttention(10, 8)
    yield (
        "NodeAttention", "", size, attention, capsules,
        lambda x: attend.__wrapped__(x, *attention.parameters(), data.ptr),
        partial(attention, **sets),
    )  # fmt: skip

    node = layers.NodeCapsules(7)
    yield (
        "NodeCapsules", "", size, node, data.x,
        lambda x: gcn_layers.__wrapped__(x, *node.parameters(), data.edge_index, None),
        partial(node, edge_index=data.edge_index),
    )  # fmt: skip

    wide = layers.NodeCapsules(7, 5, 4, 16, encoder="residual")
    yield (
        "NodeCapsules, residual", "", size, wide, data.x,
        partial(residual, wide.encoder, edge_index=data.edge_index),
        partial(wide, edge_index=data.edge_index),
    )  # fmt: skip


def _image_cases(batch: int, children: int, channels: int, side: int) -> Iterator[Case]:
    for rule, transcription in TRANSCRIPTIONS.items():
        dense, x = layers.DenseCapsules(children, 8, 10, 16, rule), torch.randn(batch, children, 8)
        size = f"{batch} x {children:,} children"
        yield "DenseCapsules", rule, size, dense, x / 6, partial(transcription, dense), dense

    def by_windows(rule: str, conv: layers.ConvCapsules, maps: Tensor) -> Tensor:
        windows = maps.unfold(1, 3, 2).unfold(2, 3, 2).permute(0, 1, 2, 5, 6, 3, 4)
        return TRANSCRIPTIONS[rule](conv.dense, windows.reshape(-1, 72, 8))

    size = f"{batch} x {side} x {side}"
    for rule in TRANSCRIPTIONS:
        conv, x = (
            layers.ConvCapsules(8, 8, 8, 8, 3, 2, routing=rule),
            torch.randn(batch, side, side, 8, 8),
        )
        yield "ConvCapsules", rule, size, conv, x / 6, partial(by_windows, rule, conv), conv

    primary = layers.PrimaryCapsules(channels, channels // 8, 8, 9, 2)

    def convolve(maps: Tensor) -> Tensor:
        sums = F.conv2d(maps, primary.weight, primary.bias, 2)
        return squash(sums.permute(0, 2, 3, 1).reshape(batch, -1, 8))

    maps = torch.randn(batch, channels, 20, 20)
    yield "PrimaryCapsules", "", f"{batch} x {channels} maps", primary, maps, convolve, primary


def _rows(device: str) -> list[Row]:
    rows = []
    for cases in (
        _graph_cases(32, 18, device),
        _graph_cases(32, 284, device),
        _image_cases(8, 32, 32, 5),
        _image_cases(64, 1152, 256, 13),
    ):
        for name, rule, size, layer, x, plain, ours in cases:
            leaves = [x.to(device).requires_grad_(), *layer.to(device).parameters()]

            def both_ways(call: Callable[..., Tensor], leaves: list[Tensor] = leaves) -> None:
                torch.autograd.grad(call(leaves[0]).square().sum(), leaves, allow_unused=True)

            times = side_by_side(partial(both_ways, plain), partial(both_ways, ours), seconds=0.6)
            rows.append({"Layer": name, "Rule": rule, "Input": size, **versus(*times, "Plain")})
    return sorted(rows, key=lambda row: (row["Layer"], row["Rule"]))


def measure(device: str) -> dict[str, list[Row]]:
    return {"layers": apart(partial(_rows, device))}
