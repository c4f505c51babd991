#!/usr/bin/env bash
# Installs the last commit in every supported way, each into a new environment outside the checkout, and runs it.
#
#   scripts/check_installs.sh [CHECK...]     # any of: torch wheel sdist git pypi-nvcc clang nehalem
#
# Needs Linux on x86-64, nvcc, clang++ and qemu-x86_64. TORCH_VERSIONS lists the releases to try one wheel on; the
# first is used for the other checks. Setting WORK to a folder keeps the downloads for the next run.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
read -ra versions <<< "${TORCH_VERSIONS:-2.13.0 2.6.0 2.14.1}"
work=${WORK:-$(mktemp -d)}
[[ -n ${WORK:-} ]] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work" && cd "$work"
rm -rf source && git clone -q "$repository" source

# A new environment. It sees a torch that is installed once, to spare gigabytes for each check.
environment() {
  local torch=$work/torch-$1
  [[ -d $torch ]] || python3 -m pip install -q --target "$torch" "torch==$1" numpy
  python3 -m venv --clear env
  echo "$torch" > "$(env/bin/python -c 'import site; print(site.getsitepackages()[0])')/torch.pth"
}

smoke() { # what was installed, whether it should have CUDA, the torch that must still be there, an emulator...
  echo -n "$1: "
  "${@:4}" env/bin/python source/scripts/smoke.py --cuda "$2" --torch "$3"
}

build() {
  [[ -z ${built:-} ]] || return 0
  python3 -m venv --clear builder && builder/bin/pip install -q build
  rm -rf dist && builder/bin/python -m build --outdir dist source > build.log 2>&1 || { cat build.log; exit 1; }
  built=1
}

# Runs a command where no nvcc can be found.
without_nvcc() {
  rm -rf bin && mkdir bin
  local IFS=: folder
  for folder in $PATH; do [[ ! -d $folder ]] || cp -sn "$folder"/* bin 2> /dev/null || true; done
  rm -f bin/nvcc
  env -u CUDACXX -u CUDA_PATH PATH="$work/bin" "$@"
}

torch=${versions[0]}
(($#)) || set -- wheel torch nehalem sdist git pypi-nvcc clang
for check; do
  environment "$torch"
  case $check in
    wheel) build && env/bin/pip install -q dist/*.whl && smoke "wheel, with nvcc" yes "$torch" ;;
    torch)
      build
      for version in "${versions[@]:1}"; do
        environment "$version" && env/bin/pip install -q dist/*.whl && smoke "the same wheel" yes "$version" || exit
      done ;;
    nehalem) build && env/bin/pip install -q dist/*.whl && smoke Nehalem yes "$torch" qemu-x86_64 -cpu Nehalem ;;
    sdist) build && without_nvcc env/bin/pip install -q dist/*.tar.gz && smoke "sdist, without nvcc" no "$torch" ;;
    git) env/bin/pip install -q "git+file://$work/source" && smoke "git URL, with nvcc" yes "$torch" ;;
    pypi-nvcc) without_nvcc env ROTLOSS_CUDA=pypi env/bin/pip install -q ./source && smoke "nvcc from PyPI" yes "$torch" ;;
    clang) CXX=clang++ ROTLOSS_CUDA=0 env/bin/pip install -q ./source && smoke clang no "$torch" ;;
    *) echo "unknown check: $check" >&2 && false ;;
  esac || exit
done
