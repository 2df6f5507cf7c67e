import pytest
import torch

from capsgnn.kernels.sparse_maps import DENSEST, break_even, sparse_conv2d
from capsgnn.layers import PrimaryCapsules
from tests.threads import sharing_every_job


@pytest.mark.parametrize(
    ("weight", "stride", "threads", "share"),
    [
        ((256, 256, 9, 9), 2, 2, 1),
        ((256, 256, 9, 9), 2, 6, 2 / 3),
        ((256, 256, 9, 9), 2, 64, 1 / 8),
        ((16, 256, 9, 9), 1, 1, 1 / 2),
        ((256, 256, 1, 1), 1, 1, 0),
        ((256, 256, 3, 3), 2, 1, 0),
    ],
)
def test_zeros_are_skipped_less_readily_where_that_gains_less(weight, stride, threads, share):
    assert break_even(weight, (stride, stride), threads) == pytest.approx(share * DENSEST)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("rectified", [False, True])
def test_zeros_lose_their_gradient_only_on_request(rectified):
    layer = PrimaryCapsules(4, 4, 8, 7, 1, rectified=rectified)
    maps = (torch.randn(2, 4, 9, 9) - 2).relu().requires_grad_()
    layer(maps).sum().backward()
    assert torch.equal(maps.grad != 0, (maps != 0) | (not rectified))


def test_threads_may_differ_in_flushing_subnormal_numbers():
    maps = torch.tensor([1e-40, 0.0, 1.0]).repeat(64, 5, 5, 1)
    with sharing_every_job(2):
        sparse_conv2d(maps, torch.ones(64, 3, 2, 2), 1, 1)  # the other thread starts unflushed
        torch.set_flush_denormal(True)
        try:
            sums = [sparse_conv2d(maps, torch.ones(64, 3, 2, 2), 1, 1) for _ in range(20)]
        finally:
            torch.set_flush_denormal(False)
    assert (torch.stack(sums) == 4).all()


@pytest.mark.parametrize("weight", [(2, 4, 3, 3), (2, 3, 6, 3), (2, 3, 3, 7)])
def test_filters_that_do_not_fit_are_refused(weight):
    with pytest.raises(ValueError, match="do not fit"):
        sparse_conv2d(torch.ones(1, 5, 5, 3), torch.ones(weight), 2, 2)
