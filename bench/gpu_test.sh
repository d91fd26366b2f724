#!/usr/bin/env bash
# Runs ferry-bench as a test of the GPU. A wrong row fails it, whatever other rows were skipped.
# Otherwise the status is 77, for a skip, if no row ran on a GPU.
#
#   bench/gpu_test.sh build/bin/ferry-bench [OPTION...]
set -euo pipefail

report=$(mktemp)
trap 'rm -f "$report"' EXIT
"$@" 2>&1 | tee "$report" || exit 1
if grep -qx 'backend: host' "$report"; then exit 77; fi
awk '/\/iterations:/ && !/skipped: / { ran = 1 } END { exit ran ? 0 : 77 }' "$report"
