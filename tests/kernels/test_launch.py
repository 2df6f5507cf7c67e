import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch

from capsgnn.kernels.cpu import launch, squash, vector
from capsgnn.kernels.cpu.threads import run_shares
from capsgnn.layers import GraphCapsules


@pytest.fixture
def threaded(monkeypatch):
    monkeypatch.setattr(launch, "_THREAD_COST", 1)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("threads", [1, 2])
def test_kernels_use_as_many_threads_as_torch(threads):
    before, seen, total = torch.get_num_threads(), set(), launch.zeros(1)

    def kernel(start, stop, total):
        seen.add(threading.get_ident())
        total += sum(range(start, stop))

    torch.set_num_threads(threads)
    try:
        launch.launch(kernel, 101, 10**9, total, totals=(total,))
    finally:
        torch.set_num_threads(before)
    assert (len(seen), total[0]) == (threads, 5050)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_every_share_runs_once(threaded, count):
    done = []
    run_shares(done.append, count)
    assert sorted(done) == list(range(count))


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_on_any_thread_reaches_the_caller(threaded, failing):
    with pytest.raises(ZeroDivisionError):
        run_shares(lambda share: 1 / (share - failing), 2)


def test_an_interrupt_during_a_kernel_is_not_lost(threaded):
    with pytest.raises(KeyboardInterrupt):
        run_shares(lambda share: share or signal.raise_signal(signal.SIGINT), 2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_worker_runs_kernels_after_its_parent_has(threaded):
    s = torch.randn(50, 8).numpy()
    expected = squash.forward(s)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(squash.forward, [s]).get(60), expected)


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
