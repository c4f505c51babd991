"""What the build makes of its environment. Stand-ins take the place of nvcc, nvidia-smi and cmake."""

import runpy
import sys
from pathlib import Path

import pytest
from setuptools import Distribution, Extension

SETUP = runpy.run_path(str(Path(__file__).parent.parent / "setup.py"))
NVCC_13 = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]


@pytest.mark.parametrize(
    ("listed", "present", "expected"),
    [
        ("", "", ([75, 80, 87, 90, 100, 110, 120], True)),
        ("", "9.0\n9.0\n", ([90], True)),
        ("native", "8.7\n", ([87], True)),
        ("", "7.0\n8.6\n", ([86], True)),
        ("", "15.0\n", ([121], True)),
        ("8.6", "9.0\n", ([86], False)),
        ("7.0 8.0+PTX", "", ([80], True)),
        ("Ampere;9.0a", "", ([80, 86, 90], True)),
        ("Ampere+Tegra", "", ([87], False)),
        ("13.0", "", ([121], True)),
    ],
)
def test_architectures(listed, present, expected):
    assert SETUP["architectures"](listed, present, NVCC_13) == expected


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Runs the build command, and gives the arguments of each configuration."""

    def program(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def run(nvcc="echo sm_75 sm_90", compiles=True, **environment):
        if nvcc:
            program("nvcc", nvcc)
        failure = "" if compiles else 'case "$*" in *CUDA=ON*) exit 1;; esac'
        program("cmake", f'[ "$1" = --build ] || echo "$@" >> "{tmp_path}/log"\n{failure}')
        for name in ("ROTLOSS_CUDA", "TORCH_CUDA_ARCH_LIST", "CUDACXX", "CUDA_HOME", "CUDA_PATH"):
            monkeypatch.setenv(name, environment.get(name, ""))
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("CUDA_HOME", str(tmp_path))
        monkeypatch.setenv("CUDA_PATH", str(tmp_path))
        extension = Extension("rotloss._C", [])
        command = SETUP["CMakeBuild"](Distribution({"ext_modules": [extension]}))
        command.ensure_finalized()
        command.build_extension(extension)
        return (tmp_path / "log").read_text().splitlines()

    if sys.platform == "win32":
        pytest.skip("the stand-ins are shell scripts")
    return run


def test_a_working_nvcc_is_used(build):
    (configuration,) = build(TORCH_CUDA_ARCH_LIST="7.0 9.0+PTX")
    assert "-gencode=arch=compute_90,code=sm_90;-gencode=arch=compute_90,code=compute_90" in configuration


@pytest.mark.parametrize(
    ("situation", "reason"),
    [
        ({"nvcc": None}, "no nvcc was found"),
        ({"nvcc": "exit 1"}, "nvcc does not run"),
        ({"compiles": False}, "nvcc failed"),
        ({"TORCH_CUDA_ARCH_LIST": "Volta"}, "7.5 and later, and so for none of Volta"),
        ({"TORCH_CUDA_ARCH_LIST": "sm_80"}, "got 'sm_80'"),
    ],
)
def test_cuda_fails_an_install_only_when_it_was_asked_for(build, situation, reason):
    last = build(**situation)[-1]
    assert "-DROTLOSS_CUDA=OFF" in last and reason in last
    with pytest.raises(SystemExit, match=reason):
        build(**situation, ROTLOSS_CUDA="1")
