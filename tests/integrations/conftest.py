import benchmarks.offline  # noqa: F401

import pytest
import torch


@pytest.fixture(scope="module", autouse=True)
def keep_torch_settings():
    """Ultralytics changes these for the whole process."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
