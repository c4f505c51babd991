"""Where kernels run. All that differs between the CPU and a GPU is in these two classes."""

from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor, get_num_threads

from . import _torch
from ._cuda import nvrtc
from ._cuda.devices import GPUS, Devices
from ._extension import C
from ._formulas import Formula
from ._memory import machine_memory

_SURELY_FITS = 2**26  # numbers in a result


class NmsSetup(NamedTuple):
    """What a back end's NMS kernel needs beside the boxes."""

    scores: Tensor  # contiguous, in a type that it reads
    order: Tensor | None = None  # the rows, best score first, for a kernel that does not sort
    workspace: Tensor | None = None


class Backend:
    """The CPU. In each method, ``like`` is any tensor on the job's device."""

    scores_clusters = True  # does the NMS kernel score the clusters that it fuses?

    def __init__(self, kernels: Any) -> None:
        self.kernels = kernels  # the functions of csrc/python/kernels.h

    def executor(self, like: Tensor) -> Any:
        """What runs a job: here, a number of threads."""
        return get_num_threads()

    def is_surely_one(self, number: Tensor) -> bool:
        """False wherever reading the number would mean waiting for a device."""
        return number.item() == 1

    def workspace(self, like: Tensor, dtype: torch.dtype, size: int) -> Tensor | None:
        """Memory for a kernel's own use. The CPU's kernels allocate theirs."""
        return None

    def memory(self) -> int:
        """The bytes beyond which a result is refused: Linux can grant more, and kill the process as it is filled."""
        return machine_memory()

    def allocate(self, like: Tensor, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
        """A result that may be far larger than the inputs."""
        count = prod(shape)
        if count > _SURELY_FITS and count * dtype.itemsize > self.memory():
            raise torch.OutOfMemoryError(
                f"a result of shape {tuple(shape)} needs {count * dtype.itemsize / 2**30:,.1f} GiB and this machine "
                f"has {self.memory() / 2**30:,.1f} GiB of memory; pass the boxes in slices"
            )
        if shape and dtype is like.dtype:
            return like.new_empty(*shape)  # torch reads these arguments in two thirds of the time
        return like.new_empty(shape, dtype=dtype)

    def set_up_nms(self, formula: Formula, boxes: Tensor, scores: Tensor, fuses: bool) -> NmsSetup:
        return NmsSetup((scores if scores.dtype is torch.float32 else scores.double()).contiguous())


class CudaBackend(Backend):
    current_stream = staticmethod(_torch.current_stream)
    scores_clusters = False

    def __init__(self, devices: Devices) -> None:
        super().__init__(C.cuda)
        self.devices = devices

    def executor(self, like: Tensor) -> Any:
        """The GPU and its current stream."""
        index = like.get_device()
        return self.devices[index], self.current_stream(index)

    def is_surely_one(self, number: Tensor) -> bool:
        return False

    def workspace(self, like: Tensor, dtype: torch.dtype, size: int) -> Tensor | None:
        return like.new_empty(size, dtype=dtype)

    def memory(self) -> int:
        """No limit of ours, since a GPU's allocator refuses by itself."""
        return 2**62

    def set_up_nms(self, formula: Formula, boxes: Tensor, scores: Tensor, fuses: bool) -> NmsSetup:
        order = (scores + 0).sort(descending=True, stable=True).indices  # adding 0 turns -0 into 0
        size = self.kernels.nms_workspace(
            position=formula.traits.position, is_double=boxes.dtype is torch.float64, rows=len(boxes), fuses=fuses
        )
        return NmsSetup(scores.to(boxes.dtype).contiguous(), order, self.workspace(boxes, torch.uint8, size))


CPU, CUDA = Backend(C.cpu), CudaBackend(GPUS)


def backend_of(tensor: Tensor) -> Backend:
    return CPU if tensor.is_cpu else CUDA


class Backends(NamedTuple):
    """What this installation runs on."""

    cpu: str
    """The instruction set in use."""
    instruction_sets: tuple[str, ...]
    """Those that this processor can run, best first."""
    cuda_version: str | None
    """The version of the NVRTC that compiles the CUDA kernels, or None if torch has brought none. It needs no GPU."""
    cuda: bool
    """Do the CUDA kernels run on the current GPU?"""
    threads: int
    """How many threads share a large call on the CPU: torch's number, or 1 where its threads cannot be had."""


def backends() -> Backends:
    """Reports the back ends, the instruction set and the threads in use.

    The CPU kernels use ``torch.get_num_threads()`` threads, but one in a forked child.
    """
    cuda = torch.cuda.is_available() and not GPUS.obstacle(torch.cuda.current_device())
    sets, threads = tuple(C.cpu.instruction_sets()), C.cpu.team_size(get_num_threads())
    return Backends(C.cpu.instruction_set(), sets, nvrtc.version_text(), cuda, threads)


def use_instruction_set(name: str) -> None:
    """Makes the whole process run the CPU kernels built for one of ``backends().instruction_sets``."""
    C.cpu.use_instruction_set(name)


@_torch.constant_when_compiling
def has_kernels(device: torch.device) -> bool:
    return GPUS.can_run(device.index) if device.type == "cuda" else device.type in ("cpu", "meta")
