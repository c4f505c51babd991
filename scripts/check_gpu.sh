#!/usr/bin/env bash
# Builds, tests, sanitizes and times the CUDA kernels on a GPU machine, with no network. The checks that tell most come
# first, and each stage writes its own log as it goes.
#
#   scripts/check_gpu.sh OUTPUT_FOLDER [STAGE...]
#   REHEARSE=1 scripts/check_gpu.sh OUTPUT_FOLDER    # no GPU: the stages that can, on the kernels built for the host
#
# Needs nvcc, compute-sanitizer, cmake and ninja on PATH, and these packages: torch, numpy, setuptools 77 or later,
# pybind11, pytest and hypothesis. Tests that need shapely, and training without the `examples` extra, are skipped.
# pytest-xdist is used if it is there.
set -uo pipefail
out=$(realpath -m "${1:?give a folder for the logs}")
shift
(($#)) || set -- build smoke streams tests times memcheck racecheck initcheck train
cd "$(dirname "$0")/.."
mkdir -p "$out"
export PYTHONUNBUFFERED=1 PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
marker=gpu device=cuda failed=0
[[ -z ${REHEARSE:-} ]] || marker=cuda_on_cpu device=cpu

has() { python -c "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))" "$@"; }
skip() { echo "$stage: skipped, as $1"; }
on_gpu() { [[ $device == cuda ]] || ! skip "it needs a GPU"; }
run() { # seconds, command...
  timeout "$@" > "$out/$stage.log" 2>&1
  local status=$?
  echo "$stage: exit $status after $SECONDS s in all: $(tail -n 1 "$out/$stage.log")"
  ((status == 0)) || failed=1
  return $status
}

pytest=(python -m pytest -q -rf -p no:cacheprovider -m "$marker")
! has xdist || workers=(-n "$(($(nproc) / 2))")

for stage; do
  case $stage in
    build) ! on_gpu || run 400 env ROTLOSS_CUDA=1 python setup.py build_ext --inplace || exit ;;
    smoke) run 60 python scripts/smoke.py --device $device ;;
    streams) ! on_gpu || run 60 "${pytest[@]}" tests/test_cuda.py ;;
    tests) run 400 env OMP_NUM_THREADS=2 "${pytest[@]}" "${workers[@]}" tests/test_*.py ;;
    times) ! on_gpu || run 300 python benchmarks/gpu_times.py --by-kernel ;;
    # Without torch's allocator every tensor is an allocation of its own, so overruns show. initcheck must see torch's
    # kernels too, since they write what ours read.
    memcheck | racecheck | initcheck)
      only=(--kernel-name kns=rotloss)
      [[ $stage != initcheck ]] || only=()
      ! on_gpu || run 200 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$stage" --error-exitcode 1 \
        "${only[@]}" python scripts/smoke.py --device cuda --sizes 1 33 300 1100 4200 ;;
    train)
      if has cv2 matplotlib shapely timm tqdm yaml; then
        run 200 python examples/train.py --out "$(mktemp -d)" --device $device --epochs "$([[ $device == cuda ]] && echo 20 || echo 1)"
      else
        skip "the examples extra is not installed"
      fi ;;
    *) echo "unknown stage: $stage" >&2 && exit 2 ;;
  esac
done
exit $failed
