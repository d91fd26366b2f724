#!/usr/bin/env bash
# Builds the fuzzer into build-fuzz/, and runs it on several parsers at once.
#
#   tools/fuzz.sh [SECONDS [PARSER...]]    by default 600, and each folder of tests/fuzz/seeds
#
# Corpora, logs and findings stay in build-fuzz/PARSER/. It installs Clang if that is missing.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

build=$PWD/build-fuzz
readonly seconds=${1:-600} seeds=tests/fuzz/seeds
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: tools/fuzz.sh [SECONDS [PARSER...]]"
parsers=("${@:2}")
((${#parsers[@]})) || mapfile -t parsers < <(ls "$seeds")

use_clang
install_build_tools
configure fuzz >/dev/null
compile fuzzer

fuzz() {
  local folder=$build/$1 status=0 TIMEFORMAT='%0U + %0S s of CPU'
  mkdir -p "$folder/corpus"
  { time FERRY_FUZZ=$1 "$build/tests/bin/fuzzer" -max_total_time="$seconds" -timeout=60 \
    -malloc_limit_mb=256 -artifact_prefix="$folder/" "$folder/corpus" "$seeds/$1"; } \
    &>"$folder/log" || status=1
  if ((status == 0)); then
    say "$1: no finding. $(tail -n 2 "$folder/log" | paste -sd ' ')"
  else
    say "$1 failed; see $folder/log"
  fi
  return "$status"
}

running=()
for parser in "${parsers[@]}"; do
  [[ -d $seeds/$parser ]] || die "there is no $seeds/$parser"
done
for parser in "${parsers[@]}"; do
  fuzz "$parser" &
  running+=($!)
done
status=0
for process in "${running[@]}"; do wait "$process" || status=1; done
exit "$status"
