#!/usr/bin/env bash
# Installs the linters that are missing, and runs them all.
#
#   tools/lint.sh [PATH...]    files or folders, from the root; by default the whole tree
#   tools/lint.sh --install    only installs them
#
# clang-tidy reads the sources that build/ is configured to compile, with their headers.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

readonly pinned=(clang-format==14.0.6 mypy==2.5.0 ruff==0.17.8 numpy)
readonly tidy_versions=(22 21 20)
readonly paths=("${@:-.}")

# Sets `tidy`.
install_tidy() {
  local version
  for version in "${tidy_versions[@]}"; do
    have "clang-$version" || have "clang-tidy-$version" || continue
    tidy=clang-tidy-$version
    have "$tidy" || install_packages "$tidy"
    return
  done
  die "clang-tidy 20 or later is needed; tools/rocm-toolchain.sh installs the Clang to go with it"
}

# Sets `files` to those whose path matches the extended regular expression.
select_files() {
  mapfile -t files < <(
    find "${paths[@]}" -type d \( -path './build*' -o -name '.?*' ! -name .ci \) -prune \
      -o -type f -print | sed 's|^\./||' | grep -E "$1" | sort
  )
}

failed=()
# lint NAME COMMAND...: runs the command on `files`.
lint() {
  ((${#files[@]})) || return 0
  say "$1 on ${#files[@]} files"
  "${@:2}" "${files[@]}" || failed+=("$1")
}

# Prints a file's findings together, and only if it has some.
tidy_file() {
  local output options=(-p "$scratch" --extra-arg=-Wno-error)
  if [[ $1 == *.cu ]]; then
    # Clang cannot read nvcc's command lines, and takes all asm statements for equal.
    local bin
    bin=$(sed -n 's/^CUDAToolkit_BIN_DIR:PATH=//p' "$build/CMakeCache.txt")
    options=(--checks=-bugprone-branch-clone -- -x cuda -std=c++20 -I. -Iinclude
      --cuda-path="${bin%/bin}" --cuda-gpu-arch=sm_90a --cuda-host-only -Wno-unknown-cuda-version
      -include "$scratch/missing_from_clang.cuh")
  elif [[ $1 == *.cpp ]]; then
    # A failure may only mean that the header does not suit the file's options, so it is tried again.
    local header=$scratch/common.pch
    if [[ $1 == tests/* ]]; then header=$scratch/tests.pch; fi
    "$tidy" --quiet "$1" "${options[@]}" --extra-arg={-O2,-fPIC,-include-pch,"$header"} &>/dev/null &&
      return
    echo "$1: again, without the precompiled header"
  fi
  output=$("$tidy" --quiet "$1" "${options[@]}" 2>&1) && return
  echo "$output"
  return 1
}

# precompile NAME [OPTION...]. Parsing the standard library takes longer than checking most files.
precompile() {
  "${tidy/-tidy/++}" -std=c++20 -O2 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -DNDEBUG \
    -DFMT_SHARED -fpch-instantiate-templates "${@:2}" -x c++-header cmake/common_headers.hpp \
    -o "$scratch/$1.pch" || say "clang-tidy goes without $1.pch"
}

run_tidy() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  printf 'template <typename T> __device__ void %s(T*, T);\n' __stcs __stcg \
    >"$scratch/missing_from_clang.cuh"
  # Clang cannot read GCC's precompiled headers.
  sed -E 's/ -Winvalid-pch -include [^ ]*cmake_pch\.hxx//' "$build/compile_commands.json" \
    >"$scratch/compile_commands.json"
  precompile common
  precompile tests -include gtest/gtest.h
  export -f tidy_file
  export build scratch tidy
  printf '%s\0' "$@" | xargs -0 -n 1 -P "$jobs" bash -c 'tidy_file "$@"' -
}

[[ -r $build/compile_commands.json ]] || die "$build is not configured; run tools/test.sh first"
install_python_packages "${pinned[@]}" || die "could not install ${pinned[*]}"
have shellcheck || install_packages shellcheck
install_tidy
[[ ${1:-} != --install ]] || exit 0

select_files '\.(c|h|cpp|hpp|cu|cuh|hip)$'
lint clang-format "$venv/bin/clang-format" --dry-run --Werror
select_files '\.sh$|^\.ci/run$'
lint shellcheck shellcheck --external-sources
select_files '\.py$'
lint "ruff check" "$venv/bin/ruff" check --quiet
lint "ruff format" "$venv/bin/ruff" format --diff --quiet
mapfile -t files < <(printf '%s\n' "${files[@]}" | grep -vE '^$|^tests/')
mypy=("$venv/bin/mypy" --no-error-summary)
if find_pytorch numpy; then
  mypy+=(--python-executable "$torch_python")
elif ((${#files[@]})); then
  say "found no PyTorch, so mypy leaves out what needs it; tools/test.sh --all installs it"
  mapfile -t files < <(grep -LE '^(import|from) (torch|ferry)' "${files[@]}")
fi
lint mypy "${mypy[@]}"

select_files '\.(c|cpp|cu|hip)$'
mapfile -t files < <(
  for file in "${files[@]}"; do
    if grep -qF "/$file\"" "$build/compile_commands.json"; then echo "$file"; fi
  done
)
lint clang-tidy run_tidy

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "clean"
