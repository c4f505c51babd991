"""A benchmark is one contender in one cell. report.py compares the contenders of each cell."""

import ctypes
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch

import rotloss

THREADS = 2
os.environ["RAYON_NUM_THREADS"] = str(THREADS)  # powerboxes
os.environ["YOLO_OFFLINE"] = "true"


def keep_freed_memory() -> None:
    """Otherwise page faults, which come and go with the state of the heap, can be most of a large call. They cost the
    contenders with more temporaries more, so leaving them out does not favour rotloss."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", default="cpu", help="cpu or cuda")
    parser.addoption("--instruction-set", help="one of rotloss.backends().instruction_sets")
    parser.addoption("--default-heap", action="store_true", help="leave glibc's allocator as programs find it")
    parser.addoption("--labels", type=Path, help="a folder of DOTA label files, for the cells with real boxes")


def pytest_configure(config: pytest.Config) -> None:
    torch.set_num_threads(THREADS)
    if platform.libc_ver()[0] == "glibc" and not config.getoption("--default-heap"):
        keep_freed_memory()
    if name := config.getoption("--instruction-set"):
        rotloss.use_instruction_set(name)
    config.option.benchmark_max_time, config.option.benchmark_min_rounds = "0.05", 5


def pytest_benchmark_update_machine_info(config: pytest.Config, machine_info: dict[str, Any]) -> None:
    on_gpu = config.getoption("--device") == "cuda"
    machine_info["rotloss"] = torch.cuda.get_device_name() if on_gpu else rotloss.backends().cpu
    machine_info["torch"] = torch.__version__


@pytest.fixture
def device(request: pytest.FixtureRequest) -> str:
    return str(request.config.getoption("--device"))


@pytest.fixture
def measure(benchmark: Any, device: str) -> Callable[..., Any]:
    def run(
        table: str, cell: str, contender: str, function: Callable[[], Any], threads: int = THREADS, calls: float = 1
    ) -> Any:
        """The time is reported as that of `calls` calls."""

        def on_gpu() -> Any:
            result = function()
            torch.cuda.synchronize()
            return result

        benchmark.group = f"{table}: {cell}"
        benchmark.extra_info.update(table=table, cell=cell, contender=contender, calls=calls)
        torch.set_num_threads(threads)
        try:
            function()  # compiles, and grows the heap
            return benchmark(on_gpu if device == "cuda" else function)
        finally:
            torch.set_num_threads(THREADS)

    return run
