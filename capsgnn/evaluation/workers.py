"""Run tasks in worker processes that never outlive the process that started them."""

from __future__ import annotations

import gc
import logging
import logging.handlers
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from types import SimpleNamespace
from typing import Any

import torch

Report = Callable[[Any], None]
Work = Callable[[Any, Report], Any]
Workers = dict[Connection, BaseProcess]

SECONDS_TO_STOP = 3


def _can_fork() -> bool:
    """Whether workers can inherit the data, the imports and the compiled kernels.

    Only Linux forks safely, and autograd's device threads do not survive it.
    """
    return sys.platform == "linux" and not torch.accelerator.is_available()


@contextmanager
def start_workers(work: Work, count: int) -> Iterator[Workers]:
    """Start `count` processes that call `work(task, report)`; stop them when the block ends."""
    forking = _can_fork()
    context: Any = multiprocessing.get_context("fork" if forking else "spawn")
    workers: Workers = {}
    with ExitStack() as cleanup:
        for _ in range(count):
            ours, theirs = context.Pipe()
            inherited = work if forking else None
            process = context.Process(target=_serve, args=(theirs, inherited), daemon=True)
            process.start()
            cleanup.callback(_stop, process, ours)
            # With the worker's end open only in the worker, its death ends the pipe.
            theirs.close()
            workers[ours] = process
        if not forking:
            # As an argument, large work would block for ever if its worker died while starting.
            for pipe, process in workers.items():
                with _watching(process):
                    pipe.send(work)
        yield workers


def share_out(workers: Workers, tasks: Iterable[Any], report: Report) -> Iterator[Any]:
    """Give each task to the next free worker, and yield the results as they come.

    What the work reports, logs or raises is reported, logged or raised here.

    Raises:
        ChildProcessError: If a worker dies.
    """
    waiting, free = list(tasks), list(workers)
    while waiting or len(free) < len(workers):
        while waiting and free:
            with _watching(workers[free[-1]]):
                free.pop().send(waiting.pop(0))
        busy = [pipe for pipe in workers if pipe not in free]
        ready: Any = wait(busy)
        for pipe in ready:
            with _watching(workers[pipe]):
                kind, content = pipe.recv()
            if kind == "report":
                report(content)
            elif kind == "log":
                logging.getLogger(content.name).handle(content)
            elif kind == "error":
                error, trace = content
                raise error from RuntimeError(f"in a worker process:\n{trace}")
            else:
                free.append(pipe)
                yield content


@contextmanager
def _watching(process: BaseProcess) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        process.join(SECONDS_TO_STOP)
        raise ChildProcessError(
            f"A worker process died with exit code {process.exitcode}. "
            "If memory ran out, run fewer jobs at once."
        ) from None


def _stop(process: BaseProcess, pipe: Connection) -> None:
    process.terminate()
    pipe.close()
    process.join(SECONDS_TO_STOP)
    process.kill()
    process.join()


def _serve(pipe: Connection, work: Work | None) -> None:
    # The parent answers Ctrl-C for everyone. Its SIGTERM unwinds the work, which tidies its files.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with suppress(EOFError, ConnectionError):
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        # The workers share the cores, and one thread never waits for a pool lost in the fork.
        torch.set_num_threads(1)
        outbox: Any = SimpleNamespace(put_nowait=lambda record: pipe.send(("log", record)))
        log = logging.getLogger("capsgnn")
        log.handlers, log.propagate = [logging.handlers.QueueHandler(outbox)], False
        work = work or pipe.recv()
        # Collections would otherwise visit, and so copy, every page of inherited objects.
        gc.freeze()
        while True:
            task = pipe.recv()
            try:
                result = work(task, lambda news: pipe.send(("report", news)))
            except Exception as error:
                pipe.send(("error", (error, traceback.format_exc())))
            else:
                pipe.send(("result", result))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
