"""Builds the extension with CMake and ninja. docs/install.md describes the environment variables."""

import importlib.metadata
import os
import re
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA = os.environ.get("ROTLOSS_CUDA") or "auto"
MODES = {"auto": "AUTO", "1": "ON", "0": "OFF", "pypi": "ON"}
if CUDA not in MODES:
    sys.exit(f"ROTLOSS_CUDA must be one of {', '.join(MODES)}, got {CUDA!r}")
NVCC_PACKAGES = ["nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-runtime", "nvidia-cuda-cccl"]


def architectures() -> str:
    """TORCH_CUDA_ARCH_LIST in CMake's spelling. By default every major architecture, and PTX for later ones."""
    found = []
    for entry in os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split():
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            sys.exit(f"TORCH_CUDA_ARCH_LIST must hold entries such as 8.6 or 9.0+PTX, got {entry!r}")
        found.append(match[1] + match[2] + ("" if match[3] else "-real"))
    return ";".join(found) or "all-major"


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": Path(self.get_ext_fullpath(ext.name)).resolve().parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "ROTLOSS_CUDA": MODES[CUDA],
        }
        if CUDA != "0":
            settings["CMAKE_CUDA_ARCHITECTURES"] = architectures()
        if CUDA == "pypi":
            root = importlib.metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13")
            settings["CMAKE_CUDA_COMPILER"] = f"{root}/bin/nvcc"
            os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, [f"{root}/lib", os.environ.get("LIBRARY_PATH")]))
        # --fresh, because an earlier build's cache names tools in an isolated environment that is gone.
        self.spawn(["cmake", "--fresh", "-GNinja", "-B", self.build_temp, *(f"-D{k}={v}" for k, v in settings.items())])
        self.spawn(["cmake", "--build", self.build_temp])


setup(
    ext_modules=[Extension("rotloss._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    setup_requires=[f"{name}==13.0.*" for name in NVCC_PACKAGES] if CUDA == "pypi" else [],
)
