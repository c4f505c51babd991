#!/usr/bin/env bash
# Runs the kernels' tests on a build with AddressSanitizer and UBSan. Needs GCC, cmake, ninja, and a Python with
# pybind11 and the test extra. The build also shows the compiler's warnings.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$(dirname "$0")/.."
git ls-files -z | xargs -0 cp --parents -t "$work"
cd "$work"

# The kernels' forced inlining makes huge functions, and instrumented temporaries cannot be optimised out of them. That
# takes GCC over 40 minutes, so here it inlines as it likes.
flags=(-O1 -g1 -DROTLOSS_PLAIN_INLINE -Wall -Wno-unknown-pragmas)
flags+=("-fsanitize=address,undefined,float-cast-overflow" -fno-sanitize-recover=all)
# These would check every reference to a register, and treble the time. AddressSanitizer sees a bad address anyway.
flags+=("-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr" -fno-sanitize-address-use-after-scope)
cmake -GNinja -B build -DROTLOSS_SCALAR=ON -DPython_EXECUTABLE="$(command -v python)" \
  -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$work/rotloss" \
  -DCMAKE_CXX_FLAGS="${flags[*]}" > /dev/null
cmake --build build

# Python does not free everything at exit. libstdc++ must be there from the start for exceptions to be intercepted.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
  python -m pytest -q --capture=sys -m "not gpu and not cuda_on_cpu and not slow" -k "not impossible" \
  tests/test_{contract,kernels,jiou,exact_iou,pairwise,nms,fuse,sparse,runtime,layouts,cuboid,points}.py
