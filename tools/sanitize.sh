#!/usr/bin/env bash
# Builds the host back end with sanitizers, and runs the tests that each preset names.
#
#   tools/sanitize.sh [PRESET...]    asan (with UndefinedBehaviorSanitizer) and tsan; by default both
#
# Each is built into build-PRESET/, by Clang unless CXX names another compiler.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

presets=("$@")
((${#presets[@]})) || presets=(asan tsan)
use_clang
install_build_tools
status=0
for preset in "${presets[@]}"; do
  [[ $preset == [at]san ]] || die "usage: tools/sanitize.sh [asan] [tsan]"
  build=$PWD/build-$preset
  configure "$preset" >/dev/null
  cmake --build --preset "$preset" --parallel "$jobs"
  ctest --preset "$preset" --parallel "$jobs" || status=1
done
exit "$status"
