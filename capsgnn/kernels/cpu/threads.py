"""Calls a function on torch's own threads.

They keep spinning for milliseconds after each of torch's operations, so threads of any other pool
find the cores taken. `torch_parallel_for`, of torch's stable C interface, gives them work instead.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterator
from ctypes import c_int64
from itertools import repeat

import torch

_PAUSE_SOFT = 1  # of OpenMP's `omp_pause_resource_t`
_Callback = ctypes.CFUNCTYPE(None)  # torch passes three arguments, which C lets a callee ignore


@functools.cache
def _torch() -> ctypes.CDLL:
    # Only Windows does not look for a symbol in the libraries that a module links to.
    return ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)


def _stop_threads() -> None:
    """A forked child would wait forever for GNU OpenMP's threads. They start again on demand."""
    # A process on one thread may be such a child, and would wait here instead.
    if torch.get_num_threads() > 1:
        _torch().omp_pause_resource_all(_PAUSE_SOFT)


if sys.platform == "linux" and torch.backends.openmp.is_available():
    os.register_at_fork(before=_stop_threads)


def run_shares(function: Callable[[int], None], count: int) -> None:
    """Call `function` for each number below `count`, all at once, and raise what any call raises.

    The calls overlap only while they release the GIL.
    """
    shares = iter(range(count))
    errors: list[BaseException] = []

    def work() -> Iterator[None]:
        try:
            yield
            for share in shares:
                function(share)
        except GeneratorExit:
            pass  # torch had fewer threads than shares
        except BaseException as error:
            errors.append(error)

    # ctypes drops what a callback raises, and a signal's handler can raise as any Python function
    # is entered. So each thread calls only built-ins, which resume a generator inside its `try`.
    workers = [work() for _ in range(count)]
    for worker in workers:
        next(worker)
    resume = _Callback(map(next, workers, repeat(None)).__next__)
    if _torch().torch_parallel_for(c_int64(0), c_int64(count), c_int64(1), resume, None):
        raise RuntimeError("torch could not start its threads")
    if errors:
        raise errors[0]
