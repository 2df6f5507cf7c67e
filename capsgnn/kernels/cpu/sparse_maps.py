"""`sparse_conv2d`, from a list of the values that are not zero.

They are listed by image, row, column and channel, so those under one row of a window are adjacent
in the list. Threads share out blocks of filters, and a block's sums stay in registers along a row.
"""

from typing import Any, NamedTuple

import numpy as np

from capsgnn.kernels.cpu.launch import Array, empty, launch, zeros
from capsgnn.kernels.cpu.vector import full, helper, kernel, lane_sum, load, store

BLOCK = 32
_MAGNITUDE = 0x7FFFFFFF  # a float's bits, less the sign
_COST = 4  # of a value that is fetched from afar, in multiply-adds
_MOST_KEPT = 2**21  # values; a list that is kept escapes activation checkpointing


class Listed(NamedTuple):
    ptr: Array  # where each pixel's values start
    places: Array  # in a row of the maps: column * channels + channel
    values: Array


class Geometry(NamedTuple):
    """The sides of the maps, and the strides."""

    height: int
    width: int
    down: int
    across: int


@kernel
def _count(start: int, stop: int, pixels: Array, counts: Array) -> None:
    for p in range(start, stop):
        count = np.int32(0)
        for c in range(pixels.shape[1]):
            count = np.int32(count + (pixels[p, c] & _MAGNITUDE != 0))
        counts[p] = count


@kernel
def _list(start: int, stop: int, pixels: Array, width: int, listed: Listed) -> None:
    """Each value is written, and a zero is then written over: a branch would be mispredicted."""
    ptr, places, values = listed
    for p in range(start, stop):
        n, c, first = np.uint64(ptr[p]), np.uint64(0), np.uint64(p % width * pixels.shape[1])
        while n < np.uint64(ptr[p + 1]):
            places[n], values[n] = first + c, pixels[p, c]
            n += np.uint64(pixels[p, c] & _MAGNITUDE != 0)
            c += np.uint64(1)


@kernel
def _unlist(start: int, stop: int, listed: Listed, width: int, rows: Array) -> None:
    for r in range(start, stop):
        rows[r] = 0.0
        for n in range(listed.ptr[r * width], listed.ptr[(r + 1) * width]):
            rows[r, listed.places[n]] = listed.values[n]


@helper
def _move(weight: Array, first: int, block: Array, into_block: bool) -> None:
    """Copy between filters `[O, C, h, w]`, from `first` on, and their block `[h, w * C, BLOCK]`."""
    filters, channels, height, width = weight.shape
    for c in range(channels):
        for i in range(height):
            for j in range(width):
                lanes = block[i, j * channels + c]
                for o in range(min(BLOCK, filters - first)):
                    if into_block:
                        lanes[o] = weight[first + o, c, i, j]
                    else:
                        weight[first + o, c, i, j] = lanes[o]


@helper
def _pack(weight: Array, first: int, block: Array) -> None:
    if first + BLOCK > len(weight):
        block[:] = 0.0
    _move(weight, first, block, True)


@kernel
def _convolve(
    start: int, stop: int, listed: Listed, sizes: Geometry, weight: Array, out: Array, block: Array
) -> None:
    (ptr, places, values), (height, width, down, across) = listed, sizes
    for first in range(start * BLOCK, stop * BLOCK, BLOCK):
        _pack(weight, first, block)
        for i in range(weight.shape[2]):
            for b, y, x in np.ndindex(out.shape[:3]):
                p = (b * height + y * down + i) * width + x * across
                left, total = x * across * weight.shape[1], full(0.0, BLOCK)
                for n in range(np.uint64(ptr[p]), np.uint64(ptr[p + weight.shape[3]])):
                    total = total + load(block, (i, places[n] - left, 0), BLOCK) * values[n]
                store(out, (b, y, x, first), load(out, (b, y, x, first), BLOCK) + total)


@kernel
def _differentiate(
    start: int, stop: int, listed: Listed, sizes: Geometry, weight: Array, dout: Array,
    dvalues: Array, dweight: Array, block: Array, dblock: Array,
) -> None:  # fmt: skip
    (ptr, places, values), (height, width, down, across) = listed, sizes
    for first in range(start * BLOCK, stop * BLOCK, BLOCK):
        _pack(weight, first, block)
        dblock[:] = 0.0
        for i in range(weight.shape[2]):
            for b, y, x in np.ndindex(dout.shape[:3]):
                p = (b * height + y * down + i) * width + x * across
                left, passed = x * across * weight.shape[1], load(dout, (b, y, x, first), BLOCK)
                for n in range(np.uint64(ptr[p]), np.uint64(ptr[p + weight.shape[3]])):
                    at = i, places[n] - left, 0
                    store(dblock, at, load(dblock, at, BLOCK) + passed * values[n])
                    found = lane_sum(load(block, at, BLOCK) * passed)
                    store(dvalues, (n,), load(dvalues, (n,), 1) + found)
        _move(dweight, first, dblock, False)


def _listed(maps: Array) -> Listed:
    # As integers, because threads may differ in whether they take subnormal floats for zero.
    pixels, work = maps.view(np.int32).reshape(-1, maps.shape[3]), _COST * maps.size
    ptr = np.zeros(len(pixels) + 1, np.int64)
    launch(_count, len(pixels), work, pixels, ptr[1:])
    ptr.cumsum(out=ptr)
    listed = Listed(ptr, np.empty(ptr[-1], np.uint32), empty(ptr[-1]))
    bits = listed._replace(values=listed.values.view(np.int32))
    launch(_list, len(pixels), work, pixels, maps.shape[2], bits)
    return listed


def output_shape(maps: Any, weight: Any, down: int, across: int) -> tuple[int, int, int, int]:
    (batch, height, width, _), (filters, _, *window) = maps.shape, weight.shape
    return batch, (height - window[0]) // down + 1, (width - window[1]) // across + 1, filters


def _job(listed: Listed, weight: Array, sizes: Geometry) -> tuple[int, int, tuple[int, int, int]]:
    """The number of blocks, the work in all, and a block's shape."""
    filters, channels, height, width = weight.shape
    products = len(listed.values) * filters * height * width // (sizes.down * sizes.across)
    return -(-filters // BLOCK), _COST * (weight.size + products), (height, width * channels, BLOCK)


def forward(kept: dict[str, Any], maps: Array, weight: Array, down: int, across: int) -> Array:
    if min(down, across) < 1:
        raise ValueError(f"strides must be positive; got {down, across}")
    *grid, filters = output_shape(maps, weight, down, across)
    if maps.shape[3] != weight.shape[1] or min(grid[1:]) < 1:
        raise ValueError(f"shapes {[maps.shape, weight.shape]} do not fit")
    listed, sizes = _listed(maps), Geometry(maps.shape[1], maps.shape[2], down, across)
    if len(listed.values) <= _MOST_KEPT:
        kept["listed"] = listed
    blocks, work, block = _job(listed, weight, sizes)
    out = zeros(*grid, blocks * BLOCK)
    launch(_convolve, blocks, work, listed, sizes, weight, out, scratch=(block,))
    return np.ascontiguousarray(out[..., :filters])


def backward(
    kept: dict[str, Any], gradient: Array, output: Array,
    maps: Array, weight: Array, down: int, across: int,
) -> tuple[Array, Array]:  # fmt: skip
    listed, (batch, height, width, channels) = kept.get("listed") or _listed(maps), maps.shape
    sizes = Geometry(height, width, down, across)
    blocks, work, block = _job(listed, weight, sizes)
    dout = np.pad(gradient, [(0, 0)] * 3 + [(0, -len(weight) % BLOCK)])
    dvalues, dweight = zeros(len(listed.values)), empty(*weight.shape)
    launch(
        _differentiate, blocks, 2 * work, listed, sizes, weight, dout, dvalues, dweight,
        totals=(dvalues,), scratch=(block, block),
    )  # fmt: skip
    rows = empty(batch * height, width * channels)
    launch(_unlist, len(rows), _COST * rows.size, listed._replace(values=dvalues), width, rows)
    return rows.reshape(maps.shape), dweight
