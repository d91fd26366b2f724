#!/usr/bin/env bash
# Searches all states of a model with SPIN.
#
#   check.sh MODEL.pml VERDICT [MACRO...]
#
# VERDICT is "holds", or a part of the error that SPIN must find. Status 77 means no SPIN.
set -euo pipefail
model=$(realpath "$1") verdict=$2 macros=("${@:3}")
command -v spin >/dev/null || {
  echo "spin is not installed"
  exit 77
}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

spin "${macros[@]/#/-D}" -a "$model"
# The models assert that they end, so SPIN's test of end states is off (-E).
"${CC:-cc}" -w -DSAFETY -o pan pan.c
./pan -E -n -b -w22 >log || true
grep -E 'pan:|errors:|states, stored' log
if [[ $verdict == holds ]]; then
  grep -q 'errors: 0$' log && ! grep -qE 'Search not completed|out of memory|too small' log
else
  grep -F "assertion violated" log | grep -qF "$verdict"
fi
