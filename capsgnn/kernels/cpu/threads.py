"""Calls a function on torch's own threads.

They keep spinning for milliseconds after each of torch's operations, so threads of any other pool
find the cores taken. `torch_parallel_for`, of torch's stable C interface, gives them work instead.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from ctypes import c_int64, py_object
from typing import Any

import torch

_Callback = ctypes.CFUNCTYPE(None, c_int64, c_int64, py_object)
_lost_in_fork = False


def _note_fork() -> None:
    """A forked child inherits no threads, and OpenMP would wait for its parent's forever."""
    global _lost_in_fork
    _lost_in_fork |= torch.get_num_threads() > 1


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


@functools.cache
def _parallel_for() -> Any:
    # Only Windows does not look for a symbol in the libraries that a module links to.
    library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, c_int64, c_int64, c_int64, _Callback, py_object)
    return signature(("torch_parallel_for", library))


@_Callback
def _run(start: int, stop: int, context: Any) -> None:
    function, failures = context
    for share in range(start, stop):
        try:
            function(share)
            del failures[share]
        except BaseException as error:  # ctypes would print it and go on
            failures[share] = error


def run_shares(function: Callable[[int], None], count: int) -> None:
    """Call `function` for each number below `count`, all at once, and raise what any call raises.

    The calls overlap only while they release the GIL.
    """
    if _lost_in_fork:
        for share in range(count):
            function(share)
        return
    # A share goes unreported only if an interrupt comes just as `_run` is entered.
    failures: dict[int, Any] = dict.fromkeys(range(count), KeyboardInterrupt)
    if _parallel_for()(0, count, 1, _run, (function, failures)):
        raise RuntimeError("torch could not start its threads")
    if failures:
        raise failures[min(failures)]
