#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs every test that this machine can run.
#
#   tools/test.sh [--all] [CTEST_OPTION...]
#
# --all also installs a ROCm compiler, the newest CUDA compiler, PyTorch, SPIN and the linters, builds
# every back end that has a toolchain with warnings as errors, runs the host's sanitizers, and lints.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# Sets `python` to the first Python that has these modules.
find_python() {
  local candidates
  mapfile -t candidates < <(type -ap python3)
  for python in "${candidates[@]}" "$venv/bin/python3" /usr/bin/python3; do
    "$python" -c "import $1" &>/dev/null && return
  done
  return 1
}

# Only the test on published weights needs huggingface_hub, and it skips without it.
install_python() {
  find_python 'numpy, pytest, huggingface_hub' && return
  if install_python_packages numpy pytest huggingface_hub; then
    python=$venv/bin/python3
  elif ! find_python 'numpy, pytest'; then
    install_packages python3-numpy python3-pytest
    python=/usr/bin/python3
  fi
}

preset=auto
case ${1:-} in
  --all)
    preset=ci
    shift
    ;;
  -h | --help)
    echo "usage: tools/test.sh [--all] [CTEST_OPTION...]"
    exit
    ;;
esac

# in_background COMMAND...: its output is kept until finish_background, which returns its status.
in_background() {
  output=$(mktemp)
  set -m # a process group of its own, to be ended as one
  unattended=1 "$@" </dev/null &>"$output" &
  background=$!
  set +m
  trap 'kill -- "-$background" 2>/dev/null; rm -f "$output"' EXIT
}

finish_background() {
  [[ -n ${background:-} ]] || return 0
  local status=0
  wait "$background" || status=$?
  background=
  trap - EXIT
  cat "$output"
  rm "$output"
  return "$status"
}

install_toolchains() {
  tools/rocm-toolchain.sh
  install_packaging_tools
  have spin || install_packages spin
}

stage() { say "after $((SECONDS / 60)) min $((SECONDS % 60)) s: $*"; }

install_build_tools
install_python
options=(-DFERRY_PYTHON="$python")
if [[ $preset == ci ]]; then
  # For the topology's amdgpu source and for user-mode queues.
  compiler_finds '__has_include(<libdrm/amdgpu.h>) && __has_include(<numa.h>)' ||
    install_packages libdrm-dev libnuma-dev
  install_mpi
  have git || install_packages git
  have ccache || install_packages ccache
fi
# The tests of packaging build the library again, and then find its objects in the cache.
if have ccache; then
  options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  export CCACHE_BASEDIR=$PWD CCACHE_DEPEND=1
fi

if [[ $preset == ci ]]; then
  # Downloads run beside the compiler, which starts on what needs none of them. sudo could not ask
  # for a password in the background.
  if ((EUID == 0)) && [[ ! -e $build/CMakeCache.txt ]]; then
    in_background install_toolchains
    stage "building without ROCm, while its toolchain is installed"
    configure ci "${options[@]}" -DFERRY_ROCM=OFF
    compile ferry_command
    finish_background
  else
    install_toolchains
  fi
  choose_pytorch || in_background install_pytorch
else
  find_pytorch pytest || say "found no PyTorch, so its tests will be skipped; --all installs it"
fi
stage building
configure "$preset" "${options[@]}" -DFERRY_TORCH_PYTHON="$torch_python"
compile all

# Tests that shared a GPU would hold each other's compute units.
parallel=$((jobs < 4 ? jobs : 4))
if has_gpu; then parallel=1; fi
run_tests() {
  stage testing
  ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$parallel" "$@"
}
if [[ $preset != ci ]]; then
  run_tests "$@"
  exit
fi

finish_background
if [[ -e $build/lib/libferry-cuda.so ]]; then install_newest_cuda; fi
tools/lint.sh --install
# Many tests wait more than they compute, and the linters take the time that they leave.
in_background nice -n 19 tools/lint.sh
status=0
run_tests "$@" || status=1
stage "sanitizers"
tools/sanitize.sh || status=1
stage "the rest of the linting"
finish_background || status=1
stage "done"
exit "$status"
