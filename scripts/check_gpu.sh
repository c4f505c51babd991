#!/usr/bin/env bash
# Builds, tests, sanitizes and times the CUDA kernels on a GPU machine, within ten minutes and with no network. The
# report is printed as it grows, and kept in REPORT. A skipped test is a failure.
#
#   scripts/check_gpu.sh REPORT [STAGE...]    # by default: build load tests times
#   REHEARSE=1 scripts/check_gpu.sh REPORT    # no GPU: the tests, on the kernels built for the host
#
# Needs a C++ compiler, cmake, ninja, and the packages torch, numpy, tqdm, setuptools 77 or later, pybind11 and pytest.
# It also uses these where it finds them, and says so where it does not: compute-sanitizer; hypothesis and shapely, for
# the property tests; the `examples` extra, for a run of BWP-Det; pytest-xdist.
set -uo pipefail
report=$(realpath -m "${1:?give a file for the report}")
shift
(($#)) || set -- build load tests times
cd "$(dirname "$0")/.."
exec > >(tee "$report") 2>&1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cores=$(nproc) # which obeys OMP_NUM_THREADS
export PYTHONUNBUFFERED=1 PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} OMP_NUM_THREADS=1
export PYTHONWARNINGS="error:rotloss is using slower" # the reference may not stand in for a kernel

has() { python -c "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))" "$@"; }

# Prints one line for a check that passes, and the end of the output for one that fails.
check() { # name, seconds, command...
  local log=$work/$1.log
  if timeout --kill-after 5 --signal INT "${@:2}" > "$log" 2>&1 && ! grep -q '^SKIPPED' "$log"; then
    echo "passed  $1, at $SECONDS s: $(tail -n 1 "$log")"
  else
    touch "$work/failed"
    printf 'FAILED  %s, at %s s:\n%s\n' "$1" $SECONDS "$(tail -n 300 "$log")"
    return 1
  fi
}

marker=gpu
[[ -z ${REHEARSE:-} ]] || marker=cuda_on_cpu
pytest=(python -m pytest -q -rfs --tb=short -p no:cacheprovider -m "$marker")
(($(nvidia-smi -L 2> /dev/null | wc -l) > 1)) || pytest+=(--deselect tests/test_cuda.py::test_a_device_that_is_not_current)

# Without torch's allocator every tensor is an allocation of its own, so overruns show. initcheck must see torch's
# kernels too, since they write what ours read.
sanitize() {
  command -v compute-sanitizer > /dev/null || { echo "not run: the sanitizers, for lack of compute-sanitizer" && return; }
  for tool in memcheck racecheck initcheck; do
    only=(--kernel-name kns=rotloss)
    [[ $tool != initcheck ]] || only=()
    check $tool 210 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $tool --error-exitcode 1 "${only[@]}" \
      python scripts/smoke.py --device cuda --sizes 1 33 300 4200 &
  done
}

train() {
  if has affine anyascii cv2 filelock matplotlib rasterio shapely simplejpeg timm yaml; then
    check BWP-Det 210 python examples/train.py --out "$work/run" --device cuda --epochs 4 &
  else
    echo "not run: BWP-Det, for lack of the examples extra"
  fi
}

# The stages' limits add up to 590 s. The checks of `tests` run side by side.
for stage; do
  case $stage in
    build) check build 150 python setup.py build_ext --inplace || exit ;;
    load) [[ -n ${REHEARSE:-} ]] || check load 90 "${pytest[@]}" tests/test_cuda.py -k loads_every_kernel || exit ;;
    tests)
      mapfile -t files < <(grep -lE '\b(device|real_device|backend)[,)]|mark\.gpu' tests/test_*.py)
      if has hypothesis shapely; then files+=(tests/properties); else echo "not run: tests/properties, for lack of hypothesis or shapely"; fi
      ! has xdist || files+=(-n "$(((cores + 1) * 2 / 3))" --dist worksteal)
      (
        [[ -n ${REHEARSE:-} ]] || { sanitize && train; }
        check tests 210 "${pytest[@]}" "${files[@]}"
        wait
      ) ;;
    times) [[ -n ${REHEARSE:-} ]] || timeout 140 python -m benchmarks.gpu_times --by-kernel || touch "$work/failed" ;;
    *) echo "unknown stage: $stage" && exit 2 ;;
  esac
done
[[ ! -e $work/failed ]] && echo "All passed in $SECONDS s." || { echo "Something FAILED; see above." && exit 1; }
