from contextlib import contextmanager
from unittest.mock import patch

import torch

from capsgnn.kernels.cpu import launch


@contextmanager
def sharing_every_job(threads):
    """Run even the smallest job on this many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with patch.object(launch, "_THREAD_COST", 1):
            yield
    finally:
        torch.set_num_threads(before)
