"""Runs a kernel on as many threads as torch uses.

Kernels release the GIL, and each thread calls one on a range. Numba's own threading layers abort
the process after a fork (OpenMP) or when two threads call at once (workqueue).
"""

import ctypes
import functools
import math
import threading
from typing import Any

import numpy as np
import torch

from capsgnn.kernels.cpu.threads import run_shares

Array = np.ndarray[Any, np.dtype[Any]]

# In multiply-adds. Threads take turns at the Python that comes before and after their kernels.
_THREAD_COST = 3_000_000
_SMALL_JOB = 24_000_000  # keeps its scratch
_SMALL = 8192


def empty(*shape: int) -> Array:
    """A float32 array. Where that repays the trouble, it starts on a cache line."""
    size = math.prod(shape)
    return np.empty(shape, np.float32) if size < _SMALL else aligned(shape)


def zeros(*shape: int) -> Array:
    if math.prod(shape) < _SMALL:
        return np.zeros(shape, np.float32)
    array = aligned(shape)
    array.fill(0)
    return array


def aligned(shape: tuple[int, ...]) -> Array:
    """A float32 array that starts on a cache line."""
    memory = np.empty(4 * math.prod(shape) + 64, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64
    return np.ndarray(shape, np.float32, memory, start)


@functools.lru_cache(32)
def _kept_scratch(thread: int, shapes: tuple[tuple[int, ...], ...]) -> list[Array]:
    """For jobs so small that allocating would be a good part of them."""
    return [aligned(shape) for shape in shapes]


def thread_count(work: int) -> int:
    """About the number for which `work / threads + threads * _THREAD_COST` is least."""
    return min(torch.get_num_threads(), math.isqrt(int(work) // _THREAD_COST))


def launch(
    kernel: Any,
    items: int | Array,
    work: int,
    *arguments: Any,
    totals: tuple[Array, ...] = (),
    scratch: tuple[tuple[int, ...], ...] = (),
) -> None:
    """Call `kernel(start, stop, *arguments, *scratch arrays)` on ranges that cover the items.

    Args:
        items: How many there are or, to balance items of unequal size, their offsets.
        work: The multiply-adds in all; small jobs stay on the calling thread.
        totals: Those of `arguments` that every range adds to. Each thread gets its own.
        scratch: Shapes of working arrays, made for each thread.
    """
    count = items if isinstance(items, int) else len(items) - 1
    threads = min(thread_count(work), count)
    if threads < 2:
        if work < _SMALL_JOB:
            return kernel(0, count, *arguments, *_kept_scratch(threading.get_ident(), scratch))
        return kernel(0, count, *arguments, *map(aligned, scratch))

    if isinstance(items, int):
        cuts = [count * share // threads for share in range(threads + 1)]
    else:
        cuts = [0, *items.searchsorted(np.arange(1, threads) / threads * items[-1]).tolist(), count]
    # All is prepared here, because the threads would take turns at it, waking each other.
    apart = [{id(total): zeros(*total.shape) for total in totals} for _ in range(1, threads)]
    given = [
        [*[own.get(id(argument), argument) for argument in arguments], *map(aligned, scratch)]
        for own in [{}, *apart]
    ]
    run_shares(lambda share: kernel(cuts[share], cuts[share + 1], *given[share]), threads)
    for own in apart:
        for total in totals:
            total += own[id(total)]
