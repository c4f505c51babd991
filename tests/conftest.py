import sys
from contextlib import suppress

import pytest
import torch

import rotloss
from rotloss import _backends

with suppress(ImportError):  # only tests/properties needs it, and a GPU machine may lack it
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=60,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")

BACKENDS = rotloss.backends()
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
CUDA_ON_CPU = pytest.param(
    "cuda_on_cpu", marks=[pytest.mark.cuda_on_cpu, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
)


def lacks_its_gpu(item):
    return item.get_closest_marker("gpu") and not torch.cuda.is_available()


def repeats_a_cpu_test(item):
    """The reference runs no kernel, so the simulator has nothing to add."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.get_closest_marker("cuda_on_cpu") and parameters.get("lib") is rotloss.reference


def pytest_collection_modifyitems(config, items):
    """Deselects what cannot apply on this machine, so that each skip in the report means something."""
    left_out = {item for item in items if lacks_its_gpu(item) or repeats_a_cpu_test(item)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def simulator():
    """Sends CPU tensors through the CUDA back end, and gives the simulator's settings."""
    from cuda_on_cpu.simulated import SimulatedBackend

    backend, cpu = SimulatedBackend(), _backends.CPU
    _backends.CPU = backend
    torch.use_deterministic_algorithms(True)  # fills new tensors with NaN, so that a missed store shows
    yield backend.settings
    torch.use_deterministic_algorithms(False)
    _backends.CPU = cpu
    backend.settings.most_blocks, backend.settings.load_error, backend.settings.capturing = 0, 0, False


def select(request):
    if request.param == "cuda_on_cpu":
        request.getfixturevalue("simulator")
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture(params=["cpu", CUDA, CUDA_ON_CPU])
def device(request):
    return select(request)


@pytest.fixture(params=["cpu", CUDA])
def real_device(request):
    """For tests that are too large for the simulator, or that are not about the kernels."""
    return request.param


@pytest.fixture(params=[*BACKENDS.instruction_sets, CUDA, CUDA_ON_CPU])
def backend(request):
    """Selects each build of the kernels in turn, and gives its device."""
    if request.param in BACKENDS.instruction_sets:
        rotloss.use_instruction_set(request.param)
    yield select(request)
    rotloss.use_instruction_set(BACKENDS.cpu)


@pytest.fixture(params=[rotloss, rotloss.reference], ids=["kernel", "reference"])
def lib(request):
    return request.param


@pytest.fixture
def set_threads():
    """The kernels must really use that many, or a test of threads would show nothing."""

    def set_threads(count):
        torch.set_num_threads(count)
        assert rotloss.backends().threads == count

    before = torch.get_num_threads()
    yield set_threads
    torch.set_num_threads(before)
