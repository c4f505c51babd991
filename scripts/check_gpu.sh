#!/usr/bin/env bash
# Builds, tests, sanitizes and benchmarks on a GPU machine, with no network. The stages' time limits add up to 8 minutes.
#
#   scripts/check_gpu.sh [OUTPUT_FOLDER]
#
# Needs nvcc, compute-sanitizer, cmake and ninja on PATH, and these packages: torch, numpy, setuptools 77 or later,
# pybind11, pytest, pytest-benchmark, hypothesis, shapely and matplotlib.
set -uo pipefail
out=$(realpath -m "${1:-runs/gpu}")
cd "$(dirname "$0")/.."
mkdir -p "$out"
failed=0

stage() { # name, seconds, command...
  timeout "$2" "${@:3}" > "$out/$1.log" 2>&1
  local status=$?
  echo "$1: exit $status after $SECONDS s in all: $(tail -n 1 "$out/$1.log")"
  ((status == 0)) || failed=1
  return $status
}

arch=$(python -c 'import torch; print("%d.%d" % torch.cuda.get_device_capability())') || exit
stage build 100 env ROTLOSS_CUDA=1 TORCH_CUDA_ARCH_LIST="$arch" python setup.py build_ext --inplace || exit
stage tests 130 python -m pytest -q tests/test_*.py -k cuda

# Without torch's allocator every tensor is an allocation of its own, so memcheck sees overruns.
small="cuda and (test_weights and kernel or equals_the_aligned or test_sizes or polar_radii and kernel)"
for tool in memcheck racecheck; do
  stage $tool 55 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $tool --error-exitcode 1 \
    --kernel-name kns=rotloss python -m pytest -q tests/test_{contract,pairwise,nms,jiou}.py -k "$small"
done

stage benchmarks 130 python -m pytest -q benchmarks --device cuda --benchmark-json "$out/results.json" -k \
  "test_sizes or test_reference and (jiou or gwd) or test_720 or (test_pairwise or test_nms) and not (powerboxes or OpenCV or torchvision or thread)"
stage report 10 python benchmarks/report.py "$out/results.json"
exit $failed
