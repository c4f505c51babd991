"""Builds the extension with CMake and ninja. docs/install.md describes the environment variables."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MODES = ("auto", "1", "0", "pypi")
NVCC_PACKAGES = ["nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-runtime", "nvidia-cuda-cccl"]
FAMILIES = {  # the names that torch accepts
    "Kepler": "3.5+PTX", "Kepler+Tesla": "3.7", "Maxwell": "5.0 5.2+PTX", "Maxwell+Tegra": "5.3",
    "Pascal": "6.0 6.1+PTX", "Volta": "7.0+PTX", "Volta+Tegra": "7.2", "Turing": "7.5+PTX", "Ampere": "8.0 8.6+PTX",
    "Ampere+Tegra": "8.7", "Ada": "8.9+PTX", "Hopper": "9.0+PTX", "Blackwell": "10.0 10.3 12.0 12.1+PTX",
    "Blackwell+Tegra": "11.0", "Rubin": "10.7+PTX",
}  # fmt: skip
ORIN = 87  # a Jetson runs no code that was built for its major architecture


class NoCudaError(Exception):
    """Why the CUDA kernels cannot be built."""


def mode() -> str:
    chosen = os.environ.get("ROTLOSS_CUDA") or "auto"
    if chosen not in MODES:
        sys.exit(f"ROTLOSS_CUDA must be one of {', '.join(MODES)}, got {chosen!r}")
    return chosen


def output_of(*command: str) -> str:
    """Empty if the command is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def find_nvcc() -> str:
    if mode() == "0":
        raise NoCudaError("ROTLOSS_CUDA=0 was set")
    if mode() == "pypi":
        root = importlib.metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13")
        os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, [f"{root}/lib", os.environ.get("LIBRARY_PATH")]))
        return f"{root}/bin/nvcc"
    toolkits = [f"{os.environ[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    for name in [os.environ.get("CUDACXX") or "nvcc", *toolkits]:
        if found := shutil.which(name):
            return found
    raise NoCudaError("no nvcc was found")


def architectures(listed: str, present: str, known: list[int]) -> tuple[list[int], bool]:
    """What to build, as numbers such as 86, and whether PTX too: those of TORCH_CUDA_ARCH_LIST, else those of the GPUs
    that are present, else one that serves each GPU that nvcc knows."""
    if listed.strip() in ("", "native"):
        gpus = re.findall(r"\d+\.\d", present)
        if not gpus:
            firsts = {min(x for x in known if x // 10 == number // 10) for number in known}
            return sorted(firsts | ({ORIN} & set(known))), True
        listed = " ".join(f"{gpu}+PTX" for gpu in gpus)
    wanted, ptx = set(), False
    for entry in " ".join(FAMILIES.get(name, name) for name in listed.replace(";", " ").split()).split():
        match = re.fullmatch(r"(\d+)\.(\d)[af]?(\+PTX)?", entry)
        if not match:
            raise NoCudaError(f"TORCH_CUDA_ARCH_LIST must hold entries such as 8.6, 9.0+PTX or Ampere, got {entry!r}")
        number = int(match[1] + match[2])
        if earlier := [x for x in known if x <= number]:  # a GPU that nvcc does not know yet runs an earlier one's PTX
            wanted.add(max(earlier))
        else:
            print(f"rotloss: this nvcc cannot build for {entry}, which is left out", file=sys.stderr)
        ptx = ptx or bool(match[3]) or (bool(earlier) and number not in known)
    if not wanted:
        raise NoCudaError(f"nvcc builds for {min(known) / 10} and later, and so for none of {listed}")
    return sorted(wanted), ptx


def cuda_settings() -> dict[str, str]:
    nvcc = find_nvcc()
    known = [int(number) for number in re.findall(r"sm_(\d+)", output_of(nvcc, "--list-gpu-code"))]
    if not known:
        raise NoCudaError(f"{nvcc} does not run, or is too old")
    present = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    numbers, ptx = architectures(os.environ.get("TORCH_CUDA_ARCH_LIST", ""), present, known)
    # The kernels use nothing that is particular to an architecture, so one translation to PTX serves all.
    targets = [f"sm_{number}" for number in numbers] + [f"compute_{numbers[0]}"] * ptx
    return {
        "ROTLOSS_CUDA": "ON",
        "CMAKE_CUDA_COMPILER": nvcc,
        "ROTLOSS_CUDA_CODE": ";".join(f"-gencode=arch=compute_{numbers[0]},code={target}" for target in targets),
        "ROTLOSS_CUDA_NOTE": " ".join(str(number / 10) for number in numbers) + "+PTX" * ptx,
    }


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        try:
            settings = cuda_settings()
            if not self.cmake(ext, settings):
                raise NoCudaError(f"{settings['CMAKE_CUDA_COMPILER']} failed, as `pip install -v` shows")
        except NoCudaError as reason:
            if mode() in ("1", "pypi"):
                sys.exit(f"ROTLOSS_CUDA={mode()} asks for the CUDA kernels, but {reason}")
            # pip hides this, so the extension keeps the reason for its warning on a GPU.
            print(f"rotloss: building for the CPU alone, because {reason}", file=sys.stderr)
            if not self.cmake(ext, {"ROTLOSS_CUDA": "OFF", "ROTLOSS_CUDA_NOTE": str(reason)}):
                sys.exit("rotloss did not compile")

    def cmake(self, ext: Extension, settings: dict[str, str]) -> bool:
        common = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": Path(self.get_ext_fullpath(ext.name)).resolve().parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
        }
        # --fresh, because an earlier build's cache names tools in an isolated environment that is gone.
        configure = [
            "--fresh",
            "-GNinja",
            "-B",
            self.build_temp,
            *(f"-D{k}={v}" for k, v in (common | settings).items()),
        ]
        return all(
            subprocess.run(["cmake", *step]).returncode == 0 for step in (configure, ["--build", self.build_temp])
        )


if __name__ == "__main__":
    setup(
        ext_modules=[Extension("rotloss._C", sources=[])],
        cmdclass={"build_ext": CMakeBuild},
        setup_requires=[f"{name}==13.0.*" for name in NVCC_PACKAGES] if mode() == "pypi" else [],
    )
