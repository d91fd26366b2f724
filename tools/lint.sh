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
    install_programs "$tidy" "clang-$version" shellcheck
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

install_python_packages "${pinned[@]}" || die "could not install ${pinned[*]}"
install_tidy
[[ ${1:-} != --install ]] || exit 0
[[ -r $build/compile_commands.json ]] || die "$build is not configured; run tools/test.sh first"
readonly python=("$venv/bin/python3" -B)

select_files '\.(c|h|cpp|hpp|cu|cuh|hip)$'
lint clang-format "$venv/bin/clang-format" --dry-run --Werror
lint "the order of includes" "${python[@]}" tests/source/rules.py includes
mapfile -t files < <(sed -nE 's/.*"file": "(.*\.unit\.cpp)".*/\1/p' "$build/compile_commands.json")
lint "private names" "${python[@]}" tests/source/rules.py names
select_files '\.sh$|^\.ci/run$'
lint shellcheck shellcheck --external-sources
select_files '\.py$'
lint "ruff check" "$venv/bin/ruff" check --quiet
lint "ruff format" "$venv/bin/ruff" format --diff --quiet
mapfile -t files < <(printf '%s\n' "${files[@]}" | grep -vE '^$|^tests/')
mypy=("$venv/bin/mypy" --no-error-summary --cache-dir "${venv%/*}/mypy")
if find_pytorch numpy; then
  mypy+=(--python-executable "$torch_python")
elif ((${#files[@]})); then
  say "found no PyTorch, so mypy leaves out what needs it; tools/test.sh --all installs it"
  mapfile -t files < <(grep -LE '^(import|from) (torch|ferry)' "${files[@]}")
fi
lint mypy "${mypy[@]}"

select_files '\.(c|cpp|cu|hip)$'
lint clang-tidy "${python[@]}" tools/tidy.py "$tidy" "$build" "$jobs"

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "clean"
