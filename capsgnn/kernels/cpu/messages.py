"""`sum_messages`, straight from the edge list: wide rows make sorting it a loss."""

from typing import Any

import numpy as np

from capsgnn.kernels.cpu.launch import Array, empty, launch
from capsgnn.kernels.cpu.segments import missing_node
from capsgnn.kernels.cpu.vector import LANES, inlined, kernel, load, store

_COST = 8  # of a value that is fetched from afar, in multiply-adds


def _along_edges(lanes: int) -> Any:
    @inlined
    def send(
        h: Array, gates: Array, weights: Array, out: Array, e: int, a: int, b: int, j: int
    ) -> int:
        """`out[b] += h[a] * gates[e] * weights[e]` for whole vectors; returns the next column."""
        weight = load(weights, (e,), 1)
        while j + lanes <= h.shape[1]:
            message = load(h, (a, j), lanes)
            if gates.shape[1]:
                message = message * load(gates, (e, j), lanes)
            store(out, (b, j), load(out, (b, j), lanes) + message * weight)
            j += lanes
        return j

    @inlined
    def credit(h: Array, dout: Array, weight: Any, out: Array, a: int, b: int, j: int) -> int:
        """Likewise `out = h[a] * dout[b] * weight`."""
        while j + lanes <= h.shape[1]:
            store(out, (j,), load(h, (a, j), lanes) * load(dout, (b, j), lanes) * weight)
            j += lanes
        return j

    return send, credit


(_send, _credit), (_send_one, _credit_one) = _along_edges(LANES), _along_edges(1)


@kernel
def _sum(
    start: int, stop: int,
    h: Array, gates: Array, weights: Array, sources: Array, targets: Array, out: Array,
) -> None:  # fmt: skip
    """Each thread reads all the edges, and follows those that end in its own nodes."""
    out[start:stop] = 0.0
    for e in range(len(sources)):
        if start <= targets[e] < stop:
            a, b = np.uint64(sources[e]), np.uint64(targets[e])
            _send_one(h, gates, weights, out, e, a, b, _send(h, gates, weights, out, e, a, b, 0))


@kernel
def _gate_gradients(
    start: int, stop: int, h: Array, dout: Array, weights: Array, edges: Array, out: Array
) -> None:
    for e in range(start, stop):
        a, b, weight = edges[0, e], edges[1, e], weights[e]
        _credit_one(h, dout, weight, out[e], a, b, _credit(h, dout, weight, out[e], a, b, 0))


def _spread(h: Array, gates: Array, weights: Array, sources: Array, targets: Array) -> Array:
    out, work = empty(*h.shape), _COST * len(sources) * h.shape[1]
    launch(_sum, len(h), work, h, gates, weights, sources, targets, out)
    return out


def forward(h: Array, gates: Array, weights: Array, edges: Array) -> Array:
    count = len(gates)
    if (weights.shape, edges.shape) != ((count,), (2, count)) or gates.shape[1] not in (
        0,
        h.shape[1],
    ):
        shapes = [array.shape for array in (h, gates, weights, edges)]
        raise ValueError(f"shapes {shapes} do not fit")
    # Unsigned, so that negative numbers become huge.
    if edges.size and edges.astype(np.int64, copy=False).view(np.uint64).max() >= len(h):
        raise missing_node(edges, len(h))
    return _spread(h, gates, weights, edges[0], edges[1])


def backward(
    gradient: Array, output: Array, h: Array, gates: Array, weights: Array, edges: Array
) -> tuple[Array, Array]:
    dgates, work = empty(*gates.shape), _COST * gates.size
    if gates.size:
        launch(_gate_gradients, len(gates), work, h, gradient, weights, edges, dgates)
    return _spread(gradient, gates, weights, edges[1], edges[0]), dgates
