import gc
import multiprocessing
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch

from capsgnn.kernels.cpu import launch, squash, vector
from capsgnn.kernels.cpu.threads import run_shares
from capsgnn.layers import GraphCapsules
from tests.threads import sharing_every_job


@pytest.fixture
def threaded():
    with sharing_every_job(2):
        yield


@pytest.mark.parametrize("threads", [1, 2])
def test_kernels_use_as_many_threads_as_torch(threads):
    seen, total, together = set(), launch.zeros(1), threading.Barrier(threads)

    def kernel(start, stop, total):
        together.wait(60)
        seen.add(threading.get_ident())
        total += sum(range(start, stop))

    with sharing_every_job(threads):
        launch.launch(kernel, 101, 10**9, total, totals=(total,))
    assert (len(seen), total[0]) == (threads, 5050)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_every_share_runs_once(threaded, count):
    done = []
    run_shares(done.append, count)
    assert sorted(done) == list(range(count))


def test_spare_workers_keep_nothing_alive(threaded):
    def function(share):
        pass

    kept = weakref.ref(function)
    gc.disable()
    try:
        run_shares(function, 5)
        del function
        assert kept() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_on_any_thread_reaches_the_caller(threaded, failing):
    with pytest.raises(ZeroDivisionError):
        run_shares(lambda share: 1 / (share - failing), 2)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timer signals")
def test_what_a_signal_handler_raises_reaches_the_caller(threaded):
    """Whenever the signal comes. A plain callback would lose it on entry."""
    fired = []

    def leave(number, frame):
        fired.append(number)
        raise SystemExit

    def work_until_signalled():
        signal.setitimer(signal.ITIMER_PROF, 1e-4)
        while not fired:
            run_shares(abs, 2)

    before = signal.signal(signal.SIGPROF, leave)
    try:
        for _ in range(50):
            fired.clear()
            with pytest.raises(SystemExit):
                work_until_signalled()
    finally:
        signal.signal(signal.SIGPROF, before)


def kernel_and_torch(s):
    return squash.forward(s), torch.ones(10**6).sum().item()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_both_sides_of_a_fork_use_threads_after_the_parent_has(threaded):
    s = torch.randn(50, 8).numpy()
    expected = kernel_and_torch(s)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply_async(kernel_and_torch, [s]).get(60), expected)
    np.testing.assert_equal(kernel_and_torch(s), expected)


def test_several_threads_can_call_at_once(threaded):
    layer, capsules = GraphCapsules(4, 8, 5, 8), torch.randn(500, 4, 8)
    expected = layer(capsules)
    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(found, expected) for found in pool.map(layer, [capsules] * 16))


def test_kernels_are_cached_on_disk():
    squash.forward(np.ones((1, 1), np.float32))
    assert squash._forward._cache.load_overload(
        squash._forward.signatures[0], squash._forward.targetctx
    )


def test_a_kernel_runs_where_no_folder_can_hold_its_cache(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    double = vector.kernel(lambda x: 2 * x)
    assert (double(4), double.stats.cache_path) == (8, None)
