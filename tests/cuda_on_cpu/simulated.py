"""The library's CUDA back end, on a stand-in driver whose kernels were built for the host."""

import ctypes
import fcntl
import functools
import importlib
import mmap
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11
import torch

from rotloss._backends import CudaBackend
from rotloss._cuda.devices import Devices, open_device
from rotloss._cuda.nvrtc import CompiledKernel
from rotloss._extension import C
from rotloss._native import SparseJob

ROOT = Path(__file__).parent.parent.parent
SOURCES = Path(os.environ.get("ROTLOSS_CUDA_SOURCES", ROOT / "csrc"))  # scripts/plant_faults.py gives others
BUILD = SOURCES.parent / "build" / f"cuda_on_cpu-{sys.implementation.cache_tag}"
STREAM = 0x7F00_0000_0040  # not the default stream, and too large for 32 bits
LIBC = ctypes.CDLL(None)


def write_instances():
    """A source file for each header, with the instances of its kernels that the launchers can ask for."""
    (BUILD / "instances").mkdir(exist_ok=True)
    for header in {header for header, _, _ in C.cuda.catalogue()}:
        names = sorted(name for own, name, _ in C.cuda.catalogue() if own == header)
        calls = "".join(f'  sim::add_kernel("{name}", {name}),\n' for name in names)
        text = f'#include "builtins.h"\n#include "{header}"\nstatic const bool added[] = {{\n{calls}}};\n'
        path = BUILD / "instances" / f"{Path(header).stem}.cpp"
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


@functools.cache
def driver():
    """The stand-in for NVIDIA's driver, as a Python module. Builds what has changed."""
    BUILD.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    settings = {
        "CMAKE_CXX_COMPILER": "g++",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
        "ROTLOSS_SOURCES": SOURCES,
    }
    configure = ["-GNinja", "-S", Path(__file__).parent, "-B", BUILD, *(f"-D{k}={v}" for k, v in settings.items())]
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write_instances()
        for arguments in (configure, ["--build", BUILD]):
            subprocess.run(["cmake", *arguments], env=environment, check=True)
    sys.path.append(str(BUILD))
    return importlib.import_module("cuda_on_cpu_driver")


def without_compiling(header, name):
    """The stand-in needs no code, since it has the host's build of each kernel."""
    return CompiledKernel(name, b"")


def simulated_devices(compile_kernel=without_compiling):
    return Devices(lambda index: open_device(driver().__file__, index, compile_kernel))


class Guarded:
    """Stands for a tensor in a launch: a copy of its memory that begins, or ends, at a page that may not be touched."""

    def __init__(self, tensor, at_start):
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        self.tensor, self.size = tensor, (last + 1) * tensor.element_size() if tensor.numel() else 0
        room = -(-self.size // mmap.PAGESIZE) * mmap.PAGESIZE
        self.memory = mmap.mmap(-1, room + 2 * mmap.PAGESIZE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        for guard in (base, base + mmap.PAGESIZE + room):
            assert LIBC.mprotect(ctypes.c_void_p(guard), mmap.PAGESIZE, 0) == 0
        self.address = base + mmap.PAGESIZE + (0 if at_start else room - self.size)
        ctypes.memmove(self.address, tensor.data_ptr(), self.size)

    def __getattr__(self, name):
        return getattr(self.tensor, name)

    def data_ptr(self):
        return self.address if self.tensor.data_ptr() else 0

    def contents(self):
        return ctypes.string_at(self.address, self.size)

    def store(self, contents):
        """Into the tensor, unless the launch has changed nothing."""
        if contents != ctypes.string_at(self.tensor.data_ptr(), self.size):
            ctypes.memmove(self.tensor.data_ptr(), contents, self.size)


def placed(argument, copies, at_start):
    if isinstance(argument, SparseJob):
        return SparseJob(*(placed(x, copies, at_start) for x in argument))
    if not isinstance(argument, torch.Tensor):
        return argument
    if id(argument) not in copies:
        copies[id(argument)] = Guarded(argument, at_start)
    return copies[id(argument)]


class SimulatedKernels:
    """Runs each job twice, with the threads in opposite orders and the guard pages on opposite sides."""

    def __getattr__(self, name):
        return functools.partial(self.launch, getattr(C.cuda, name))

    def launch(self, kernel, *arguments, **named):
        outcomes, settings = [], driver().settings
        for backwards in (False, True):
            settings.backwards, settings.check_races = backwards, not backwards
            copies = {}
            result = kernel(
                *(placed(x, copies, backwards) for x in arguments),
                **{name: placed(x, copies, backwards) for name, x in named.items()},
            )
            count = result if isinstance(result, int) else None
            outcomes.append((count, [copy.contents() for copy in copies.values()]))
        repeatable = outcomes[0] == outcomes[1]
        assert repeatable, "the order of the threads changed a result"
        for copy, contents in zip(copies.values(), outcomes[0][1], strict=True):
            copy.store(contents)
        return result


class SimulatedBackend(CudaBackend):
    current_stream = staticmethod(lambda index: STREAM)

    def __init__(self):
        super().__init__(simulated_devices())
        self.kernels, self.settings = SimulatedKernels(), driver().settings
        self.settings.stream = STREAM
