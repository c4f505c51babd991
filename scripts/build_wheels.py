"""Builds wheels for Linux, Windows and macOS, all on one Linux machine.

    pip install --group wheels
    python scripts/build_wheels.py dist [--platforms win_amd64] [--pythons 3.14]

The compiler is the clang in PyPI's ziglang. Each Python's headers come from conda-forge, so this needs micromamba. The
kernels are compiled once for a platform, and only the module again for each Python.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pybind11
import ziglang
from setuptools.build_meta import prepare_metadata_for_build_wheel

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = ("3.12", "3.13", "3.14", "3.15")


class Platform(NamedTuple):
    zig_target: str
    conda_name: str
    module_suffix: str  # with {} for the Python, such as 314


# By their wheel tags. torch has no build for an Intel Mac.
PLATFORMS = {
    "manylinux_2_28_x86_64": Platform("x86_64-linux-gnu.2.28", "linux-64", ".cpython-{}-x86_64-linux-gnu.so"),
    "manylinux_2_28_aarch64": Platform("aarch64-linux-gnu.2.28", "linux-aarch64", ".cpython-{}-aarch64-linux-gnu.so"),
    "win_amd64": Platform("x86_64-windows-gnu", "win-64", ".cp{}-win_amd64.pyd"),
    "macosx_11_0_arm64": Platform("aarch64-macos.11.0", "osx-arm64", ".cpython-{}-darwin.so"),
}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def fetch_python(platform: Platform, version: str, work: Path) -> Path:
    """The folder of a Python for that platform, without the libraries that it would need to run."""
    folder = work / f"python-{version}-{platform.conda_name}"
    if not any(folder.glob("include/**/Python.h")):
        shutil.rmtree(folder, ignore_errors=True)
        # The build string of a free-threaded Python ends in "t".
        wanted = f"python={version}.*=*_cp{'ython' if version == '3.12' else version.replace('.', '')}"
        options = "--yes", "--quiet", "--no-deps", "--channel", "conda-forge", "--platform", platform.conda_name
        run("env", "CONDA_OVERRIDE_OSX=11.0", "micromamba", "create", *options, "--prefix", folder, wanted)
    return folder


def build_module(platform: Platform, version: str, work: Path) -> Path:
    python, digits = fetch_python(platform, version, work), version.replace(".", "")
    build, suffix = work / platform.zig_target, platform.module_suffix.format(digits)
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_TOOLCHAIN_FILE": ROOT / "csrc/zig.cmake",
        "ZIG": Path(ziglang.__path__[0], "zig"),
        "ZIG_TARGET": platform.zig_target,
        "FOREIGN_PYTHON_INCLUDE": f"{next(python.glob('include/**/Python.h')).parent};{pybind11.get_include()}",
        "FOREIGN_PYTHON_LIBRARY": next(python.glob(f"libs/python{digits}.lib"), ""),
        "FOREIGN_PYTHON_SUFFIX": suffix,
    }
    run("cmake", "-GNinja", "-S", ROOT, "-B", build, *(f"-D{name}={value}" for name, value in settings.items()))
    run("cmake", "--build", build)
    return build / f"_C{suffix}"


def pack(module: Path, tag: str, out: Path) -> None:
    """Writes the wheel of the Python package with this extension."""
    with tempfile.TemporaryDirectory() as folder:
        with chdir(ROOT):
            metadata = Path(folder, prepare_metadata_for_build_wheel(folder))
        for leftover in Path(folder).glob("*.egg-info"):
            shutil.rmtree(leftover)
        (metadata / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: rotloss\nRoot-Is-Purelib: false\nTag: {tag}\n")
        shutil.copytree(ROOT / "rotloss", Path(folder, "rotloss"), ignore=shutil.ignore_patterns("__pycache__", "_C.*"))
        shutil.copytree(ROOT / "examples/bwpdet", Path(folder, "bwpdet"), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(module, Path(folder, "rotloss"))
        run(sys.executable, "-m", "wheel", "pack", folder, "--dest-dir", out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the folder for the wheels")
    parser.add_argument("--platforms", nargs="+", choices=PLATFORMS, default=list(PLATFORMS))
    parser.add_argument("--pythons", nargs="+", choices=PYTHONS, default=PYTHONS)
    parser.add_argument("--work", type=Path, default=ROOT / "build/wheels", help="kept for the next run")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.platforms:
        for version in args.pythons:
            python_tag = f"cp{version.replace('.', '')}"
            module = build_module(PLATFORMS[name], version, args.work.resolve())
            pack(module, f"{python_tag}-{python_tag}-{name}", args.out.resolve())


if __name__ == "__main__":
    main()
