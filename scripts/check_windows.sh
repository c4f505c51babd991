#!/usr/bin/env bash
# Runs the library's tests on a Windows wheel, with a real Windows Python and PyPI's Windows torch under Wine.
#
#   scripts/check_windows.sh WHEEL [PYTEST ARGUMENT...]
#
# scripts/build_wheels.py makes the wheel. Needs micromamba, pip, and Debian's wine64. Setting WORK to a folder keeps the
# Windows installation, and WORK/python runs it.
set -euo pipefail
wheel=$(realpath "${1:?give a wheel for win_amd64}")
shift
root=$(realpath "$(dirname "$0")/..")
work=$(realpath -m "${WORK:-$(mktemp -d)}")
[[ -n ${WORK:-} ]] || trap 'rm -rf "$work"' EXIT
[[ $wheel =~ -cp3([0-9]+)-win_amd64\.whl$ ]] || { echo "$wheel is not a wheel for win_amd64" >&2 && exit 2; }
version=3.${BASH_REMATCH[1]}

# pip reads environment markers as on Linux, so it cannot be left to find the dependencies.
install() {
  python -m pip install --quiet --no-compile --no-deps --upgrade --only-binary :all: --platform win_amd64 \
    --python-version "$version" --target "$work/windows/Lib/site-packages" "$@"
}

if [[ ! -e $work/python ]]; then
  micromamba create --yes --quiet --prefix "$work/windows" --platform win-64 --channel conda-forge "python=$version"
  rm -rf "$work/windows/lib" # pure packages, laid out for Linux; Windows could not tell it from Lib
  rm "$work/windows/DLLs/_wmi.pyd" # it calls a function that Wine 8 lacks, and Python does without
  install torch filelock fsspec jinja2 markupsafe mpmath networkx setuptools sympy typing-extensions numpy tqdm \
    pytest colorama iniconfig packaging pluggy pygments hypothesis sortedcontainers shapely
  {
    echo '#!/usr/bin/env bash'
    printf 'export WINEPREFIX=%q WINEDEBUG=-all\n' "$work/wine"
    # Wine 8's own C runtime lacks crealf, which numpy calls. Microsoft's comes with conda-forge's Python.
    echo "export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b'"
    # It also lacks GetNumaNodeProcessorMaskEx, without which torch's OpenMP aborts.
    echo 'export KMP_AFFINITY=disabled'
    echo 'exec /usr/lib/wine/wine64 "$@"'
  } > "$work/run"
  chmod +x "$work/run"
  "$work/run" winecfg -v win10
  printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' "$work/run" "$work/windows/python.exe" > "$work/python"
  chmod +x "$work/python"
fi
install "$wheel"

# A copy without rotloss/, which would hide the wheel. The tests of the hosts need packages that are not installed,
# and torch's own compiler needs MSVC.
rm -rf "$work/tests" && mkdir "$work/tests" && cp -r "$root"/{pyproject.toml,tests,benchmarks} "$work/tests"
cd "$work/tests"
unset PYTHONPATH OMP_NUM_THREADS
# Python under Wine needs a pipe or a terminal for its output.
"$work/python" -c 'import rotloss; print(rotloss.backends())' 2>&1 | cat
"$work/python" -m pytest -q -p no:cacheprovider -m "not gpu and not cuda_on_cpu and not slow" \
  --ignore tests/detector --ignore tests/integrations --ignore=tests/test_{api_reference,docs,fit_boxes}.py \
  --deselect tests/test_torch_features.py::test_inductor_with_a_module_and_the_converters "$@" 2>&1 | cat
