from contextlib import contextmanager
from unittest.mock import patch

import torch

from capsgnn.kernels.cpu import launch


@contextmanager
def torch_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def sharing_every_job(threads):
    """Run even the smallest job on this many threads."""
    with torch_threads(threads), patch.object(launch, "_THREAD_COST", 1):
        yield
