"""NVIDIA's run-time compiler, which every CUDA build of torch brings in the version that suits its driver."""

import ctypes
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .._extension import C

CannotLoad: type[RuntimeError] = C.cuda.CannotLoad
"""The kernels cannot be compiled or loaded, and trying again will not help. Its text names the cause."""

_OUT_OF_MEMORY = 1
_FOLDERS = ("torch/lib", "nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/*")  # the last two are for Windows


class CompiledKernel(NamedTuple):
    symbol: str  # the mangled name
    image: bytes  # a cubin, or PTX


def _strings(texts: Iterable[str]) -> Any:
    encoded = [text.encode() for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


@contextmanager
def _restoring_the_locale() -> Iterator[None]:
    """NVRTC 11 leaves its caller's thread in the C locale, where Python's ``open`` takes every file for ASCII."""
    if sys.platform != "linux":
        yield
        return
    use_locale = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("uselocale", ctypes.CDLL(None)))
    before = use_locale(None)
    try:
        yield
    finally:
        use_locale(before)


class Nvrtc:
    def __init__(self, library: Path | str) -> None:
        # NVRTC opens its builtins by their bare name, which the system finds only once they are loaded.
        if isinstance(library, Path):
            for builtins in library.parent.glob("*nvrtc-builtins*"):
                if builtins.suffix != ".a" and ".alt." not in builtins.name:
                    ctypes.CDLL(str(builtins))
        self._library = ctypes.CDLL(str(library))
        self._library.nvrtcGetErrorString.restype = ctypes.c_char_p

        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self._call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
        self._call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
        self._call("nvrtcGetSupportedArchs", known := (ctypes.c_int * count.value)())
        self.version = f"{major.value}.{minor.value}"
        self.architectures: list[int] = sorted(known)  # such as 86 for compute capability 8.6

    def target_for(self, architecture: int) -> str:
        """Machine code; or, if this NVRTC does not know the GPU, an earlier one's PTX for the driver to compile."""
        if architecture in self.architectures:
            return f"sm_{architecture}"
        if earlier := [known for known in self.architectures if known < architecture]:
            return f"compute_{earlier[-1]}"
        raise CannotLoad(
            f"torch's NVRTC {self.version} compiles for compute capability {self.architectures[0] / 10} and later, and "
            f"this GPU has {architecture / 10}. Install a build of torch for an earlier CUDA"
        )

    def compile(
        self, source: str, headers: Mapping[str, str], name: str, target: str, options: Sequence[str]
    ) -> CompiledKernel:
        """The kernel of this C++ name, which may be an instance of a template."""
        program, symbol = ctypes.c_void_p(), ctypes.c_char_p()
        texts, names = _strings(headers.values()), _strings(headers)
        self._call(
            "nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"rotloss.cu", len(names), texts, names
        )
        try:
            self._call("nvrtcAddNameExpression", program, name.encode())
            arguments = _strings([*options, f"--gpu-architecture={target}"])
            try:
                with _restoring_the_locale():
                    self._call("nvrtcCompileProgram", program, len(arguments), arguments)
            except CannotLoad as error:
                log = self._output(program, "ProgramLog").rstrip(b"\0\n").decode(errors="replace")
                raise CannotLoad(f"NVRTC {self.version} does not compile {name} for {target}: {log[:2000]}") from error
            self._call("nvrtcGetLoweredName", program, name.encode(), ctypes.byref(symbol))
            image = self._output(program, "CUBIN" if target.startswith("sm_") else "PTX")
            return CompiledKernel((symbol.value or b"").decode(), image)
        finally:
            self._library.nvrtcDestroyProgram(ctypes.byref(program))

    def _output(self, program: ctypes.c_void_p, kind: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"nvrtcGet{kind}Size", program, ctypes.byref(size))
        self._call(f"nvrtcGet{kind}", program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    def _call(self, function: str, *arguments: Any) -> None:
        if error := getattr(self._library, function)(*arguments):
            text = f"{function} failed with {self._library.nvrtcGetErrorString(error).decode()}"
            raise MemoryError(text) if error == _OUT_OF_MEMORY else CannotLoad(text)


def _find_library(cuda_major: str) -> Path | str:
    """NVRTC's path in torch's wheel or in NVIDIA's. Failing that its bare name, for conda and for a toolkit."""
    abi = "11.2" if cuda_major == "11" else cuda_major
    name = f"nvrtc64_{abi.replace('.', ''):0<3}_0.dll" if sys.platform == "win32" else f"libnvrtc.so.{abi}"
    packages = Path(torch.__file__).parent.parent
    return next((path for folder in _FOLDERS for path in packages.glob(f"{folder}/{name}")), name)


@functools.cache
def of_torch() -> Nvrtc:
    if torch.version.hip:
        raise CannotLoad("it has no kernels for ROCm")
    if not torch.version.cuda:
        raise CannotLoad("this build of torch has no CUDA")
    try:
        return Nvrtc(_find_library(torch.version.cuda.split(".")[0]))
    except OSError as error:
        raise CannotLoad(
            f"the NVRTC of torch's CUDA {torch.version.cuda} does not load ({error}). Reinstall torch"
        ) from error


def version_text() -> str | None:
    try:
        return of_torch().version
    except CannotLoad:
        return None
