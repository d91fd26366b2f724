#!/usr/bin/env bash
# Builds the host back end with sanitizers, and runs the tests that each preset names.
#
#   tools/sanitize.sh [--build] [PRESET...]
#
# The presets are asan (with UndefinedBehaviorSanitizer) and tsan; by default both. --build runs none.
# Each is built into build-PRESET/, by Clang unless CXX names another compiler.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

runs=true
if [[ ${1:-} == --build ]]; then runs=false && shift; fi
presets=("$@")
((${#presets[@]})) || presets=(asan tsan)
use_clang
install_build_tools
status=0
for preset in "${presets[@]}"; do
  [[ $preset == [at]san ]] || die "usage: tools/sanitize.sh [--build] [asan] [tsan]"
  build=$PWD/build-$preset
  configure "$preset" >/dev/null
  cmake --build --preset "$preset" --parallel "$jobs"
  # Some of the tests only sleep until a timeout.
  if $runs; then ctest --preset "$preset" --parallel "$((2 * jobs))" || status=1; fi
done
exit "$status"
