import pytest
import torch
from hypothesis import HealthCheck, settings

import rotloss

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

BACKENDS = rotloss.backends()
NO_CUDA = "no GPU" if not torch.cuda.is_available() else "the CUDA kernels are not built, or do not load"
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not BACKENDS.cuda, reason=NO_CUDA))


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    return request.param


@pytest.fixture(params=[*BACKENDS.instruction_sets, CUDA])
def backend(request):
    """Selects each build of the kernels in turn, and gives its device."""
    if request.param != "cuda":
        rotloss.use_instruction_set(request.param)
    yield "cuda" if request.param == "cuda" else "cpu"
    rotloss.use_instruction_set(BACKENDS.cpu)


@pytest.fixture(params=[rotloss, rotloss.reference], ids=["kernel", "reference"])
def lib(request):
    return request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
