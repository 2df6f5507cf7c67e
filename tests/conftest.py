import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.threads import torch_threads

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def one_thread():
    """As in a forked child. Results are the same bit for bit only on as many threads."""
    with torch_threads(1):
        yield


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that $CAPSGNN_DATA names."""
    if "CAPSGNN_DATA" not in os.environ:
        pytest.skip("CAPSGNN_DATA is not set")
    return Path(os.environ["CAPSGNN_DATA"]).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
